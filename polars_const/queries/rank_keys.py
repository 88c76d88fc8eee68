"""Which keys make a better constant, and what a model has missed."""

from functools import partial
from typing import Unpack

import numpy as np
import polars as pl

from polars_const import catalogue
from polars_const.baselines.baseline import Baseline
from polars_const.baselines.holdout import Holdout
from polars_const.baselines.learner import Recipe
from polars_const.baselines.scoring import to_score
from polars_const.catalogue import Loss, LossLike, Params
from polars_const.groups.columns import pieces, spilling, stored
from polars_const.judging.scope import Scope
from polars_const.judging.skill import skill_of, with_skill
from polars_const.per_group import checks, numeric
from polars_const.splits.scheme import Folds, scheme_of
from polars_const.splits.split import Mode, Split
from polars_const.support.progress import track
from polars_const.tables import frames
from polars_const.tables.bins import Bins, can_bin
from polars_const.tables.frames import Data, pick
from polars_const.tables.rows import By, Key, Names, Rows, listed_keys, only, read

MAX_VALUES = 20  # a number or time with more values is binned
BINS = 10
COLUMNS = "key", "groups", "skill", "skill_se", "skill_lower", "skill_upper"


def rank_keys(
    data: Data,
    y: str,
    loss: LossLike,
    keys: By,
    *,
    pred: str | None = None,
    by: By = None,
    weight: str | None = None,
    offset: str | None = None,
    train: Data = None,
    folds: Folds = 5,
    cluster: Names = None,
    seed: int = 0,
    **params: Unpack[Params],
) -> pl.DataFrame:
    """For each candidate key, the held-out skill of `by` plus that key against `by` alone.

    Gives `key`, `groups`, `skill`, `skill_se`, `skill_lower` and `skill_upper`, best first. Each
    candidate gets a prior of its own. The arguments are those of `report`, and:

    Args:
        keys: The candidates. A number or time with more than 20 values is cut into 10 bins. Whole
            numbers may be ids, so they are also tried as they are, and the better is listed.
        pred: A model's predictions, which take the place of `offset`. Both sides are then
            corrections on top of it, so the table shows what the model has missed. Its column
            `overall_skill` is what one correction for all rows gains.

    >>> row = pl.int_range(60)
    >>> data = pl.select(shop=row % 2, till=row % 3, sales=10 * (row % 2) + row % 7)
    >>> rank_keys(data, "sales", "mse", ["till", "shop"])["key"].to_list()
    ['shop', 'till']
    """
    loss = catalogue.loss(loss, **params)
    if not (candidates := listed_keys("keys", keys)):
        raise ValueError("rank_keys needs at least one key")
    if isinstance(train, Baseline):
        raise ValueError("rank_keys fits each candidate, so train must be rows, not a Baseline")
    listed_keys("by", by)  # a candidate nests within these, so they cannot be crossed
    scheme = scheme_of(folds, cluster, seed)
    if pred is not None:
        checks.check_link(loss, "corrections to pred", offset=True)
        checks.check_types(loss, pick(data, {"y": y, "pred": pred}).collect_schema())
    offset, to_offset = (offset, None) if pred is None else (pred, partial(_as_offsets, loss))
    names = {name: name for name in map(str, candidates)}
    types = pick(data if train is None else train, names).collect_schema()
    forms = [form for key in candidates for form in _to_read(key, types[str(key)])]

    recipe = Recipe.of(by, "auto")
    mode = Mode.OUT_OF_FOLD if train is None else Mode.TRAIN_AND_TEST

    def read_table(table: Data, fold_columns: list[str]) -> Rows:
        keys = [*recipe.keys, *forms, *fold_columns]
        return read(table, y, [loss], weight, offset, keys, to_offset=to_offset)

    with spilling(isinstance(data, pl.LazyFrame) or isinstance(train, pl.LazyFrame)):
        # Each candidate chooses a prior, so the folds are needed even where `by` is empty.
        rows = read_table(data, scheme.data_columns(mode, chooses_prior=True))
        split = Split.out_of_fold(rows)
        if train is not None:
            columns = scheme.train_columns(frames.names(train), chooses_prior=True)
            split = Split.train_and_test(read_table(train, columns), rows)
        holdout = Holdout(split, recipe, scheme)
        base = holdout.held_out(loss)
        scope = Scope(base, scheme)
        base.require_constants(mask := scope.scored)
        base.require_known_keys(mask)
        outcomes, scored, lines = scope.outcomes, scope.split(base.rows.keys([])), []
        without = stored(base.to_score(mask, outcomes))
        for index, key in enumerate(track(candidates, "Ranking", len(candidates))):
            for form in _to_try(key, types[str(key)], split.train):
                rebased, held = holdout.with_key(base, form)
                theirs = without if rebased is base else rebased.to_score(mask, outcomes)
                pair = stored(held.to_score(mask, outcomes)), theirs
                named = {"index": index, "key": str(key), "groups": np.array([held.groups.count])}
                totals = pl.DataFrame(named | scored.totals(*pair))
                lines.append(totals.hstack(pl.DataFrame(scored.moves(*pair, totals))))
        table = with_skill(loss, pl.concat(lines), bool(scheme.clusters))
        skill = pl.col("skill").fill_nan(None)
        table = table.sort(skill, descending=True, nulls_last=True, maintain_order=True)
        table = table.unique("index", keep="first", maintain_order=True).select(COLUMNS)
        if pred is None:
            return table
        fold, no_correction = (
            only(mask, base.folds.of_row),
            pl.zeros(len(base.constants.overall), eager=True),
        )
        ends = (to_score(loss, x, fold, outcomes) for x in (base.constants.overall, no_correction))
        gain = skill_of(pl.DataFrame(scored.totals(*ends)), "score", "baseline_score")
    return table.with_columns(overall_skill=pl.lit(gain.item(), pl.Float64))


def _to_read(key: Key, dtype: pl.DataType) -> list[Key]:
    """The forms in which a candidate is read. Floats can stand for any type but wide integers."""
    if not (isinstance(key, str) and can_bin(dtype)):
        return [key]
    return [Bins(key, BINS), key] if dtype.is_integer() else [Bins(key, BINS)]


def _to_try(key: Key, dtype: pl.DataType, rows: Rows) -> list[Key]:
    """The forms in which a candidate is ranked: in bins, as it is, or both."""
    if not (isinstance(key, str) and can_bin(dtype)):
        return [key]
    x, seen = rows.numbers(binned := Bins(key, BINS))[1], np.empty(0)
    parts = [slice(1000), *pieces(1000, len(x))]  # the first rows mostly settle both questions
    for part in parts:
        if np.count_nonzero(~np.isnan(seen := np.union1d(seen, x[part]))) > MAX_VALUES:
            whole = dtype.is_numeric() and not any((np.modf(x[i])[0] ** 2 > 0).any() for i in parts)
            return [binned, key] if whole else [binned]
    return [key]


def _as_offsets(loss: Loss, pred: pl.Series) -> pl.Series:
    """A model's predictions on the link scale.

    No correction can move one on the edge of the domain, such as a probability of 0. Its row would
    have the same loss on both sides, 0 or infinite, so it becomes null and is skipped.
    """
    numeric.check(loss, "pred", values := pred.to_numpy())
    raw = pl.Series(numeric.link_of(loss).apply(values))
    return raw.set(pred.is_null() | (raw.is_infinite() & pred.is_finite()), None)
