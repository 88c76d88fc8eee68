"""The score of each constant."""

import math
from typing import Unpack

import altair as alt
import polars as pl

from polars_const import catalogue, verbs
from polars_const.catalogue import Loss, LossLike, Params
from polars_const.plot.marks import WIDTH, finite, text
from polars_const.queries.best_by import best_by
from polars_const.tables.frames import Data, pick

CURVE_POINTS = 81  # about one to every five pixels
TAIL = 0.05  # the share left off the axis at each end, as outliers would squeeze the minimum
MARGIN = 0.1  # of the axis, added at each end


def loss_curve(
    data: Data, y: str, loss: LossLike, *, weight: str | None = None, **params: Unpack[Params]
) -> alt.LayerChart:
    """The score of each constant across the bulk of a numeric `y`, with the minimum marked.

    >>> loss_curve(pl.DataFrame({"y": [1, 2, 9]}), "y", "mae").title.subtitle
    'The best constant is 2, with a score of 2.66667'
    """
    loss = catalogue.loss(loss, **params)
    columns = {"y": y} if weight is None else {"y": y, "weight": weight}
    rows = pick(data, columns).collect()
    own_weight = None if weight is None else "weight"
    if loss.definition.on_labels or rows["y"].dtype.is_temporal():
        raise loss.error("a loss curve needs a numeric loss and target", rows["y"].dtype)
    optimum = best_by(rows, "y", loss, weight=own_weight)
    best = optimum["best"].item()
    least_score = optimum["score"].item()
    if best is None or not math.isfinite(best):
        raise loss.error("a loss curve needs a finite best constant", best)

    counted = rows if weight is None else rows.filter(pl.col("weight") > 0)
    constants = _constants_to_try(loss, counted["y"].cast(pl.Float64), best)
    scores = [
        rows.select(verbs.score("y", loss, constant, weight=own_weight)).item()
        for constant in constants
    ]
    curve = pl.DataFrame({"constant": constants, "score": scores})
    curve = curve.with_columns(finite("score")).drop_nulls()

    return _chart(curve, loss, y=y, best=best, least_score=least_score)


def _chart(
    curve: pl.DataFrame, loss: Loss, *, y: str, best: float, least_score: float
) -> alt.LayerChart:
    """A line through the scores of the constants, and a dot at the best one."""
    across = alt.X("constant:Q").scale(zero=False, nice=False)
    across = across.axis(title=text(f"Constant prediction of {y}"))
    up = alt.Y("score:Q").scale(zero=False).title(str(loss))
    base = alt.Chart().encode(across, up)
    minimum = pl.DataFrame({"constant": [best], "score": [least_score]})
    dot = base.mark_circle(size=90, opacity=1, color="#e45756")
    layers = [base.mark_line(), dot.properties(data=minimum)]
    subtitle = f"The best constant is {best:.6g}, with a score of {least_score:.6g}"
    title = alt.Title("Loss curve", subtitle=subtitle)
    return alt.LayerChart(layer=layers, data=curve, title=title, width=WIDTH)


def _constants_to_try(loss: Loss, targets: pl.Series, best: float) -> list[float]:
    """The best constant, and even steps across it and the bulk of the targets."""
    low, _, high = pl.Series([best, *targets.quantile([TAIL, 1 - TAIL])]).sort()
    margin = MARGIN * (high - low)
    if margin == 0:  # the targets are nearly all the same
        margin = MARGIN * abs(best) if best else 1.0
    steps = pl.linear_space(low - margin, high + margin, CURVE_POINTS, eager=True)
    domain = loss.definition.c_domain
    return [constant for constant in sorted({best, *steps}) if not domain.excludes(constant)]
