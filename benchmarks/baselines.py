"""The held-out baselines beside the same figures in vectorised NumPy and pandas, and other peers.

The NumPy peer is checked to give our figures. Under "auto" it does less than we do: it chooses one
prior on the folds that it then scores, so its figures agree only roughly.
"""

import math
from collections.abc import Callable, Iterator
from functools import cache, partial

import numpy as np
import pandas as pd
import polars as pl
from sklearn.preprocessing import TargetEncoder

import polars_const as const
from benchmarks.harness import ALLOWANCE, GROUP_COUNTS, KEY_SHAPES, Case, Jobs, Settings, keyed

FOLDS = 5
ROW_LOSSES = {"mse": np.square, "mae": np.abs}
FIGURES = ["score", "baseline_score", "skill", "skill_se", "global_skill", "oracle_score"]


def level(group: np.ndarray, rows: pd.DataFrame, loss: str, w: np.ndarray | None) -> tuple:
    """Constants and weights by group and fold. One more fold, the last, holds nothing out."""
    y, fold = rows["y"].to_numpy(), rows["fold"].to_numpy()

    def outside(values):
        cells = np.bincount(group * (FOLDS + 1) + fold, values, (group.max() + 1) * (FOLDS + 1))
        cells = cells.reshape(-1, FOLDS + 1)
        return cells.sum(axis=1, keepdims=True) - cells

    weights = outside(w)
    if loss == "mse":
        return outside(y if w is None else y * w) / np.where(weights > 0, weights, 1), weights
    frame = pd.DataFrame({"g": group, "y": y, "fold": fold})
    frame = frame if w is None else frame.assign(w=w).sort_values("y")
    constants = np.zeros(weights.shape)
    for k in range(FOLDS + 1):
        train = frame[frame["fold"] != k] if k < FOLDS else frame
        if len(constants) == 1:
            half = None if w is None else train["w"].cumsum().searchsorted(weights[0, k] / 2)
            constants[0, k] = train["y"].median() if w is None else train["y"].iloc[half]
            continue
        if w is None:
            found = train.groupby("g")["y"].median()
        else:
            upper = train.groupby("g")["w"].cumsum() >= weights[train["g"], k] / 2
            found = train[upper].groupby("g")["y"].first()
        constants[found.index, k] = found
    return constants, weights


