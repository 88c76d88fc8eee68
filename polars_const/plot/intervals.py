"""Skills and their intervals, as the rows of a chart and as its marks."""

from collections.abc import Sequence
from typing import Any

import altair as alt
import numpy as np
import polars as pl

from polars_const.plot.marks import finite
from polars_const.tables.frames import pick

MAX_ROWS = 60  # more rows than this cannot be read on one chart
LOWEST_SKILL = -1.0  # a skill has no lower limit, so an axis stops here unless it must go on
HAS_GAP = "isValid(datum.gap)"  # in Vega's language, the rows whose skill is no finite number


def skill_columns(table: pl.DataFrame, others: Sequence[str]) -> pl.DataFrame:
    """Some columns of a table, and the `skill`, `lower`, `upper` and `gap` that the marks need.

    `gap` is the word to show where a skill is no finite number.
    """
    names = ["skill", "skill_lower", "skill_upper", *others]
    rows = pick(table, {name: name for name in names}).collect()
    word = pl.col("skill").cast(pl.String).fill_null("null")
    skill = finite("skill")
    gap = pl.when(skill.is_null()).then(word)
    lower = finite("skill_lower")
    upper = finite("skill_upper")
    return rows.select(*others, skill=skill, lower=lower, upper=upper, gap=gap)


def skill_scale(rows: pl.DataFrame, floor: float) -> alt.Scale:
    """An axis that holds zero, and all the skills and intervals down to `floor`."""
    figures = rows.select("lower", "skill", "upper").to_numpy()
    lowest = float(np.nanmin(figures, initial=0))
    highest = float(np.nanmax(figures, initial=0))
    domain = [max(lowest, floor), min(highest, 1)]
    return alt.Scale(domain=domain, clamp=True, nice=True)


def tooltip(*fields: str) -> list[alt.Tooltip]:
    """Some fields of a mark's row, and its skill as a percentage."""
    skill = alt.Tooltip("skill:Q", format=".2%")
    return [*map(alt.Tooltip, fields), skill]


def skill_axis() -> alt.Axis:
    """The title and the labels of an axis of skill."""
    return alt.Axis(title="Skill", format="~%")


def horizontal_layers(base: alt.Chart, rows: pl.DataFrame, floor: float) -> list[Any]:
    """A dot and a line for each row, and a line at zero. A skill below `floor` is written out."""
    scale = skill_scale(rows, floor)
    lower = alt.X("lower:Q", scale=scale, axis=skill_axis())
    at_zero = alt.datum(0)
    is_beyond = alt.datum.skill < floor

    lines = base.mark_rule(strokeWidth=2).encode(lower, x2="upper:Q")
    lines = lines.transform_filter(~is_beyond)
    dots = base.mark_circle(size=45, opacity=1).encode(x="skill:Q")

    words = base.mark_text(align="left", dx=6)
    gaps = words.encode(x=at_zero, text="gap:N")
    gaps = gaps.transform_filter(HAS_GAP)
    as_percentage = alt.Text("skill:Q", format=",.0%")
    far_skills = words.encode(as_percentage, x="skill:Q")
    far_skills = far_skills.transform_filter(is_beyond)

    zero = alt.Chart().mark_rule().encode(x=at_zero)
    return [lines, dots, gaps, far_skills, zero]
