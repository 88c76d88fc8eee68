"""`report` for a Spark DataFrame: a Baseline goes to the executors, and their sums add up."""

from collections.abc import Callable
from dataclasses import replace

import polars as pl

from polars_const.baselines.baseline import Baseline
from polars_const.baselines.held_out import HeldOut
from polars_const.baselines.learner import Recipe
from polars_const.catalogue import Loss
from polars_const.groups.keys import key_names
from polars_const.judging.comparison import Comparison, report_rows
from polars_const.judging.predictions import Predictions
from polars_const.judging.skill import is_mean
from polars_const.spark import fitting, stand_ins
from polars_const.tables.frames import Data, refusal_of_spark
from polars_const.tables.rows import Rows


def table(
    source: fitting.Source,
    loss: Loss,
    base: Baseline,
    compare: Callable[[HeldOut], Comparison],
    predictions: Predictions,
) -> pl.DataFrame:
    """The report under one loss: a pass for the `totals` and, given those, one for the `moves`.

    Args:
        compare: Gives the comparison for the rows of any part.
        predictions: Those that the source reads.
    """
    if predictions.has_arrays:
        raise ValueError("a Spark DataFrame has no order of rows, so pred must name its columns")
    if not is_mean(loss):
        raise refusal_of_spark(f"a report under {loss}, whose score is no mean of rows,")
    by, read, no_rows = base.by, source.read, source.no_rows(*base.by)
    blank = compare(base._held_out(loss, no_rows))
    on, scheme = ["table", *key_names(blank.segments.columns())], blank.scope.scheme

    def read_scored(part: Data, **_: object) -> Rows:
        rows = read(part, keys=by)
        return replace(rows, used=compare(base._held_out(loss, rows)).scope.scored)

    def numbered(totals: pl.DataFrame) -> pl.DataFrame:
        """With a number for each pooled row, and the next for the segments that follow it."""
        return totals.with_columns(table=2 * pl.col("pooled").cum_sum() - pl.col("pooled"))

    def totals_of(rows: Rows) -> pl.DataFrame:
        scope = (comparison := compare(base._held_out(loss, rows))).scope
        refusal = "" if len(scope.outcomes) else None
        try:  # each check is that some row matches, so it fails only if it does in every part
            predictions.check_named()
            scope.held.require_known_keys(scope.scored)
        except ValueError as error:
            refusal = str(error)
        if unblended and len(scope.outcomes):
            oracle = unblended._held_out(loss, rows).to_score(scope.scored, scope.outcomes)
        else:
            oracle = comparison.in_sample(scope.held.groups)
        return numbered(comparison.totals(oracle)).with_columns(refusal=pl.lit(refusal, pl.String))

    def moves_of(rows: Rows) -> pl.DataFrame:
        comparison = compare(base._held_out(loss, rows))
        own = numbered(comparison.totals(comparison.constants))
        whole = own.select(on).join(totals, on, "left", nulls_equal=True, maintain_order="left")
        return own.select(*on, "weight").hstack(comparison.moves(whole))

    unblended = None  # the oracle's constants; unless they merge, each part fits its whole groups
    if stand_ins.merges(loss, no_rows):
        scored = fitting.Source(source.spark_df, [*source.columns, *map(str, by)], read_scored)
        unblended = fitting.fit(scored, loss, Recipe.of(by, 0), scheme)
    totals = source.map(totals_of, by, whole=None if unblended else by).summed(loss, on)
    if refusal := totals["refusal"][0]:
        raise ValueError(refusal)
    moves = source.map(moves_of, by, whole=scheme.clusters or None).summed(loss, on)
    prior = blank.scope.held.median_prior(blank.scope.fold_sizes)
    return report_rows(loss, totals.hstack(moves.drop(*on, "weight")), prior, blank.setting)
