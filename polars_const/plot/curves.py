"""The score of each constant."""

import math
from typing import Any

import altair as alt
import polars as pl

from polars_const import catalogue, verbs
from polars_const.catalogue import Loss
from polars_const.plot.marks import WIDTH, finite, text
from polars_const.queries.best_by import best_by
from polars_const.tables.frames import Data, pick

CURVE_POINTS = 81


def loss_curve(
    data: Data, y: str, loss: str | Loss, *, weight: str | None = None, **params: Any
) -> alt.LayerChart:
    """The score of each constant across the bulk of a numeric `y`, with the minimum marked.

    >>> loss_curve(pl.DataFrame({"y": [1, 2, 9]}), "y", "mae").title.subtitle
    'The best constant is 2, with a score of 2.66667'
    """
    loss = catalogue.loss(loss, **params)
    rows = pick(data, {"y": y} if weight is None else {"y": y, "w": weight}).collect()
    w = None if weight is None else "w"
    if loss.definition.on_labels or rows["y"].dtype.is_temporal():
        raise loss.error("a loss curve needs a numeric loss and target", rows["y"].dtype)
    best, least = best_by(rows, "y", loss, weight=w).select("best", "score").row(0)
    if best is None or not math.isfinite(best):
        raise loss.error("a loss curve needs a finite best constant", best)

    # A few outliers would squeeze the minimum into a corner, so the axis leaves out the tails.
    used = rows.filter(pl.col("w") > 0 if w else True)["y"].cast(pl.Float64)
    low, _, high = pl.Series([best, *used.quantile([0.05, 0.95])]).sort()
    margin = (high - low or abs(best) or 10) / 10
    grid = pl.linear_space(low - margin, high + margin, CURVE_POINTS, eager=True)
    constants = [c for c in sorted({best, *grid}) if not loss.definition.c_domain.excludes(c)]
    scores = [rows.select(verbs.score("y", loss, c, weight=w)).item() for c in constants]
    curve = pl.DataFrame({"constant": constants, "score": scores}).with_columns(finite("score"))

    across = alt.X("constant:Q").scale(zero=False, nice=False)
    across = across.axis(title=text(f"Constant prediction of {y}"))
    base = alt.Chart().encode(across, alt.Y("score:Q").scale(zero=False).title(str(loss)))
    minimum = base.properties(data=pl.DataFrame({"constant": [best], "score": [least]}))
    layers = [base.mark_line(), minimum.mark_circle(size=90, opacity=1, color="#e45756")]
    subtitle = f"The best constant is {best:.6g}, with a score of {least:.6g}"
    title = alt.Title("Loss curve", subtitle=subtitle)
    return alt.LayerChart(layer=layers, data=curve.drop_nulls(), title=title, width=WIDTH)
