"""What both charts of a report show of its models. `rows` are those that `skills.py` prepares."""

import altair as alt
import polars as pl

from polars_const.plot.intervals import LOWEST_SKILL
from polars_const.plot.marks import text


def distinct(column: pl.Series) -> list[str]:
    """The texts of a column, each once, in order of appearance."""
    return column.drop_nulls().unique(maintain_order=True).to_list()


def heading(rows: pl.DataFrame) -> str:
    """The chart's title, which names the losses and the baselines."""
    losses = distinct(rows["loss"])
    baselines = distinct(rows["baseline"])
    return text(f"Skill under {', '.join(losses)}, against {' or '.join(baselines)}")


def why_no_interval(rows: pl.DataFrame) -> list[str]:
    """Each reason for which a skill is drawn without an interval."""
    drawn = rows.drop_nulls("skill")
    return distinct(drawn["no_interval"])


def colour(rows: pl.DataFrame) -> alt.Color:
    """A colour for each model, with a legend."""
    names = distinct(rows["model"])
    legend = alt.Legend(title=None, orient="bottom", labelLimit=0)
    return alt.Color("model:N", legend=legend).scale(domain=names)


def floor(rows: pl.DataFrame) -> float:
    """Where the axis of skill stops: well below the worst pooled skill."""
    pooled_skills = rows.filter("pooled")["skill"].drop_nulls()
    worst: float = min(pooled_skills, default=0)
    return min(LOWEST_SKILL, 2 * worst)
