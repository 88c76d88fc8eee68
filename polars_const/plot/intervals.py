"""Skills and their intervals, as the rows of a chart and as its marks."""

from collections.abc import Sequence
from typing import Any

import altair as alt
import polars as pl

from polars_const.plot.marks import finite
from polars_const.tables.frames import pick

MAX_ROWS = 60  # more rows than this cannot be read on one chart
LOWEST_SKILL = -1.0  # a skill has no lower limit, so an axis stops here unless it must go on


def skill_columns(table: pl.DataFrame, others: Sequence[str]) -> pl.DataFrame:
    """Some columns of a table, and the `skill`, `lower`, `upper` and `gap` that the marks need.

    `gap` is the word to show where a skill is no finite number.
    """
    names = ["skill", "skill_lower", "skill_upper", *others]
    rows = pick(table, {name: name for name in names}).collect()
    word = pl.col("skill").cast(pl.String).fill_null("null")
    return rows.select(
        *others,
        skill=finite("skill"),
        lower=finite("skill_lower"),
        upper=finite("skill_upper"),
        gap=pl.when(finite("skill").is_null()).then(word),
    )


def skill_scale(rows: pl.DataFrame, floor: float) -> alt.Scale:
    """An axis that holds zero, and all the skills and intervals down to `floor`."""
    ends = pl.concat([rows["lower"], rows["skill"], rows["upper"], pl.Series([0.0])])
    lowest, highest = ends.drop_nulls().sort()[[0, -1]]
    return alt.Scale(domain=[max(lowest, floor), min(highest, 1)], clamp=True, nice=True)


def skill_tooltip() -> alt.Tooltip:
    """The skill, as a percentage."""
    return alt.Tooltip("skill:Q", format=".2%")


def horizontal_layers(base: alt.Chart, rows: pl.DataFrame, floor: float) -> list[Any]:
    """A dot and a line for each row, and a line at zero. A skill below `floor` is written out."""
    lower = alt.X("lower:Q", scale=skill_scale(rows, floor)).title("Skill").axis(format="~%")
    is_beyond = alt.datum.skill < floor
    lines = base.mark_rule(strokeWidth=2).encode(lower, x2="upper:Q")
    dots = base.mark_circle(size=45, opacity=1).encode(x="skill:Q")
    words = base.mark_text(align="left", dx=6)
    gaps = words.encode(x=alt.datum(0), text="gap:N")
    figures = words.encode(alt.Text("skill:Q", format=",.0%"), x="skill:Q")
    zero = alt.Chart().mark_rule().encode(x=alt.datum(0))
    return [
        lines.transform_filter(~is_beyond),
        dots,
        gaps.transform_filter("isValid(datum.gap)"),
        figures.transform_filter(is_beyond),
        zero,
    ]
