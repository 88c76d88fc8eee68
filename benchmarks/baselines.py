"""fit, out_of_fold and report beside the same figures by hand in pandas and scikit-learn.

One peer fits scikit-learn's DummyRegressor per group and fold. The other is vectorised, with no
Python call per group. Both are checked to give our figures.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
from sklearn.dummy import DummyRegressor
from sklearn.metrics import mean_absolute_error, mean_squared_error

import polars_const as const
from benchmarks.harness import GROUP_COUNTS, Case, Jobs, Settings, table
from polars_const.baselines.priors import search

FOLDS = 5
METRICS = {"mse": mean_squared_error, "mae": mean_absolute_error}
PEER = "vectorised pandas, NumPy"


def by_hand(frame: pd.DataFrame, loss: str, weight: str | None, folds: int) -> tuple:
    """Each row's group, and by fold (the last holds nothing out): constants, weights, globals."""
    group, _ = pd.factorize(frame["g"], sort=True)
    y, fold = frame["y"], frame["fold"].to_numpy() if folds else 0
    w = frame[weight].to_numpy() if weight else None

    def outside(values):
        cells = np.bincount(group * (folds + 1) + fold, values, (group.max() + 1) * (folds + 1))
        cells = cells.reshape(-1, folds + 1)
        return cells.sum(axis=1, keepdims=True) - cells if folds else cells

    weights = outside(w)
    if loss == "mse":
        sums = outside(y * w if weight else y)
        return (
            group,
            sums / np.where(weights > 0, weights, 1),
            weights,
            sums.sum(0) / weights.sum(0),
        )
    rows = pd.DataFrame({"g": group, "y": y, "fold": fold, "w": w if weight else 1})
    rows = rows.sort_values("y") if weight else rows.drop(columns="w")
    constants, overall = np.zeros(weights.shape), np.zeros(folds + 1)
    for k in range(folds + 1):
        train = rows[rows["fold"] != k] if k < folds else rows
        if weight:
            half = weights[train["g"], k] / 2
            found = train[train.groupby("g")["w"].cumsum() >= half].groupby("g")["y"].first()
            overall[k] = train["y"].iloc[train["w"].cumsum().searchsorted(weights[:, k].sum() / 2)]
        else:
            found, overall[k] = train.groupby("g")["y"].median(), train["y"].median()
        constants[found.index, k] = found
    return group, constants, weights, overall


def held_out(frame: pd.DataFrame, loss: str, weight: str | None, prior: float | str) -> tuple:
    """Each row's out-of-fold constant, out-of-fold global constant and in-sample constant."""
    group, constants, weights, overall = by_hand(frame, loss, weight, FOLDS)
    y, w = frame["y"].to_numpy(), frame[weight].to_numpy() if weight else None
    fold = frame["fold"].to_numpy()
    cell = group * (FOLDS + 1) + fold

    def blended(prior: float) -> np.ndarray:
        z = weights / np.where(weights > 0, weights + prior, 1)
        return (z * constants + (1 - z) * overall).ravel()[cell]

    if prior == "auto":
        unit, metric = weights[:, -1].sum() / len(y), partial(METRICS[loss], y, sample_weight=w)
        prior = unit * search(lambda sizes: [metric(blended(unit * s)) for s in sizes], True)
    return blended(prior), lambda: (overall[fold], constants[:, -1][group])


def held_out_by_dummies(frame: pd.DataFrame, loss: str, weight: None, prior: float) -> tuple:
    """`held_out` without weights or a prior."""
    y, fold = frame["y"].to_numpy(), frame["fold"].to_numpy()
    dummy = DummyRegressor(strategy={"mse": "mean", "mae": "median"}[loss])

    def constants(rows: np.ndarray) -> np.ndarray:
        parts = [y[rows[fold[rows] != k]] for k in range(FOLDS + 1)]
        return np.array([dummy.fit(part[:, None], part).constant_.item() for part in parts])

    grouped, oracle = np.empty((2, len(y)))
    for rows in frame.groupby("g").indices.values():
        found = constants(rows)
        grouped[rows], oracle[rows] = found[fold[rows]], found[FOLDS]
    return grouped, lambda: (constants(np.arange(len(y)))[fold], oracle)


