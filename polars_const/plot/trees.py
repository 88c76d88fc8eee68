"""The leaves that are really off, and what they cost."""

import textwrap
from typing import Any

import altair as alt
import polars as pl

from polars_const.plot.marks import WIDTH, finite, label
from polars_const.tables.frames import pick

MAX_LEAVES = 30
LINE_LENGTH = 70  # characters
MAX_CONDITION_LENGTH = 3 * LINE_LENGTH
CUT_CONDITION_LENGTH = MAX_CONDITION_LENGTH - 20  # leaves room for wrapping, so it fits three lines
LINE_HEIGHT = 13  # pixels
BAND_PADDING = 8
COST_TICKS = 3  # more labels of large costs would touch

NEEDED = "tree", "leaf", "rule", "rows", "weight", "stored", "best", "regret"
ENDS = "best_lower", "best_upper"

OFF = "off by more than noise"
WITHIN_NOISE = "within noise"
UNJUDGED = "no interval"
COLOURS = {OFF: "#c0392b", WITHIN_NOISE: "#888888", UNJUDGED: "#cccccc"}


def leaves(table: pl.DataFrame) -> alt.HConcatChart:
    """Each leaf's stored value beside its best one, with the interval of the best.

    Leaves whose stored value is outside that interval come first, and then the costliest.

    >>> import polars_const as const
    >>> from sklearn.tree import DecisionTreeRegressor
    >>> X, y = [[0], [0], [0], [1]], [1, 2, 9, 20]
    >>> chart = leaves(const.leaves(DecisionTreeRegressor().fit(X, y), X, y, loss="mae"))
    """
    ranked = _ranked(table)
    has_values = "stored" in ranked.columns
    rows = _in_bands(ranked.head(MAX_LEAVES))
    if has_values:
        rows = _with_drawn_ends(rows)
    height = rows.select(pl.max("bottom")).item() or LINE_HEIGHT
    base = alt.Chart(width=WIDTH // 2, height=height).encode(
        _at("middle"), tooltip=["rule:N", "rows:Q", "regret:Q", "finding:N"]
    )
    grid = base.mark_rule(color="#ddd").encode(_at("bottom"))
    panels: list[Any] = [grid + _costs(base)]
    if has_values:
        panels.insert(0, grid + _values(base))
    panels[0] += _rules(base)
    title = alt.Title("Stored and best leaf values", subtitle=_subtitle(ranked), anchor="middle")
    own_legends = {"scale": {"color": "independent", "shape": "independent"}}
    return alt.HConcatChart(hconcat=panels, data=rows, title=title, resolve=own_legends)


def _ranked(table: pl.DataFrame) -> pl.DataFrame:
    """What the chart shows of every leaf, in its order. Values that are labels are left out."""
    optional = [name for name in (*ENDS, "output") if name in table.columns]
    rows = pick(table, {name: name for name in (*NEEDED, *optional)}).collect()
    absent_ends = {name: pl.lit(None, pl.Float64) for name in ENDS if name not in optional}
    rows = rows.with_columns(**absent_ends)
    output = pl.format(" ({})", "output") if "output" in optional else pl.lit("")
    values = []
    finding = pl.lit(UNJUDGED)
    if rows["stored"].dtype.is_float():
        values = [finite("stored"), finite("best"), *map(pl.col, ENDS)]
        within = pl.col("stored").is_between(*ENDS)
        finding = pl.when(within).then(pl.lit(WITHIN_NOISE)).when(~within).then(pl.lit(OFF))
    rows = rows.select(
        "rows",
        *values,
        finite("regret"),
        label(pl.col("rule")),
        leaf=label(pl.format("[{}:{}{}]", "tree", "leaf", output)),
        cost=(pl.col("weight") * pl.col("regret")).fill_nan(None),
        finding=finding.fill_null(UNJUDGED),
    )
    is_off = pl.col("finding") == OFF
    return rows.sort(is_off, "cost", descending=True, nulls_last=True, maintain_order=True)


