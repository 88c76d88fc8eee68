"""The skills of a report: a row for each segment, or a line over time."""

from typing import Any

import altair as alt
import polars as pl

from polars_const.judging.report_rows import segments_follow_time
from polars_const.plot import intervals
from polars_const.plot.intervals import LOWEST_SKILL, MAX_ROWS
from polars_const.plot.marks import WIDTH, label, text

POOLED = "(all rows)"
MAX_POINTS = 4000  # of all the lines over time together; Altair refuses over 5,000 rows
MAX_DOTS = 100  # with more times than this, the dots would hide the line
TIME_WIDTH = 600
TIME_HEIGHT = 260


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
    others = ["pooled", "model", "loss", "baseline", "rows", "weight", "no_interval", "excess"]
    rows = intervals.skill_columns(report, others)
    rows = rows.with_columns(model=label(_model_names(rows)))
    segment_keys = report.get_columns()[: report.columns.index("pooled")]
    if over_time is None:
        over_time = len(segment_keys) == 1 and _is_time(segment_keys[0], report)
    if not over_time:
        return _by_segment(rows, segment_keys)
    if len(segment_keys) != 1 or not _can_be_time(segment_keys[0]):
        raise ValueError("over_time needs segments that are one column of numbers or times")
    return _over_time(rows, segment_keys[0])


def _model_names(rows: pl.DataFrame) -> pl.Expr:
    """Each model's name, with its loss and its baseline where the report has several."""
    name = pl.col("model")
    if rows["loss"].n_unique() > 1:
        name = pl.format("{} ({})", name, "loss")
    if rows["baseline"].n_unique() > 1:
        name = pl.format("{} against {}", name, "baseline")
    return name


def _heading(rows: pl.DataFrame) -> str:
    losses = ", ".join(_distinct(rows["loss"]))
    baselines = " or ".join(_distinct(rows["baseline"]))
    return text(f"Skill under {losses}, against {baselines}")


def _distinct(column: pl.Series) -> list[str]:
    return column.drop_nulls().unique(maintain_order=True).to_list()


def _why_no_interval(rows: pl.DataFrame) -> list[str]:
    return _distinct(rows.drop_nulls("skill")["no_interval"])


def _colour(rows: pl.DataFrame) -> alt.Color:
    colour = alt.Color("model:N").scale(domain=_distinct(rows["model"]))
    return colour.legend(title=None, orient="bottom", labelLimit=0)


def _floor(rows: pl.DataFrame) -> float:
    """Where the axis of skill stops: well below the worst pooled skill."""
    least_pooled: float = rows.filter("pooled").select(pl.min("skill").fill_null(0)).item()
    return min(LOWEST_SKILL, 2 * least_pooled)


def _by_segment(rows: pl.DataFrame, keys: list[pl.Series]) -> alt.LayerChart:
    """A row of the chart for all rows together, and one for each segment."""
    heading = _heading(rows)
    # Where a score is no mean of rows, it has no excess, but this is in proportion to one.
    cost = pl.coalesce("excess", -pl.col("skill") * pl.col("weight")).fill_nan(None)
    rows = rows.with_columns(segment=label(pl.lit(_segment_names(rows, keys))), excess=cost)

    subtitle = ["Right of zero, the model wins. Lines are 95% intervals."]
    count = rows.filter(pooled=False)["segment"].n_unique()
    if count > MAX_ROWS:
        subtitle.append(f"The {MAX_ROWS} of {count:,} segments that lose or gain the most in all.")
        rows = rows.filter(pl.col("pooled") | pl.col("segment").is_in(_extremes(rows)))
    subtitle += [f"A skill has no line: {cause}." for cause in _why_no_interval(rows)]

    order = _order(rows, keys)
    models = _distinct(rows["model"])
    bands: dict[str, Any] = {"grid": True, "tickBand": "extent"} if len(models) > 1 else {}
    key_names = text(", ".join(key.name for key in keys))
    down = alt.Y("segment:N").scale(domain=order, paddingInner=0.35)
    down = down.axis(title=key_names or None, labelLimit=300, **bands)
    within_row = alt.YOffset("model:N").scale(domain=models)
    tooltip = ["segment:N", "model:N", "rows:Q", intervals.skill_tooltip()]
    base = alt.Chart().encode(down, within_row, _colour(rows), tooltip=tooltip)
    row_height = 10 + 8 * len(models)
    return alt.LayerChart(
        layer=intervals.horizontal_layers(base, rows, _floor(rows)),
        data=rows.drop("loss", "baseline", "weight", "no_interval"),
        title=alt.Title(heading, subtitle=subtitle),
        width=WIDTH,
        height=len(order) * row_height,
    )


def _segment_names(rows: pl.DataFrame, keys: list[pl.Series]) -> pl.Series:
    """Each row's label. That of the pooled rows differs from every segment's."""
    names: list[str | None] = []
    for is_pooled, *values in zip(rows["pooled"], *keys, strict=True):
        spelt = ["(null)" if value is None else str(value) for value in values]
        names.append(None if is_pooled else ", ".join(spelt))
    pooled_name = POOLED
    while pooled_name in names:
        pooled_name = f"({pooled_name})"
    return pl.Series(names, dtype=pl.String).fill_null(pooled_name)


