"""After a pass: the calls that would be a harder test, where this one may have been too easy."""

from collections.abc import Iterator, Sequence

from polars_const.judging.setting import GLOBAL
from polars_const.judging.verdict.gate import Gate
from polars_const.judging.verdict.rows import Pooled
from polars_const.judging.verdict.segments import Segments
from polars_const.judging.verdict.words import counted, segment_name


def advice_on(matches: Sequence[tuple[Pooled, Segments]], gate: Gate) -> Iterator[str]:
    """A sentence for each thing that the gate let through, or that the report took for granted."""
    for row, segments in matches:
        yield from _segments_let_through(row, segments, gate)
    for row, segments in matches:
        yield from _harder_tests(row, segments, gate)


def _segments_let_through(row: Pooled, segments: Segments, gate: Gate) -> Iterator[str]:
    if len(segments.losers) and gate.max_losers is None:
        yield "Segments that lose do not fail a model. To gate on them too, give max_losers=0."
    if len(segments.doubtful):
        worst = segments.doubtful.row(0, named=True)
        how_many = counted(len(segments.doubtful), "segment")
        yield (
            f"{row.model!r} is below its baseline in {how_many}, though not clearly in any one. "
            f"Look at the worst: {segment_name(worst)}, with a skill of {worst['skill']:+.1%}."
        )


def _harder_tests(row: Pooled, segments: Segments, gate: Gate) -> Iterator[str]:
    if row.constants == GLOBAL:
        yield (
            "One constant served all the rows. If they fall into groups, such as series or "
            "shops, give those keys as by: a constant per group is harder to beat."
        )
    if row.ignores_exposure:
        yield (
            "The constants took every row to have the same exposure. If rows differ, as "
            "policies of different lengths do, give the log of the exposure as offset."
        )
    if row.periods is None:
        yield (
            "Time played no part. If the model forecasts, give folds=const.forward(time): "
            "a recent constant is harder to beat."
        )
    else:
        yield from _going_forward(row, segments)
    if row.periods is None and row.clusters == row.rows and gate.confidence is not None:
        yield (
            "The interval takes the rows to be independent. If they share errors, as the rows "
            "of one day or one customer do, give that column as cluster."
        )


def _going_forward(row: Pooled, segments: Segments) -> Iterator[str]:
    if not row.has_several_keys:
        yield (
            "If the target has seasons, add the season, such as the month or the weekday, to by: "
            "last season's value is harder to beat."
        )
    if not segments.count:
        yield "To see whether the model still wins lately, give the time as segments."
