"""The skill that each candidate key adds."""

import altair as alt
import polars as pl

from polars_const.plot import intervals
from polars_const.plot.intervals import LOWEST_SKILL, MAX_ROWS
from polars_const.plot.marks import LABEL_WIDTH, WIDTH, label, text


def keys(ranking: pl.DataFrame) -> alt.LayerChart:
    """The skill that each candidate of `rank_keys` adds, best first, with its 95% interval.

    >>> import polars_const as const
    >>> data = pl.select(shop=pl.int_range(60) % 2, sales=pl.int_range(60) % 4)
    >>> chart = keys(const.rank_keys(data, "sales", "mse", ["shop"]))
    """
    rows = intervals.skill_columns(ranking, ["key", "groups"])
    rows = rows.sort("skill", descending=True, nulls_last=True, maintain_order=True)
    rows = rows.with_columns(label(pl.col("key")))
    subtitle = ["Right of zero, the key helps. Lines are 95% intervals."]
    if len(rows) > MAX_ROWS:
        subtitle.append(f"The best {MAX_ROWS} of {len(rows):,} keys.")
        rows = rows.head(MAX_ROWS)
    heading = "Held-out skill that each key adds"
    if "loss" in ranking:
        heading += f", under {ranking['loss'].first()!s}"

    order = rows["key"].to_list()
    axis = alt.Axis(title=None, labelLimit=LABEL_WIDTH)
    down = alt.Y("key:N", axis=axis).scale(domain=order)
    tooltip = intervals.tooltip("key:N", "groups:Q")
    blue = alt.value("#4c78a8")
    base = alt.Chart().encode(down, color=blue, tooltip=tooltip)
    layers = intervals.horizontal_layers(base, rows, LOWEST_SKILL)
    title = alt.Title(text(heading), subtitle=subtitle)
    return alt.LayerChart(layer=layers, data=rows, title=title, width=WIDTH)
