"""Ways to hold rows out: which rows each row's constant may be fitted on.

A `Split` is the user's tables. A `Scheme` turns the arguments `folds`, `cluster` and `seed` into a
`Plan` for those tables. Every kind of baseline is fitted by following such a plan.
"""
