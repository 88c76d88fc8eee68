"""The leaves that cost the most."""

import textwrap
from typing import Any

import altair as alt
import polars as pl

from polars_const.plot.marks import WIDTH, finite, label
from polars_const.tables.frames import pick

MAX_LEAVES = 30
LINE_LENGTH = 70
LINE_HEIGHT = 13
MAX_CONDITION_LENGTH = 3 * LINE_LENGTH


def leaves(table: pl.DataFrame) -> alt.HConcatChart:
    """Each leaf's stored value beside its best one, led by the greatest regret times weight.

    >>> import polars_const as const
    >>> from sklearn.tree import DecisionTreeRegressor
    >>> X, y = [[0], [0], [0], [1]], [1, 2, 9, 20]
    >>> chart = leaves(const.leaves(DecisionTreeRegressor().fit(X, y), X, y, loss="mae"))
    """
    needed = ("tree", "leaf", "rule", "rows", "weight", "stored", "best", "regret")
    rows = pick(table, {name: name for name in needed}).collect()
    output = pl.format(" ({})", table["output"]) if "output" in table else pl.lit("")
    values = [finite(n) for n in ("stored", "best") if rows[n].dtype.is_float()]
    leaf = label(pl.format("[{}:{}{}]", "tree", "leaf", output))
    cost = (pl.col("weight") * pl.col("regret")).fill_nan(None)
    shown = *values, finite("regret"), label(pl.col("rule"))
    rows = rows.select("rows", *shown, leaf=leaf, cost=cost)
    subtitle = ["Rule [tree:leaf], costliest first. An infinite or missing value has no mark."]
    if (count := len(rows)) > MAX_LEAVES:
        subtitle.append(f"The {MAX_LEAVES} of {count:,} leaves with the most regret times weight.")
    rows = rows.sort("cost", descending=True, nulls_last=True, maintain_order=True).head(MAX_LEAVES)

    # Each leaf has a band as tall as its rule, so positions are in pixels from the top.
    names = [f"{_wrapped(rule)} {leaf}" for rule, leaf in rows.select("rule", "leaf").rows()]
    lines = pl.col("leaf").str.count_matches("\n") + 1
    tall = lines * LINE_HEIGHT + 8
    rows = rows.with_columns(finite("cost"), leaf=pl.Series(names, dtype=pl.String)).with_columns(
        top=tall.cum_sum() - tall, middle=tall.cum_sum() - tall / 2, bottom=tall.cum_sum()
    )
    height = rows.select(pl.max("bottom")).item() or LINE_HEIGHT
    base = alt.Chart(width=WIDTH // 2, height=height).encode(
        alt.Y("middle:Q").scale(None).axis(None), tooltip=["rule:N", "rows:Q", "regret:Q"]
    )
    rules = base.mark_text(
        align="right", baseline="top", dx=-8, dy=5, lineBreak="\n", lineHeight=LINE_HEIGHT
    ).encode(alt.Y("top:Q").scale(None).axis(None), x=alt.value(0), text="leaf:N")
    grid = base.mark_rule(color="#ddd").encode(alt.Y("bottom:Q").scale(None).axis(None))
    across = alt.X("cost:Q").title("Regret times weight")
    costs = base.mark_rule(color="gray", strokeWidth=12).encode(across, x2=alt.datum(0))
    panels: list[Any] = [grid + costs]
    if values:
        kind = alt.Color("key:N").legend(title=None, orient="bottom")
        points = base.transform_fold(["stored", "best"]).mark_point(size=60, opacity=1)
        points = points.encode(alt.X("value:Q").title("Leaf value"), kind, shape="key:N")
        panels.insert(0, grid + points)
    panels[0] += rules
    title = alt.Title("Stored and best leaf values", subtitle=subtitle, anchor="middle")
    return alt.HConcatChart(hconcat=panels, data=rows, title=title)


def _wrapped(rule: str) -> str:
    """A rule on several lines, broken between its conditions. Only a vast one is cut short."""
    first, *others = rule.split(" and ")
    lines: list[str] = []
    for condition in (first, *(f"and {other}" for other in others)):
        if lines and len(lines[-1]) + len(condition) < LINE_LENGTH:
            lines[-1] += f" {condition}"
        elif len(condition) > MAX_CONDITION_LENGTH:
            lines += textwrap.wrap(condition[: MAX_CONDITION_LENGTH - 20] + "…", LINE_LENGTH)
        else:
            lines += textwrap.wrap(condition, LINE_LENGTH)
    return "\n".join(lines)
