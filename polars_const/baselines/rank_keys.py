"""Which keys make a better constant, and what a model has missed."""

from collections.abc import Sequence
from functools import partial
from typing import Unpack

import numpy as np
import polars as pl

from polars_const import catalogue, plan
from polars_const.baselines.baseline import Baseline
from polars_const.baselines.holdout import record as rivals
from polars_const.baselines.holdout.entry import HeldOut, Holding, Source, held_out_keys
from polars_const.baselines.holdout.fitters import fitter, scoring
from polars_const.baselines.holdout.folds import Folds, Splits
from polars_const.baselines.inputs.bins import Bins, can_bin
from polars_const.baselines.inputs.rows import By, Key, Names, all_of, listed_names, read
from polars_const.baselines.skill import Comparison
from polars_const.catalogue import Loss, LossLike, Params
from polars_const.frames import Data, pick
from polars_const.groups.columns import Array, spilling, stored
from polars_const.groups.keys import Keys
from polars_const.progress import track
from polars_const.solvers import numeric

MAX_VALUES = 20  # a number or time with more values is binned
BINS = 10


def rank_keys(
    data: Data,
    y: str,
    loss: LossLike,
    keys: By,
    *,
    pred: str | None = None,
    by: By = None,
    weight: str | None = None,
    train: Data = None,
    folds: Folds = 5,
    cluster: Names = None,
    seed: int = 0,
    **params: Unpack[Params],
) -> pl.DataFrame:
    """For each candidate key, the held-out skill of `by` plus that key against `by` alone.

    Gives `key`, `groups`, `skill` and `skill_se`, best first. Each candidate gets a prior of its
    own. The arguments are those of `report`, and:

    Args:
        keys: The candidates. A number or time with more than 20 values is cut into 10 bins.
        pred: A model's predictions. Both sides are then corrections on top of it, so the table
            shows what the model has missed.

    >>> row = pl.int_range(60)
    >>> data = pl.select(shop=row % 2, till=row % 3, sales=10 * (row % 2) + row % 7)
    >>> rank_keys(data, "sales", "mse", ["till", "shop"])["key"].to_list()
    ['shop', 'till']
    """
    loss, fixed = catalogue.loss(loss, **params), held_out_keys("by", by, y)
    if not (candidates := held_out_keys("keys", keys, y)):
        raise ValueError("rank_keys needs at least one key")
    if pred is not None:
        plan.check_link(loss, "corrections to pred", offset=True)
        plan.check_types(loss, pick(data, {"y": y, "pred": pred}).collect_schema())
    if isinstance(train, Baseline):
        raise ValueError("rank_keys fits each candidate, so train must be rows, not a Baseline")
    candidates = _binned(data if train is None else train, candidates)
    holding = Holding(folds, listed_names("cluster", cluster), seed)
    linked = None if pred is None else partial(_as_offsets, loss)
    take = partial(read, y=y, losses=[loss], weight=weight, offset=pred, linked=linked)

    with spilling(isinstance(data, pl.LazyFrame) or isinstance(train, pl.LazyFrame)):
        rows = take(data, keys=[*fixed, *candidates, *holding.of_test(train is not None)])
        training = (
            None
            if train is None
            else take(train, keys=[*fixed, *candidates, *holding.of_train(True)])
        )
        source = Source(y, training, rows, holding)
        (outcomes, used), broad = source.counted, source.keys(fixed)
        fitted = fitter(loss, outcomes)

        def hold_out(splits: Splits) -> HeldOut:
            return HeldOut(fitted, broad, used, splits, None if fixed else 0.0)

        shared = hold_out(source.splits(broad, choosing=True))
        scored = all_of(rows.used, source.recent(shared, []))
        constants = rivals.Fitted(source, fixed, shared, scored)
        clusters = Keys.of([*map(rows.coded, holding.clusters)], rows.height).only(scored)
        comparison = Comparison(
            *scoring(loss, constants.outcomes),
            constants.outcomes.w,
            Keys.of([], len(constants.outcomes)).codes,
            1,
            clusters if clusters.depth else None,
        )
        without = comparison.scored(stored(constants.grouped))

        lines = []
        for key in track(candidates, "Ranking", len(candidates)):
            finer, held, base = broad.extended(source.coded(key)), shared, without
            # Clusters that hold this key's groups whole are not held out, which changes the folds.
            splits = source.splits(finer, True) if holding.deals_clusters else shared.splits
            if not np.array_equal(splits.parts, shared.splits.parts):
                held = hold_out(splits)
                base = comparison.scored(stored(rivals.Fitted(source, [], held, scored).grouped))
            held = HeldOut(fitted, finer, used, splits, None, above=held.priors)
            own = comparison.scored(stored(rivals.Fitted(source, [], held, scored).grouped))
            skill, error = comparison.skill(own, base), comparison.error(own, base)
            lines.append((str(key), finer.count, skill.item(), error.item()))
    schema = {"key": pl.String, "groups": pl.Int64, "skill": pl.Float64, "skill_se": pl.Float64}
    table = pl.DataFrame(lines, schema, orient="row")
    return table.sort(
        pl.col("skill").fill_nan(None), descending=True, nulls_last=True, maintain_order=True
    )


def _binned(data: Data, keys: Sequence[Key]) -> list[Key]:
    names = {f"key{index}": key for index, key in enumerate(keys) if isinstance(key, str)}
    frame = pick(data, names)
    schema = frame.collect_schema()
    unsure = [slot for slot in names if can_bin(schema[slot])]
    many = set()
    for rows in (frame.head(1000), frame):  # the first rows mostly settle it
        if unsure:
            counts = (
                rows.select(pl.col(unsure).drop_nulls().n_unique()).collect().row(0, named=True)
            )
            many |= {names[slot] for slot in unsure if counts[slot] > MAX_VALUES}
            unsure = [slot for slot in unsure if names[slot] not in many]
    return [Bins(key, BINS) if isinstance(key, str) and key in many else key for key in keys]


def _as_offsets(loss: Loss, pred: Array) -> Array:
    numeric.check(loss, "pred", pred)
    raw = numeric.link_of(loss).apply(pred)
    if np.isinf(raw).any():
        rule = "no correction can move a pred on the edge of the domain"
        raise loss.error(rule, pred[np.isinf(raw)][0])
    return raw
