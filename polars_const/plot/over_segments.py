"""A report as a chart with a row for all rows together, and one for each segment."""

import altair as alt
import polars as pl

from polars_const.plot import intervals, models
from polars_const.plot.intervals import MAX_ROWS
from polars_const.plot.marks import LABEL_WIDTH, WIDTH, label, text
from polars_const.plot.models import distinct

POOLED = "(all rows)"
ROW_PADDING = 10  # pixels
MODEL_HEIGHT = 8  # pixels for each model's dot and line within a row


def chart(rows: pl.DataFrame, keys: list[pl.Series]) -> alt.LayerChart:
    """The chart of a report's rows, whose segments have these keys."""
    heading = models.heading(rows)
    # Where a score is no mean of rows, it has no excess, but this is in proportion to one.
    like_excess = -pl.col("skill") * pl.col("weight")
    cost = pl.coalesce("excess", like_excess).fill_nan(None)
    names = pl.lit(_segment_names(rows, keys))
    rows = rows.with_columns(segment=label(names), excess=cost)

    subtitle = ["Right of zero, the model wins. Lines are 95% intervals."]
    count = rows.filter(pooled=False)["segment"].n_unique()
    if count > MAX_ROWS:
        subtitle.append(f"The {MAX_ROWS} of {count:,} segments that lose or gain the most in all.")
        is_extreme = pl.col("segment").is_in(_extremes(rows))
        rows = rows.filter(pl.col("pooled") | is_extreme)
    for cause in models.why_no_interval(rows):
        subtitle.append(f"A skill has no line: {cause}.")

    order = _order(rows, keys)
    model_names = distinct(rows["model"])
    axis = _axis(keys, has_several_models=len(model_names) > 1)
    down = alt.Y("segment:N", axis=axis).scale(domain=order, paddingInner=0.35)
    within_row = alt.YOffset("model:N").scale(domain=model_names)
    colour = models.colour(rows)
    tooltip = intervals.tooltip("segment:N", "model:N", "rows:Q")
    base = alt.Chart().encode(down, within_row, colour, tooltip=tooltip)

    layers = intervals.horizontal_layers(base, rows, models.floor(rows))
    data = rows.drop("loss", "baseline", "weight", "no_interval")
    title = alt.Title(heading, subtitle=subtitle)
    row_height = ROW_PADDING + MODEL_HEIGHT * len(model_names)
    height = len(order) * row_height
    return alt.LayerChart(layer=layers, data=data, title=title, width=WIDTH, height=height)


def _axis(keys: list[pl.Series], *, has_several_models: bool) -> alt.Axis:
    """The axis of the segments. With several models to a segment, lines part the segments."""
    key_names = ", ".join(key.name for key in keys)
    title = text(key_names) or None
    if has_several_models:
        return alt.Axis(title=title, labelLimit=LABEL_WIDTH, grid=True, tickBand="extent")
    return alt.Axis(title=title, labelLimit=LABEL_WIDTH)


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
    is_gain = excess <= 0
    by_size = excess.abs().rank("ordinal", descending=True)
    place = by_size.over("model", is_gain)
    segments = rows.filter(pooled=False)
    ranked = segments.sort(place, is_gain, nulls_last=True)
    return distinct(ranked["segment"])[:MAX_ROWS]


def _order(rows: pl.DataFrame, keys: list[pl.Series]) -> list[str]:
    """The labels from the top down. Names go by the first model's cost; others keep their order."""
    if all(isinstance(key.dtype, pl.String | pl.Categorical) for key in keys):
        is_first_model = pl.col("model") == rows["model"].first()
        ranks = is_first_model, "pooled", "excess"
        rows = rows.sort(ranks, descending=True, nulls_last=True, maintain_order=True)
    return distinct(rows["segment"])
