"""A report as a chart with its segments, which are times, along the horizontal axis."""

from typing import Any

import altair as alt
import polars as pl

from polars_const.plot import intervals, models
from polars_const.plot.intervals import HAS_GAP
from polars_const.plot.marks import text

MAX_POINTS = 4000  # of all the lines together; Altair refuses over 5,000 rows
MAX_DOTS = 100  # with more times than this, the dots would hide the line
WIDTH = 600  # pixels
HEIGHT = 260


def is_date(key: pl.Series) -> bool:
    """Whether a column holds dates, with or without a time of day."""
    return isinstance(key.dtype, pl.Date | pl.Datetime)


def chart(rows: pl.DataFrame, time: pl.Series) -> alt.LayerChart:
    """For each model, a line through its segments' skills, a band, and its pooled skill."""
    heading = models.heading(rows)
    floor = models.floor(rows)
    is_pooled = pl.col("pooled")
    # The pooled skills are drawn without their intervals, which must not stretch the axis.
    own_ends = pl.when(~is_pooled).then(pl.col("lower", "upper"))
    rows = rows.with_columns(own_ends, time=_positions(time))

    subtitle = ["Above zero, the model wins. A dashed line is the skill of all rows."]
    has_bands = rows["lower"].is_not_null().any()
    if has_bands:
        subtitle.append("Bands are 95% intervals.")
    segments = rows.filter(~is_pooled)
    if segments["time"].has_nulls():
        subtitle.append("The rows with no time are not drawn.")
    times = segments["time"].drop_nulls().unique().sort()
    most_times = MAX_POINTS // rows["model"].n_unique()
    shown = times.tail(max(most_times, 1))
    if len(shown) < len(times):
        subtitle.append(f"The latest {len(shown):,} of {len(times):,} times.")
    is_shown = pl.col("time").is_in(shown.implode())
    rows = rows.filter(is_pooled | is_shown)
    for cause in models.why_no_interval(rows):
        lacking = "A skill has no band" if has_bands else "No intervals are drawn"
        subtitle.append(f"{lacking}: {cause}.")
    if (rows["skill"] < floor).any():
        subtitle.append("A triangle marks a skill below the axis.")

    has_dots = len(shown) <= MAX_DOTS
    layers = _layers(rows, _across(time), floor=floor, has_dots=has_dots)
    data = rows.drop("loss", "baseline", "weight", "no_interval", "excess")
    title = alt.Title(heading, subtitle=subtitle)
    return alt.LayerChart(layer=layers, data=data, title=title, width=WIDTH, height=HEIGHT)


def _positions(time: pl.Series) -> pl.Series:
    """Times as numbers. A date is milliseconds on its own clock, whatever the reader's zone."""
    time = time.alias("time")
    if isinstance(time.dtype, pl.Datetime):
        time = time.dt.replace_time_zone(None)
    if is_date(time):
        time = time.dt.epoch("ms")
    return time.cast(pl.Float64).fill_nan(None)


def _across(time: pl.Series) -> alt.X:
    title = text(time.name)
    if is_date(time):
        return alt.X("time:T").scale(type="utc").axis(title=title)
    scale = alt.Scale(zero=False, nice=False)
    return alt.X("time:Q", scale=scale).axis(title=title, format="~f")


def _layers(rows: pl.DataFrame, across: alt.X, *, floor: float, has_dots: bool) -> list[Any]:
    scale = intervals.skill_scale(rows, floor)
    up = alt.Y("skill:Q", scale=scale, axis=intervals.skill_axis())
    at_zero = alt.datum(0)
    colour = models.colour(rows)
    tooltip = intervals.tooltip("model:N", "rows:Q")
    base = alt.Chart().encode(colour, tooltip=tooltip)
    segments = base.encode(across).transform_filter("!datum.pooled")
    pooled = base.transform_filter("datum.pooled")

    lines = segments.mark_line(point=has_dots).encode(up)
    bands = segments.mark_area(opacity=0.2).encode(y="lower:Q", y2="upper:Q")
    too_low = segments.transform_filter(alt.datum.skill < floor).encode(up)
    triangles = too_low.mark_point(shape="triangle-down", filled=True, size=90, opacity=1)
    gaps = segments.transform_filter(HAS_GAP).encode(y=at_zero, text="gap:N")
    words = gaps.mark_text(angle=270, align="left", dx=4)
    dashes = pooled.mark_rule(strokeDash=[4, 4]).encode(up)
    zero = alt.Chart().mark_rule().encode(y=at_zero)
    return [lines, bands, triangles, words, dashes, zero]
