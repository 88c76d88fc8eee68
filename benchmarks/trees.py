"""`leaves` on all trees of a boosted model, beside a NumPy and SciPy loop over the leaves."""

from collections.abc import Iterator
from functools import partial

import numpy as np

import polars_const as const
from benchmarks.harness import Case, Jobs, Settings

RATE, DELTA = 0.1, 0.9


def fit(library: str, loss: str, trees: int, X: np.ndarray, y: np.ndarray):
    """A model with the library's default tree size, and a function for its leaf ids and values."""
    if library == "lightgbm":
        import lightgbm

        objective = {"log_loss": "binary", "huber": "huber"}[loss]
        params = {"objective": objective, "boost_from_average": False, "verbose": -1}
        model = lightgbm.train(params | {"learning_rate": RATE}, lightgbm.Dataset(X, y), trees)
        return model, lambda X: (model.predict(X, pred_leaf=True), model.get_leaf_output)

    import catboost

    objective = {"log_loss": "Logloss", "huber": f"Huber:delta={DELTA}"}[loss]
    params = {"loss_function": objective, "iterations": trees, "learning_rate": RATE}
    model = catboost.CatBoost(params | {"verbose": 0, "allow_writing_files": False}).fit(X, y)
    values = np.split(model.get_leaf_values(), np.cumsum(model.get_tree_leaf_counts()))
    return model, lambda X: (model.calc_leaf_indexes(X), lambda tree, leaf: values[tree][leaf])


def log_loss_leaf(y: np.ndarray, raw: np.ndarray, stored: float) -> tuple[float, ...]:
    from scipy.optimize import brentq
    from scipy.special import expit

    def score(step: float) -> float:
        return np.mean(np.logaddexp(0, raw + step) - y * (raw + step))

    positives = y.sum()
    if positives in (0, len(y)):
        return np.inf if positives else -np.inf, score(stored), 0.0
    best = brentq(lambda step: expit(raw + step).sum() - positives, -30, 30)
    return best, score(stored), score(best)


def huber_leaf(y: np.ndarray, raw: np.ndarray, stored: float) -> tuple[float, ...]:
    from scipy.optimize import brentq
    from scipy.special import huber

    r = y - raw
    best = brentq(lambda step: np.clip(r - step, -DELTA, DELTA).sum(), r.min() - 1, r.max() + 1)
    return best, huber(DELTA, r - stored).mean(), huber(DELTA, r - best).mean()


def loop(read, solve, X: np.ndarray, y: np.ndarray) -> list[tuple[float, ...]]:
    """The same numbers by hand, from a start of 0. It builds no rules and checks nothing."""
    ids, value = read(X)
    raw, table = np.zeros(len(y)), []
    for tree in range(ids.shape[1]):
        column = np.ascontiguousarray(ids[:, tree])
        for leaf in np.flatnonzero(np.bincount(column)).tolist():
            rows, added = np.flatnonzero(column == leaf), value(tree, leaf)
            before = raw[rows]
            table.append((tree, leaf, len(rows), *solve(y[rows], before, added / RATE)))
            raw[rows] = before + added
    return table


def prepare(settings: Settings, library: str, loss: str, trees: int) -> Jobs:
    rng, rows = np.random.default_rng(settings.seed), settings.rows // 10
    X = rng.normal(size=(rows, 10))
    y = X[:, 0] * X[:, 1] + np.sin(X[:, 2:]).sum(axis=1) + rng.logistic(size=rows)
    y = (y > 0).astype(float) if loss == "log_loss" else y
    model, read = fit(library, loss, trees, X[: rows // 10], y[: rows // 10])
    solve = log_loss_leaf if loss == "log_loss" else huber_leaf
    return Jobs(
        partial(const.leaves, model, X, y, tree="all"),
        partial(loop, read, solve, X, y),
        grouping=partial(read, X),  # the library's own lookup of leaves, which both sides need
    )


def cases(settings: Settings) -> Iterator[Case]:
    for library in ("lightgbm", "catboost"):
        for loss in ("log_loss", "huber"):
            for trees in (20, 200):
                yield Case(
                    f"leaves {library} {loss}, {trees} trees",
                    partial(prepare, settings, library, loss, trees),
                    peer="NumPy and SciPy per leaf",
                    must=0.1 if trees == 200 else None,
                    wide=trees != 200,
                )
