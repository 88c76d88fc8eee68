"""`best_by` and `fit` for a Spark DataFrame: the executors solve, and the driver blends."""

import pickle
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import polars as pl
from pyspark import TaskContext
from pyspark.sql import DataFrame

from polars_const.baselines.baseline import Baseline
from polars_const.baselines.holdout import Holdout, keys_that_must_repeat, refuse_single_rows
from polars_const.baselines.learner import Recipe
from polars_const.baselines.nested.tables import scores_by
from polars_const.catalogue import Loss
from polars_const.groups.columns import ByGroup
from polars_const.groups.keys import key_names
from polars_const.judging import skill
from polars_const.spark import stand_ins
from polars_const.spark.parts import Batches, Frames, Parts, key_columns
from polars_const.splits.scheme import Scheme
from polars_const.splits.split import Mode, Split
from polars_const.tables.bins import Bins, FittedBins
from polars_const.tables.rows import FittedKey, Key, Rows, read

SAMPLE_ROWS = 500_000  # about how many rows choose a prior
WHOLE_ROWS = 1000  # a group of up to this many rows is in that sample whole, or not at all

Work = Callable[[Rows], pl.DataFrame]


@dataclass(frozen=True)
class Source:
    """A user's DataFrame. `read(part, keys=)` gives `Rows`, from the keys and these `columns`."""

    spark_df: DataFrame
    columns: Sequence[str | None]
    read: Callable[..., Rows]

    @staticmethod
    def of(
        spark_df: DataFrame, y: str, losses: Sequence[Loss], weight: str | None, offset: str | None
    ) -> "Source":
        reader = partial(read, y=y, losses=losses, weight=weight, offset=offset)
        return Source(spark_df=spark_df, columns=[y, weight, offset], read=reader)

    def parts(self, keys: Sequence[Key]) -> Parts:
        """The source's columns and those of the keys."""
        return Parts.of(self.spark_df, [*self.columns, *map(str, keys)])

    def no_rows(self, *keys: Key) -> Rows:
        """What reading gives for an empty part. No job is run."""
        return self.read(self.parts(keys).empty, keys=keys)

    def map(self, work: Work, keys: Sequence[Key], whole: Sequence[FittedKey] | None) -> Parts:
        """The result of `work` for each part's rows, with these `keys` read.

        Each group of the keys `whole` is first brought into one part. With None, no row moves.
        """
        parts = self.parts(keys)
        if whole is not None:
            parts = parts.shuffled(whole)
        read_part = partial(self.read, keys=keys)
        return parts.map(lambda part: work(read_part(part)))

    def fitted(self, key: Key) -> FittedKey:
        """The key, with the edges of any bins. For a count of bins, one task reads all the rows."""
        if not (isinstance(key, Bins) and isinstance(key.edges, int)):
            return self.no_rows(key).fitted(key)

        def edges(rows: Rows) -> pl.DataFrame:
            return pl.DataFrame({"pickled": [pickle.dumps(rows.fitted(key))]})

        in_one_task = self.map(edges, [key], whole=[])
        fitted: FittedBins = pickle.loads(in_one_task.collect().item())
        return fitted


def best_by(
    spark_df: DataFrame,
    solve: Callable[..., pl.DataFrame],
    *,
    y: str,
    losses: Sequence[Loss],
    keys: Sequence[Key],
    weight: str | None,
) -> pl.DataFrame:
    """The results of `solve(part, by=keys)` for parts that hold whole groups, in key order."""
    source = Source.of(spark_df, y, losses, weight, None)
    by = [source.fitted(key) for key in keys]
    whole_groups = source.parts(by).shuffled(by)
    table = whole_groups.map(partial(solve, by=by)).collect()
    if not by:
        return table
    key_places = range(len(by))
    return table.sort(pl.nth(key_places), nulls_last=True, maintain_order=True)


def fit(source: Source, loss: Loss, recipe: Recipe, scheme: Scheme) -> Baseline:
    """As `const.fit`, for nested keys, except that the scores are null until `scored` adds them."""
    by = [source.fitted(key) for key in recipe.keys]
    fold_columns = scheme.data_columns(Mode.FIT_ONLY, chooses_prior=recipe.chooses_prior)
    keys_and_folds = [*by, *fold_columns]
    no_rows = source.no_rows(*keys_and_folds)  # a wrong column is refused before any job
    merging = stand_ins.merges(loss, no_rows)
    tables = _stand_ins(source, loss, by, merging=merging)
    prior = recipe.prior
    if prior is None:
        sizes = stand_ins.sizes_of(loss, tables[-1])
        repeating = sizes.group_by([*key_names(keys_that_must_repeat(by, no_rows))])
        refuse_single_rows(repeating.agg(pl.sum("rows"))["rows"].to_numpy())
        seed = int(scheme.seed) % 2**64
        sample = _sampled(source.parts(keys_and_folds), by, sizes, seed)
        choose = partial(
            _chosen_prior,
            read_part=partial(source.read, keys=keys_and_folds),
            loss=loss,
            recipe=replace(recipe, keys=list(by)),
            scheme=scheme,
            seed=seed,
        )
        prior = sample.shuffled([]).map(choose).collect().item()
    return Baseline(
        y=no_rows.y,
        loss=loss,
        prior=prior,
        by=tuple(by),
        offset=no_rows.offset,
        tables=stand_ins.blended(loss, tables, prior),
    )


