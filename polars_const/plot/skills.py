"""The chart of a report: a row for each segment, or a line over time."""

import altair as alt
import polars as pl

from polars_const.judging.report_rows import segments_follow_time
from polars_const.plot import intervals, over_segments, over_times
from polars_const.plot.marks import label

COLUMNS = "pooled", "model", "loss", "baseline", "rows", "weight", "no_interval", "excess"


def skill(report: pl.DataFrame, *, over_time: bool | None = None) -> alt.LayerChart:
    """Each model's skill, pooled and by segment, with its 95% interval and a line at zero.

    Args:
        report: The frame that `const.report` gives.
        over_time: Whether to draw the segments along the horizontal axis, as a line. By default
            that is done for dates and times, and for numbers that are the time of `const.forward`.

    >>> import polars_const as const
    >>> data = pl.DataFrame({"y": [1, 2, 4, 8, 9], "model": [2, 2, 3, 7, 9]})
    >>> skill(const.report(data, "y", "mae", pred="model")).title.text
    'Skill under mae, against the global constant'
    """
    rows = intervals.skill_columns(report, COLUMNS)
    rows = rows.with_columns(model=label(_model_names(rows)))
    key_count = report.columns.index("pooled")
    segment_keys = report.get_columns()[:key_count]
    if over_time is None:
        over_time = key_count == 1 and _is_time(segment_keys[0], report)
    if not over_time:
        return over_segments.chart(rows, segment_keys)
    if key_count != 1 or not _can_be_time(segment_keys[0]):
        raise ValueError("over_time needs segments that are one column of numbers or times")
    return over_times.chart(rows, segment_keys[0])


def _model_names(rows: pl.DataFrame) -> pl.Expr:
    """Each model's name, with its loss and its baseline where the report has several."""
    name = pl.col("model")
    if rows["loss"].n_unique() > 1:
        name = pl.format("{} ({})", name, "loss")
    if rows["baseline"].n_unique() > 1:
        name = pl.format("{} against {}", name, "baseline")
    return name


def _can_be_time(key: pl.Series) -> bool:
    return over_times.is_date(key) or key.dtype.is_numeric()


def _is_time(key: pl.Series, report: pl.DataFrame) -> bool:
    """Whether segments are dates, or numbers that cut a forward report's periods into stretches."""
    if not _can_be_time(key) or key.null_count() == len(key):
        return False
    return over_times.is_date(key) or segments_follow_time(report)