def report_by_hand(rows: pd.DataFrame, by: list[str], loss: str, weight: str | None, prior) -> list:
    y, fold, pred = (rows[name].to_numpy() for name in ("y", "fold", "pred"))
    w, row = rows[weight].to_numpy() if weight else None, ROW_LOSSES[loss]
    group = np.zeros(len(rows), int)
    overall, levels = level(group, rows, loss, w)[0], []
    for key in by:
        codes, values = pd.factorize(rows[key])
        if levels:
            group, pairs = pd.factorize(group * len(values) + codes)
        else:
            group, pairs = codes, np.arange(len(values))
        levels.append((pairs // len(values), *level(group, rows, loss, w)))
    cell = group * (FOLDS + 1) + fold

    def blended(prior: float) -> np.ndarray:
        above = overall
        for parent, constants, weights in levels:
            z = weights / np.where(weights > 0, weights + prior, 1)
            above = z * constants + (1 - z) * above[parent]
        return above.ravel()[cell]

    def score(c: np.ndarray) -> float:
        return np.average(row(y - c), weights=w)

    grouped = blended(search(lambda prior: score(blended(prior))) if prior == "auto" else prior)
    model, base = score(pred), score(grouped)
    moves = (row(y - pred) - model / base * row(y - grouped)) * (w / w.mean() if weight else 1)
    error = moves.std(ddof=1) / np.sqrt(len(y)) / base
    oracle = score(levels[-1][1][:, -1][group])
    return [model, base, 1 - model / base, error, 1 - model / score(overall[0][fold]), oracle]


def search(loss: Callable[[float], float]) -> float:
    """Ten candidates, as in our own search."""
    loss = cache(loss)
    centre = min(1, 256, key=loss)
    for step in (16, 4, 2):
        centre = min(centre / step, centre, centre * step, key=loss)
    return min(0, centre, math.inf, key=loss)


def with_folds(settings: Settings, groups: int, shape: str) -> tuple[pl.DataFrame, list[str]]:
    rng = np.random.default_rng(settings.seed + 1)
    data, by = keyed(settings, groups, shape)
    # Groups differ a little, so that the prior has something to find.
    effect = pl.lit(pl.Series(rng.lognormal(sigma=0.2, size=groups))).gather("group")
    fold, day = (rng.integers(count, size=len(data)) for count in (FOLDS, 365))
    return data.select(*by, "w", pl.col("y", "pred") * effect, fold=fold, day=day), by


def report(settings: Settings, groups: int, shape: str, loss: str, weight, prior) -> Jobs:
    data, by = with_folds(settings, groups, shape)
    options = {"pred": "pred", "by": by, "weight": weight, "prior": prior, "folds": "fold"}
    ours = partial(const.report, data, "y", loss, **options)
    peer = partial(report_by_hand, data.to_pandas(), by, loss, weight, prior)
    np.testing.assert_allclose(ours().select(FIGURES).row(0), peer(), 0.02 if prior else 1e-8)
    return Jobs(ours, peer)


def encoder(settings: Settings, groups: int, shape: str) -> Jobs:
    """TargetEncoder has no nested keys, so it is given several as one."""
    data, by = with_folds(settings, groups, shape)
    key = data.select(by) if len(by) == 1 else data.select(pl.struct(by).rank("dense"))
    X, y = key.to_pandas(), data["y"].to_numpy()
    return Jobs(
        lambda: const.out_of_fold(data, "y", "mse", by=by),
        lambda: TargetEncoder(target_type="continuous").fit_transform(X, y),
    )


def forward(settings: Settings, groups: int, prior) -> Jobs:
    data = with_folds(settings, groups, "integer")[0].with_columns(month=pl.col("day") * 12 // 365)
    folds = const.forward("month", window=None)
    ours = partial(const.out_of_fold, data, "y", "mae", by="g", folds=folds)

    def loop() -> pl.Series:
        rows, parts = data.select("g", "y", "month").with_row_index(), []
        for month in range(1, 12):
            past = rows.filter(pl.col("month") < month)
            block = rows.filter(month=month).join(
                past.group_by("g").agg(c=pl.median("y")), "g", "left"
            )
            parts.append(block.select("index", pl.col("c").fill_null(past["y"].median())))
        index, constants = pl.concat(parts)
        return pl.Series(dtype=pl.Float64).clear(len(data)).scatter(index, constants)

    np.testing.assert_allclose(ours(prior=0), loop())
    return Jobs(partial(ours, prior=prior), loop)


def many_blocks(settings: Settings, groups: int) -> Jobs:
    """Forward medians over 365 blocks, beside the same over 12."""
    data = with_folds(settings, groups, "integer")[0]
    run = partial(const.out_of_fold, data, "y", "mae", by="g")
    days, months = (const.forward("day", blocks, window=None) for blocks in (None, 12))
    return Jobs(partial(run, folds=days), partial(run, folds=months))


def automatic_window(settings: Settings, groups: int, loss: str, cutoff: str | None) -> Jobs:
    """A report over 365 blocks or 50 cutoffs that chooses its windows, beside all history."""
    history, cv = backtest_tables(settings, groups)
    data, train = (cv, history) if cutoff else (history, None)
    run = partial(const.report, data, "y", loss, pred="pred", by="g", train=train)
    chosen, whole = (const.forward("day", window=size, cutoff=cutoff) for size in ("auto", None))
    return Jobs(partial(run, folds=chosen), partial(run, folds=whole))


def backtest_tables(settings: Settings, groups: int) -> tuple[pl.DataFrame, pl.DataFrame]:
    """A year's history, and 50 weekly cutoffs with forecasts for the next 7 days."""
    history = with_folds(settings, groups, "integer")[0].select("g", "y", "pred", "day")
    cv = history.filter(pl.col("day") >= 15).with_columns(cutoff=(pl.col("day") - 1) // 7 * 7)
    return history, cv


def backtest(settings: Settings, groups: int, loss: str, prior) -> Jobs:
    history, cv = backtest_tables(settings, groups)
    folds = const.forward("day", window=None, cutoff="cutoff")
    options = {"pred": "pred", "by": "g", "folds": folds}
    ours = partial(const.report, cv, "y", loss, train=history, **options)
    centre, power = (pl.mean("y"), 2) if loss == "mse" else (pl.median("y"), 1)

    def loop() -> float:
        parts = []
        for [cutoff], rows in cv.group_by("cutoff"):
            past = history.filter(pl.col("day") <= cutoff)
            rows = rows.join(past.group_by("g").agg(c=centre), "g", "left")
            parts.append(rows.with_columns(pl.col("c").fill_null(past.select(centre).item())))
        errors = pl.concat(parts).select(((pl.col("pred", "c") - pl.col("y")).abs() ** power).sum())
        return 1 - errors["pred"].item() / errors["c"].item()

    np.testing.assert_allclose(ours(prior=0)["skill"].item(), loop())
    return Jobs(partial(ours, prior=prior), loop)


def ranking(settings: Settings, loss: str) -> Jobs:
    data, rng = with_folds(settings, 1000, "integer")[0], np.random.default_rng(settings.seed)
    keys = {f"key {i}": rng.integers(10 ** (1 + i % 4), size=len(data)) for i in range(14)}
    data = data.with_columns(pl.Series(name, x).cast(pl.String) for name, x in keys.items())
    data = data.with_columns(pl.Series(f"x {i}", rng.normal(size=len(data))) for i in range(6))
    names = data.columns[-20:]
    binned = [name if name in keys else const.bins(name, 10) for name in names]
    return Jobs(
        lambda: const.rank_keys(data, "y", loss, names),
        lambda: [const.report(data, "y", loss, by=key) for key in binned],
    )


def one_row(settings: Settings, groups: int, shape: str) -> Jobs:
    data, by = with_folds(settings, groups, shape)
    base, row = const.fit(data, "y", "mse", by=by), data.head(1)
    table = base.table
    return Jobs(lambda: base.predict(row), lambda: row.join(table, by, "left"))


def cases(settings: Settings) -> Iterator[Case]:
    case = partial(Case, allowance=ALLOWANCE)
    for groups in GROUP_COUNTS:
        size = f"{groups:,} groups"
        for shape in KEY_SHAPES if groups > 1 else ("integer",):
            for loss, weight in (("mse", None), ("mse", "w"), ("mae", None), ("mae", "w")):
                for prior, must in ((0, 1 / 3 if groups < 100_000 else 1 / 2), ("auto", 1 / 2)):
                    name = (
                        f"report {'weighted ' * bool(weight)}{loss}, prior {prior}, {size}, {shape}"
                    )
                    job = partial(report, settings, groups, shape, loss, weight, prior)
                    yield case(
                        name,
                        job,
                        "NumPy, pandas",
                        must,
                        0.1,
                        wide=bool(weight) and shape != "integer",
                    )
            job, must = (
                partial(encoder, settings, groups, shape),
                1 / 8 if groups < 100_000 else 1 / 4,
            )
            yield case(f"out_of_fold mse, {size}, {shape}", job, "TargetEncoder", must, 0.05)
        for prior in (0, "auto"):
            job, must = partial(forward, settings, groups, prior), None if prior else 0.5
            yield case(f"forward mae, prior {prior}, {size}", job, "a loop in Polars", must)
            for loss in ROW_LOSSES:
                job, must = (
                    partial(backtest, settings, groups, loss, prior),
                    None if prior else 1 / 5,
                )
                yield case(f"backtest {loss}, prior {prior}, {size}", job, "a loop in Polars", must)
        job = partial(many_blocks, settings, groups)
        yield case(f"forward mae, 365 blocks, {size}", job, "12 blocks", 3, 1.5)
        for loss in ROW_LOSSES:
            for kind, cutoff in (("365 blocks", None), ("backtest", "cutoff")):
                job = partial(automatic_window, settings, groups, loss, cutoff)
                yield case(f"automatic window {loss}, {kind}, {size}", job, "all history", 5, 2)
        yield case(f"predict one row, {size}", partial(one_row, settings, groups, "text"), "a join")
    for loss in ROW_LOSSES:
        yield case(
            f"rank_keys {loss}, 20 keys", partial(ranking, settings, loss), "a report each", 1, 0.5
        )