def _stand_ins(
    source: Source, loss: Loss, by: Sequence[FittedKey], *, merging: bool
) -> list[pl.DataFrame]:
    """The table of stand-ins of each level or, if they merge, of the last level only."""
    if merging:
        of_parts = source.map(partial(stand_ins.of, loss, by), by, whole=None)
        by_group = of_parts.shuffled(list(key_names(by)))
        merged = by_group.map(lambda part: stand_ins.merged(loss, part.collect()))
        return [merged.collect()]
    tables = []
    for depth in range(len(by) + 1):
        keys = by[:depth]
        of_groups = source.map(partial(stand_ins.of, loss, keys), keys, whole=keys)
        tables.append(of_groups.collect())
    return tables


def _chosen_prior(
    part: pl.LazyFrame,
    *,
    read_part: Callable[[pl.DataFrame], Rows],
    loss: Loss,
    recipe: Recipe,
    scheme: Scheme,
    seed: int,
) -> pl.DataFrame:
    """The prior that a local fit chooses on a sample, as a frame of one cell."""
    sample = part.collect()
    # Counted folds follow the order of the rows, which a shuffle leaves to chance.
    by_content = sample.hash_rows().arg_sort()
    order = np.random.default_rng(seed).permutation(by_content)
    split = Split.fit_only(read_part(sample[order]))
    base = Holdout(split, recipe, scheme).baseline(loss)
    return pl.DataFrame({"prior": [base.prior]})


def scored(source: Source, base: Baseline) -> Baseline:
    """The baseline with the score of each group's constant, which takes one more pass."""
    loss = base.loss
    *upper_levels, last_level = base.tables
    if not last_level["rows"].sum():
        return base

    def scores(rows: Rows) -> pl.DataFrame:
        held = base.held_out(loss, rows)
        table = scores_by(loss, rows, held.groups, held.constants.values)
        return pl.DataFrame([*held.groups.columns(), *table])

    # A mean or a maximum of rows can be pooled from parts. Other scores need each group whole.
    can_pool = skill.is_mean(loss) or loss.definition.power == np.inf
    of_parts = source.map(scores, base.by, whole=None if can_pool else base.by)
    pooled = of_parts.summed(loss, list(key_names(base.by)))
    score = pl.when(pl.col("rows") > 0).then(pooled["score"])
    last_level = last_level.with_columns(score=score)
    return replace(base, tables=(*upper_levels, last_level))


def _sampled(parts: Parts, by: Sequence[FittedKey], sizes: pl.DataFrame, seed: int) -> Parts:
    """About SAMPLE_ROWS rows, each as likely as any other, given the `sizes` of the groups."""
    keys = list(key_names(by))
    rate = _sampling_rates(sizes, keys, seed)
    rates = sizes.select(*keys, rate=rate).filter(rate > 0)
    frames = parts.frames

    def thinned(batches: Batches) -> Frames:
        task = TaskContext.get()
        assert task is not None
        draws = np.random.default_rng([seed, task.partitionId()])
        for frame in frames(batches):
            row_keys = key_columns(by, frame)
            by_row = row_keys.join(rates, keys, "left", nulls_equal=True, maintain_order="left")
            is_drawn = draws.random(len(frame)) < by_row["rate"].to_numpy()
            yield frame.filter(is_drawn)

    return replace(parts, frames=thinned)


def _sampling_rates(sizes: pl.DataFrame, keys: Sequence[str], seed: int) -> ByGroup:
    """For each group, the chance that one of its rows is in the sample; 0 if it is left out.

    From the broadest level down, a small group is taken whole or not at all, so that it keeps its
    weight and its children. A large one is taken more often, and thinned to make up for that.
    """
    draws = np.random.default_rng(seed)
    rows = sizes["rows"].to_numpy()
    overall_rate = SAMPLE_ROWS / max(rows.sum(), SAMPLE_ROWS)
    rate = np.full(len(rows), overall_rate)
    for depth in range(1, len(keys) + 1):
        number_in_level = pl.struct(keys[:depth]).rle_id()
        ancestor = sizes.select(number_in_level).to_series().to_numpy()
        ancestor_rows = np.bincount(ancestor, rows)[ancestor]
        chance = np.clip(rate * ancestor_rows / WHOLE_ROWS, rate, 1)
        is_taken = draws.random(len(rows))[ancestor] < chance
        rate = np.divide(rate, chance, out=np.zeros(len(rows)), where=is_taken)
    return rate
