"""`leaves` of all trees beside LightGBM's leaf lookup, and `refit` beside LightGBM's own."""

from collections.abc import Iterator
from functools import lru_cache, partial

import numpy as np

import polars_const as const
from benchmarks.harness import Case, Jobs, Settings

TREES = 100


@lru_cache(maxsize=1)
def trained(settings: Settings, objective: str):
    """A model of the default size, with the rows that it was trained on."""
    import lightgbm

    rng, rows = np.random.default_rng(settings.seed), settings.rows
    X = rng.normal(size=(rows, 10))
    signal = X[:, 0] * X[:, 1] + np.sin(X[:, 2:]).sum(axis=1)
    y = signal + rng.logistic(size=rows)
    if objective == "binary":
        y = (y > 0).astype(float)
    elif objective == "poisson":
        y = rng.poisson(np.exp(signal / 4)).astype(float)
    params = {"objective": objective, "verbose": -1}
    return lightgbm.train(params, lightgbm.Dataset(X, y), TREES), X, y


def leaves(settings: Settings, objective: str) -> Jobs:
    model, X, y = trained(settings, objective)
    return Jobs(
        partial(const.leaves, model, X, y, tree="all"), partial(model.predict, X, pred_leaf=True)
    )


def refit(settings: Settings, objective: str) -> Jobs:
    model, X, y = trained(settings, objective)
    return Jobs(partial(const.refit, model, X, y), partial(model.refit, X, y, decay_rate=0))


def cases(settings: Settings) -> Iterator[Case]:
    for objective in ("l2", "huber", "binary", "poisson", "quantile"):
        for prepare, peer in ((leaves, "LightGBM's leaf lookup"), (refit, "LightGBM's refit")):
            yield Case(
                f"{prepare.__name__} {objective}, {TREES} trees",
                partial(prepare, settings, objective),
                peer=peer,
                must=2,
                aim=1.25,
                wide=objective in ("poisson", "quantile"),
            )
