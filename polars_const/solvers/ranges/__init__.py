"""Solve many overlapping windows of rows in time order, without a fresh solve for each.

- `windows.py` says what a window is, and copies windows out for the losses that have no better way.
- `sums.py` gives their means and extremes.
- `quantiles.py` gives their quantiles, for one of the bundles of `bundles.py` at a time. Parts of
  its kernel are in `arms.py`, `work.py` and `small_tasks.py`.
"""
