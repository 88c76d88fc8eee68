"""Fitting a baseline on some rows, and predicting others.

Start at `holdout.py`, which every query calls. `learner.py` is the one interface that the kinds of
baseline share, and `nested/` and `crossed/` are the two kinds.
"""

from polars_const.baselines import moved_names

moved_names.register()