def report_by_hand(fit, frame: pd.DataFrame, loss: str, weight: str | None, prior) -> list:
    grouped, others = fit(frame, loss, weight, prior)
    y, pred = frame["y"].to_numpy(), frame["pred"].to_numpy()
    w = frame[weight].to_numpy() if weight else None
    model, base, overall, oracle = (
        METRICS[loss](y, c, sample_weight=w) for c in (pred, grouped, *others())
    )
    row = np.square if loss == "mse" else np.abs
    moves = (row(y - pred) - model / base * row(y - grouped)) * (w / w.mean() if weight else 1)
    error = moves.std(ddof=1) / np.sqrt(len(y)) / base
    return [model, base, 1 - model / base, error, 1 - model / overall, oracle]


def table_by_hand(frame: pd.DataFrame, loss: str, weight: str | None) -> np.ndarray:
    group, constants, weights, _ = by_hand(frame, loss, weight, 0)
    gaps = (np.square if loss == "mse" else np.abs)(frame["y"].to_numpy() - constants[group, 0])
    score = np.bincount(group, gaps * frame[weight] if weight else gaps) / weights[:, 0]
    return np.column_stack([np.bincount(group), weights, constants, score])


def prepare(settings: Settings, verb: str, loss: str, weight, prior, groups, fit=held_out) -> Jobs:
    rng = np.random.default_rng(settings.seed + 1)
    data = table(settings, groups).select("g", "y", "w", "pred")
    # Groups differ a little, so that the prior has something to find.
    effect = pl.lit(pl.Series(rng.lognormal(sigma=0.2, size=groups))).gather("g")
    data = data.with_columns(pl.col("y", "pred") * effect, fold=rng.integers(FOLDS, size=len(data)))
    frame = data.to_pandas()
    options = {"by": "g", "weight": weight, "prior": prior, "folds": "fold"}
    figures = ["score", "baseline_score", "skill", "skill_se", "global_skill", "oracle_score"]
    ours, peer = {
        "fit": (
            lambda: const.fit(data, "y", loss, **options).table.drop("g"),
            lambda: table_by_hand(frame, loss, weight),
        ),
        "out_of_fold": (
            lambda: const.out_of_fold(data, "y", loss, **options),
            lambda: held_out(frame, loss, weight, prior)[0],
        ),
        "report": (
            lambda: const.report(data, "y", loss, pred="pred", **options).select(figures).row(0),
            lambda: report_by_hand(fit, frame, loss, weight, prior),
        ),
    }[verb]
    np.testing.assert_allclose(np.asarray(ours()), peer(), rtol=1e-8, atol=1e-12)
    columns = ["y", weight] if weight else ["y"]
    return Jobs(ours, peer, lambda: data.lazy().group_by("g").agg(columns).collect())


def cases(settings: Settings) -> Iterator[Case]:
    for loss in METRICS:
        job = partial(prepare, settings, "report", loss, None, 0, 10_000, held_out_by_dummies)
        yield Case(f"report {loss}, prior 0, 10,000 groups", job, "DummyRegressor", 0.1, 0.02)
    runs = [("fit", 0), ("out_of_fold", "auto"), ("report", "auto"), ("report", 0)]
    for groups in (10_000, *GROUP_COUNTS):
        for verb, prior in runs:
            for loss, weight in (("mse", None), ("mse", "w"), ("mae", None), ("mae", "w")):
                name = (
                    f"{verb} {'weighted ' * bool(weight)}{loss}, prior {prior}, {groups:,} groups"
                )
                job = partial(prepare, settings, verb, loss, weight, prior, groups)
                must, aim = (None, None) if verb == "fit" else (0.1, 0.02)
                yield Case(name, job, PEER, must, aim, wide=groups != 10_000)