def _subtitle(ranked: pl.DataFrame) -> list[str]:
    lines = ["Rule [tree:leaf], costliest first. An infinite or missing value has no mark."]
    judged = (ranked["finding"] != UNJUDGED).sum()
    if judged:
        off = (ranked["finding"] == OFF).sum()
        lines.append(
            f"{off:,} of {judged:,} leaves store a value outside the 95% interval of the best, "
            "and come first. By chance, 1 in 20 would."
        )
    if len(ranked) > MAX_LEAVES:
        order = "that come first" if judged else "with the most regret times weight"
        lines.append(f"The {MAX_LEAVES} of {len(ranked):,} leaves {order}.")
    return lines


def _in_bands(rows: pl.DataFrame) -> pl.DataFrame:
    """Each leaf with a band as tall as its rule. Positions are in pixels from the top."""
    names = [f"{_wrapped(rule)} {leaf}" for rule, leaf in rows.select("rule", "leaf").rows()]
    rows = rows.with_columns(finite("cost"), leaf=pl.Series(names, dtype=pl.String))
    lines = pl.col("leaf").str.count_matches("\n") + 1
    height = lines * LINE_HEIGHT + BAND_PADDING
    bottom = height.cum_sum()
    return rows.with_columns(top=bottom - height, middle=bottom - height / 2, bottom=bottom)


def _with_drawn_ends(rows: pl.DataFrame) -> pl.DataFrame:
    """The rows with each infinite end moved to the farthest finite value that the chart shows."""
    shown = [finite(name) for name in ("stored", "best", *ENDS)]
    least = pl.min_horizontal(shown).min()
    greatest = pl.max_horizontal(shown).max()
    rows = rows.with_columns(pl.col(ENDS).clip(least, greatest))
    return rows.with_columns(finite(name) for name in ENDS)


def _at(position: str) -> alt.Y:
    return alt.Y(f"{position}:Q").scale(None).axis(None)


def _rules(base: alt.Chart) -> Any:
    text = base.mark_text(
        align="right", baseline="top", dx=-8, dy=5, lineBreak="\n", lineHeight=LINE_HEIGHT
    )
    return text.encode(_at("top"), x=alt.value(0), text="leaf:N")


def _values(base: alt.Chart) -> Any:
    """The stored and the best value as points, on a line that spans the interval."""
    interval = base.mark_rule(color="gray", strokeWidth=2)
    interval = interval.encode(alt.X("best_lower:Q").title("Leaf value"), x2="best_upper:Q")
    kind = alt.Color("key:N").legend(title=None, orient="bottom")
    points = base.transform_fold(["stored", "best"]).mark_point(size=60, opacity=1)
    return interval + points.encode(alt.X("value:Q").title("Leaf value"), kind, shape="key:N")


def _costs(base: alt.Chart) -> Any:
    """A bar for each leaf's regret times weight, in the colour of its finding."""
    scale = alt.Scale(domain=list(COLOURS), range=list(COLOURS.values()))
    finding = alt.Color("finding:N", scale=scale)
    finding = finding.legend(title=None, orient="bottom", direction="vertical")
    across = alt.X("cost:Q").title("Regret times weight").axis(tickCount=COST_TICKS)
    return base.mark_rule(strokeWidth=12).encode(across, finding, x2=alt.datum(0))


def _wrapped(rule: str) -> str:
    """A rule on several lines, broken between its conditions. Only a vast one is cut short."""
    first, *others = rule.split(" and ")
    lines: list[str] = []
    for condition in (first, *(f"and {other}" for other in others)):
        if lines and len(lines[-1]) + len(condition) < LINE_LENGTH:
            lines[-1] += f" {condition}"
        elif len(condition) > MAX_CONDITION_LENGTH:
            lines += textwrap.wrap(condition[:CUT_CONDITION_LENGTH] + "…", LINE_LENGTH)
        else:
            lines += textwrap.wrap(condition, LINE_LENGTH)
    return "\n".join(lines)
