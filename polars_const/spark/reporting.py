"""`report` for a Spark DataFrame: the Baselines go to the executors, and their sums add up."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import polars as pl

from polars_const.baselines.baseline import Baseline
from polars_const.baselines.learner import Recipe
from polars_const.groups.keys import key_names
from polars_const.judging import pooling
from polars_const.judging.comparison import Comparison
from polars_const.judging.contests import Contest
from polars_const.judging.predictions import Predictions
from polars_const.judging.report_rows import report_rows
from polars_const.judging.scored import is_mean
from polars_const.judging.setting import Setting
from polars_const.spark import fitting, stand_ins
from polars_const.tables.frames import Data, refusal_of_spark
from polars_const.tables.rows import Key, Rows


def table(
    source: fitting.Source,
    contest: Contest,
    *,
    bases: Sequence[Baseline],
    setting: Setting,
    predictions: Predictions,
) -> pl.DataFrame:
    """The rows of a report for one contest, from a job for each of a `Comparison`'s two passes.

    Args:
        bases: The constants under each of the contest's losses.
        predictions: Those that the source reads.
    """
    loss = contest.losses[0]
    if predictions.has_arrays:
        raise ValueError(
            "a Spark DataFrame has no order of rows, so pred must name its columns, "
            "and so must baseline"
        )
    if not is_mean(loss):
        raise refusal_of_spark(f"a report under {loss}, whose score is no mean of rows,")
    work = _Work(contest=contest, bases=bases, setting=setting, predictions=predictions)
    by = bases[0].by
    no_rows = source.no_rows(*by)

    # The oracle's constants are fitted beforehand if that takes no shuffle of the rows.
    if stand_ins.merges(loss, no_rows):
        work = replace(work, oracle=_oracle(source, work))
    first_pass = source.map(work.totals, by, whole=None if work.oracle else by)
    totals = first_pass.summed(loss, work.row_keys)
    if refusal := totals["refusal"][0]:
        raise ValueError(refusal)

    second_pass = source.map(
        partial(work.spread, totals), by, whole=setting.scheme.clusters or None
    )
    spread = second_pass.summed(loss, work.row_keys)

    blank = work.comparison(no_rows)
    heading = blank.heading()
    tables = []
    for number, block in enumerate(blank.blocks()):
        own_totals = totals.filter(block=number)
        rows = report_rows(
            heading,
            block,
            keys=[own_totals[name] for name in key_names(setting.segments)],
            totals=pooling.totals_from(own_totals),
            spread=pooling.spread_from(spread.filter(block=number), contest.losses),
        )
        tables.append(rows)
    return pl.concat(tables)


def _oracle(source: fitting.Source, work: "_Work") -> list[Baseline]:
    """Under each loss, the unblended constants of the scored rows themselves."""
    by = work.bases[0].by
    columns = [*source.columns, *map(str, by)]
    scored = replace(source, columns=columns, read=partial(work.read_scored, source.read))
    unblended = Recipe.of(by, 0)
    scheme = work.setting.scheme
    return [fitting.fit(scored, loss, unblended, scheme) for loss in work.contest.losses]


@dataclass(frozen=True, kw_only=True)
class _Work:
    """What an executor does with its part of the rows.

    Attributes:
        oracle: The oracle's constants. Without them, each part must hold whole groups to fit.
    """

    contest: Contest
    bases: Sequence[Baseline]
    setting: Setting
    predictions: Predictions
    oracle: Sequence[Baseline] | None = None

    @property
    def row_keys(self) -> list[str]:
        """The columns that tell the rows of a table of sums apart."""
        return ["block", *key_names(self.setting.segments)]

    def comparison(self, rows: Rows) -> Comparison:
        """The contest on one part."""
        losses = self.contest.losses
        by_level = [
            base.held_out(loss, rows) for base, loss in zip(self.bases, losses, strict=True)
        ]
        comparison = Comparison(self.contest, by_level, self.setting)
        if self.oracle is None or not len(comparison.scope.outcomes):
            return comparison
        oracle = [base.held_out(base.loss, rows) for base in self.oracle]
        return Comparison(self.contest, by_level, self.setting, oracle=oracle)

    def read_scored(self, read: Callable[..., Rows], part: Data, keys: Sequence[Key]) -> Rows:
        """A part, in which only the scored rows count. It has all of `by`, whichever `keys`."""
        rows = read(part, keys=self.bases[0].by)
        return replace(rows, used=self.comparison(rows).scope.scored)

    def totals(self, rows: Rows) -> pl.DataFrame:
        """The first pass's sums for every block, and the part's `refusal`."""
        comparison = self.comparison(rows)
        tables = []
        for number, block in enumerate(comparison.blocks()):
            sums = pooling.totals_as_frame(comparison.totals(block))
            keys = comparison.segment_keys(block)
            tables.append(sums.hstack(keys).with_columns(block=number))
        refusal = pl.lit(self._refusal(comparison), pl.String)
        return pl.concat(tables).with_columns(refusal=refusal)

    def _refusal(self, comparison: Comparison) -> str | None:
        """Why a part would be refused: "" if it would not, and None if it has no scored rows.

        Each check is that some row matches, so it must fail in every part. The least text says so.
        """
        scope = comparison.scope
        try:
            self.predictions.check_labels()
            scope.held.require_known_keys(scope.scored)
        except ValueError as error:
            return str(error)
        return "" if len(scope.outcomes) else None

    def spread(self, totals: pl.DataFrame, rows: Rows) -> pl.DataFrame:
        """The second pass's sums for every block, given the `totals` of all the parts."""
        comparison = replace(self, oracle=None).comparison(rows)
        tables = []
        for number, block in enumerate(comparison.blocks()):
            keys = comparison.segment_keys(block)
            own = pl.DataFrame(keys) if keys else pl.DataFrame(height=1)
            own = own.with_columns(block=number)
            whole = own.join(totals, self.row_keys, "left", nulls_equal=True, maintain_order="left")
            spread = comparison.spread(block, pooling.totals_from(whole))
            tables.append(own.hstack(pooling.spread_as_frame(spread)))
        return pl.concat(tables)
