"""Crossed keys: a constant is an intercept plus an effect for each key and combination of keys.

Start at `learner.py`. Under `prior="auto"`, a fit finds its priors in two ways:

1. The crossed model estimates a prior for each of its terms, from the very rows that it is fitted
   on, with no folds. `crossing.py` picks the terms, `effects.py` fits them, and `penalties.py`
   holds the estimate.
2. Held-out rows then decide whether to keep that model (`selection.py`), on a sample if the table
   is large (`trials.py`). The alternatives are the global constant and, unless interactions are
   off, the same keys nested. Those choose their one prior by held-out loss, as nested keys always
   do. If they win, `nesting.py` writes their constants as effects.

A numeric prior is the prior of every term, and then no alternative is tried.
"""
