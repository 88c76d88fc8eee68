"""Crossed keys: a constant is the sum of an effect for each key and combination of keys.

Start at `learner.py`. Under `prior="auto"`, a fit finds its priors in two ways:

1. The crossed model estimates a prior for each of its terms, from the very rows that it is fitted
   on, with no folds. `crossing.py` picks the terms, `effects.py` fits them, and `penalties.py`
   holds the estimate.
2. Held-out rows then decide whether to keep that model (`contest.py`), on a sample if the table is
   large (`trials.py`). Its rivals are the global constant, and the same keys nested, which choose
   their one prior by held-out loss, as nested keys always do. If they win, `nesting.py` writes
   their constants as effects.

A numeric prior is the prior of every term, and then there are no rivals.
"""