def _extremes(rows: pl.DataFrame) -> list[str]:
    """Each model's costliest losses and largest gains, in turn, so that neither hides the other."""
    excess = pl.col("excess")
    place = excess.abs().rank("ordinal", descending=True).over("model", excess > 0)
    ranked = rows.filter(pooled=False).sort(place, excess <= 0, nulls_last=True)
    return _distinct(ranked["segment"])[:MAX_ROWS]


def _order(rows: pl.DataFrame, keys: list[pl.Series]) -> list[str]:
    """The labels from the top down. Names go by the first model's cost; others keep their order."""
    if all(isinstance(key.dtype, pl.String | pl.Categorical) for key in keys):
        is_first_model = pl.col("model") == rows["model"].first()
        ranks = is_first_model, "pooled", "excess"
        rows = rows.sort(ranks, descending=True, nulls_last=True, maintain_order=True)
    return _distinct(rows["segment"])


def _is_date(key: pl.Series) -> bool:
    return isinstance(key.dtype, pl.Date | pl.Datetime)


def _can_be_time(key: pl.Series) -> bool:
    return _is_date(key) or key.dtype.is_numeric()


def _is_time(key: pl.Series, report: pl.DataFrame) -> bool:
    """Whether segments are dates, or numbers that cut a forward report's periods into stretches."""
    if not _can_be_time(key) or key.null_count() == len(key):
        return False
    return _is_date(key) or segments_follow_time(report)


def _over_time(rows: pl.DataFrame, time: pl.Series) -> alt.LayerChart:
    """For each model, a line through its segments' skills, a band, and its pooled skill."""
    heading = _heading(rows)
    floor = _floor(rows)
    subtitle = [
        "Above zero, the model wins. Bands are 95% intervals, and a dashed line is all rows."
    ]
    rows = rows.with_columns(time=_positions(time))
    if (rows["time"].is_null() & ~rows["pooled"]).any():
        subtitle.append("The rows with no time are not drawn.")
    times = rows["time"].drop_nulls().unique().sort()
    shown = times.tail(max(MAX_POINTS // rows["model"].n_unique(), 1))
    if len(shown) < len(times):
        subtitle.append(f"The latest {len(shown):,} of {len(times):,} times.")
    rows = rows.filter(pl.col("pooled") | pl.col("time").is_in(shown.implode()))
    subtitle += [f"A skill has no band: {cause}." for cause in _why_no_interval(rows)]
    if (rows["skill"] < floor).any():
        subtitle.append("A triangle marks a skill below the axis.")

    across = alt.X("time:Q").scale(zero=False, nice=False).axis(title=text(time.name), format="~f")
    if _is_date(time):
        across = alt.X("time:T").scale(type="utc").axis(title=text(time.name))
    # The pooled skills are drawn without their intervals, which must not stretch the axis.
    rows = rows.with_columns(pl.when(~pl.col("pooled")).then(pl.col("lower", "upper")))
    up = alt.Y("skill:Q", scale=intervals.skill_scale(rows, floor))
    up = up.title("Skill").axis(format="~%")
    tooltip = ["model:N", "rows:Q", intervals.skill_tooltip()]
    base = alt.Chart().encode(_colour(rows), tooltip=tooltip)
    segments = base.encode(across).transform_filter("!datum.pooled")

    bands = segments.mark_area(opacity=0.2).encode(y="lower:Q", y2="upper:Q")
    lines = segments.mark_line(point=len(shown) <= MAX_DOTS).encode(up)
    triangles = segments.mark_point(shape="triangle-down", filled=True, size=90, opacity=1)
    words = segments.mark_text(angle=270, align="left", dx=4).encode(y=alt.datum(0), text="gap:N")
    pooled = base.mark_rule(strokeDash=[4, 4]).encode(up)
    layers = [
        lines,
        bands,
        triangles.encode(up).transform_filter(alt.datum.skill < floor),
        words.transform_filter("isValid(datum.gap)"),
        pooled.transform_filter("datum.pooled"),
        alt.Chart().mark_rule().encode(y=alt.datum(0)),
    ]
    return alt.LayerChart(
        layer=layers,
        data=rows.drop("loss", "baseline", "weight", "no_interval", "excess"),
        title=alt.Title(heading, subtitle=subtitle),
        width=TIME_WIDTH,
        height=TIME_HEIGHT,
    )


def _positions(time: pl.Series) -> pl.Series:
    """Times as numbers. A date is milliseconds on its own clock, whatever the reader's zone."""
    if _is_date(time):
        time = time.alias("time")
        if isinstance(time.dtype, pl.Datetime):
            time = time.dt.replace_time_zone(None)
        time = time.dt.epoch("ms")
    return time.cast(pl.Float64).fill_nan(None)
