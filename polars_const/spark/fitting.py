"""`best_by` and `fit` for a Spark DataFrame: the executors solve, and the driver blends."""

import pickle
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import polars as pl
from pyspark import TaskContext
from pyspark.sql import DataFrame

import polars_const as const
from polars_const.baselines.baseline import Baseline
from polars_const.baselines.holdout import Holdout
from polars_const.baselines.learner import Recipe
from polars_const.baselines.nested import tables as level_tables
from polars_const.catalogue import Loss
from polars_const.groups.keys import key_names
from polars_const.judging import skill
from polars_const.spark import stand_ins
from polars_const.spark.parts import Batches, Frames, Parts, key_columns
from polars_const.splits.scheme import Scheme
from polars_const.splits.split import Mode, Split
from polars_const.tables.bins import Bins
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
        return Source(spark_df, [y, weight, offset], reader)

    def parts(self, keys: Sequence[Key]) -> Parts:
        return Parts.of(self.spark_df, [*self.columns, *map(str, keys)])

    def no_rows(self, *keys: Key) -> Rows:
        """What reading gives for an empty part. No job is run."""
        return self.read(self.parts(keys).empty, keys=keys)

    def map(self, work: Work, keys: Sequence[Key], whole: Sequence[FittedKey] | None) -> Parts:
        """The result of `work` for each part, after a shuffle if some groups must be `whole`."""
        parts, read = self.parts(keys), partial(self.read, keys=keys)
        return (parts if whole is None else parts.shuffled(whole)).map(lambda x: work(read(x)))

    def fitted(self, key: Key) -> FittedKey:
        """The key, with the edges of any bins. For a count of bins, one task reads all the rows."""
        if not (isinstance(key, Bins) and isinstance(key.edges, int)):
            return self.no_rows(key).fitted(key)
        found = self.map(lambda rows: pl.DataFrame([[pickle.dumps(rows.fitted(key))]]), [key], [])
        return pickle.loads(found.collect().item())  # type: ignore[no-any-return]


def best_by(
    spark_df: DataFrame, y: str, losses: Sequence[Loss], keys: Sequence[Key], weight: str | None
) -> pl.DataFrame:
    """As `const.best_by`, which is run on whole groups."""
    source = Source.of(spark_df, y, losses, weight, None)
    by = [*map(source.fitted, keys)]
    solve = partial(const.best_by, y=y, loss=losses, by=by, weight=weight)
    table = source.parts(by).shuffled(by).map(solve).collect()
    return table.sort(pl.nth(range(len(by))), nulls_last=True, maintain_order=True) if by else table


def fit(source: Source, loss: Loss, recipe: Recipe, scheme: Scheme) -> Baseline:
    """As `const.fit`, but the result has null scores, and does not name its offset."""
    keys, read = [*map(source.fitted, recipe.keys)], source.read
    given, seed = recipe.prior, int(scheme.seed) % 2**64
    fold_columns = scheme.data_columns(Mode.FIT_ONLY, chooses_prior=recipe.chooses_prior)
    columns = source.parts([*keys, *fold_columns])

    def choose(frame: pl.LazyFrame) -> pl.DataFrame:
        sample = frame.collect()
        # Counted folds follow the order of the rows, which a shuffle leaves to chance.
        sample = sample[np.random.default_rng(seed).permutation(sample.hash_rows().arg_sort())]
        split = Split.fit_only(read(sample, keys=[*keys, *fold_columns]))
        holdout = Holdout(split, replace(recipe, keys=[*keys]), scheme)
        return pl.DataFrame([[holdout.baseline(loss).prior]])

    if stand_ins.merges(loss, rows := source.no_rows(*keys)):
        parts, on = source.map(partial(stand_ins.of, loss, keys), keys, None), [*key_names(keys)]
        tables = [parts.shuffled(on).map(lambda x: stand_ins.merged(loss, x.collect())).collect()]
    else:
        levels = (keys[:depth] for depth in range(len(keys) + 1))
        tables = [source.map(partial(stand_ins.of, loss, x), x, whole=x).collect() for x in levels]
    if given is None:
        sample = _sampled(columns, keys, stand_ins.sizes_of(loss, tables[-1]), seed)
        given = sample.shuffled([]).map(choose).collect().item()
    return Baseline(rows.y, loss, given, tuple(keys), None, stand_ins.blended(loss, tables, given))


def scored(source: Source, base: Baseline) -> Baseline:
    """The baseline with the score of each group's constant."""
    loss, by, (*above, last) = base.loss, base.by, base._levels

    def scores(rows: Rows) -> pl.DataFrame:
        held = base._held_out(loss, rows)
        table = level_tables.scores_by(loss, rows, held.groups, held.constants.values)
        return pl.DataFrame([*held.groups.columns(), *table])

    if last["rows"].sum():
        pools = skill.is_mean(loss) or loss.definition.power == np.inf
        found = source.map(scores, by, None if pools else by).summed(loss, [*key_names(by)])
        last = last.with_columns(score=pl.when(pl.col("rows") > 0).then(found["score"]))
    return replace(base, _levels=(*above, last))


def _sampled(parts: Parts, by: Sequence[FittedKey], sizes: pl.DataFrame, seed: int) -> Parts:
    """About SAMPLE_ROWS rows, each as likely as any other, given the `sizes` of the groups.

    From the broadest level down, a small group is taken whole or not at all, so that it keeps its
    weight and its children. A large one is taken more often, and thinned to make up for that.
    """
    on, rng, rows = [*key_names(by)], np.random.default_rng(seed), sizes["rows"].to_numpy()
    rate = np.full(len(rows), SAMPLE_ROWS / max(rows.sum(), SAMPLE_ROWS))
    for depth in range(len(on)):
        group = sizes.select(pl.struct(on[: depth + 1]).rle_id()).to_series().to_numpy()
        chance = np.clip(rate * np.bincount(group, rows)[group] / WHOLE_ROWS, rate, 1)
        rate = np.divide(rate, chance, out=rate * 0, where=rng.random(len(rows))[group] < chance)
    rates, frames = sizes.select(*on, rate=rate).filter(rate > 0), parts.frames

    def thinned(batches: Batches) -> Frames:
        draws = np.random.default_rng([seed, TaskContext.get().partitionId()])  # type: ignore[union-attr]
        for frame in frames(batches):
            own = key_columns(by, frame)
            own = own.join(rates, on, "left", nulls_equal=True, maintain_order="left")
            yield frame.filter(draws.random(len(frame)) < own["rate"].to_numpy())

    return replace(parts, frames=thinned)
