"""Skills with their intervals: of models by segment, and of candidate keys."""

from typing import Any

import altair as alt
import polars as pl

from polars_const.plot.marks import WIDTH, finite, label, text
from polars_const.tables.frames import pick

# More rows than this cannot be read on one chart.
MAX_ROWS = 60
POOLED = "(all rows)"


def skill(report: pl.DataFrame) -> alt.LayerChart:
    """Each model's skill, pooled and by segment, with its 95% interval and a line at zero.

    >>> import polars_const as const
    >>> data = pl.DataFrame({"y": [1, 2, 4, 8, 9], "model": [2, 2, 3, 7, 9]})
    >>> skill(const.report(data, "y", "mae", pred="model")).title.text
    'Skill under mae, against the global constant'
    """
    rows = _columns(report, "pooled model loss baseline rows weight no_interval excess")
    segments = report.get_columns()[: report.columns.index("pooled")]
    each = zip(rows["pooled"], *segments, strict=True)
    spelt = ((pooled, ("(null)" if x is None else str(x) for x in keys)) for pooled, *keys in each)
    names = [None if pooled else ", ".join(keys) for pooled, keys in spelt]
    pooled = POOLED
    while pooled in names:
        pooled = f"({pooled})"
    losses, baselines = (rows[name].unique(maintain_order=True) for name in ("loss", "baseline"))
    model = pl.format("{} ({})", "model", "loss") if len(losses) > 1 else pl.col("model")
    model = pl.format("{} against {}", model, "baseline") if len(baselines) > 1 else model
    causes = rows.filter(pl.col("skill").is_finite())["no_interval"].drop_nulls()
    # Where a score is no mean of rows, it has no excess, but this is in proportion to one.
    cost = pl.coalesce("excess", -pl.col("skill") * pl.col("weight")).fill_nan(None)
    segment = label(pl.lit(pl.Series(names, dtype=pl.String)).fill_null(pl.lit(pooled)))
    shown = {"segment": segment, "model": label(model), "excess": cost}
    rows = rows.select("rows", "pooled", *_interval(), **shown)
    subtitle = ["Right of zero, the model wins. Lines are 95% intervals."]
    if (count := rows.filter(~pl.col("pooled"))["segment"].n_unique()) > MAX_ROWS:
        subtitle.append(f"The {MAX_ROWS} of {count:,} segments that lose or gain the most in all.")
        rows = rows.filter(pl.col("pooled") | pl.col("segment").is_in(_extremes(rows)))
    subtitle += [f"A skill has no line: {cause}." for cause in causes.unique(maintain_order=True)]

    # Names have no order of their own, as numbers, times and bins do.
    is_named = all(isinstance(key.dtype, pl.String | pl.Categorical) for key in segments)
    by_cost = rows.sort("pooled", "excess", descending=True, nulls_last=True, maintain_order=True)
    if is_named:
        by_cost = by_cost.sort(pl.col("model") != rows["model"].first(), maintain_order=True)
    order = (by_cost if is_named else rows)["segment"].unique(maintain_order=True).to_list()
    models = rows["model"].unique(maintain_order=True).to_list()
    bands: dict[str, Any] = {"grid": True, "tickBand": "extent"} if len(models) > 1 else {}
    base = alt.Chart().encode(
        alt.Y("segment:N")
        .scale(domain=order, paddingInner=0.35)
        .axis(title=text(", ".join(key.name for key in segments)) or None, labelLimit=300, **bands),
        alt.YOffset("model:N").scale(domain=models),
        alt.Color("model:N").scale(domain=models).legend(title=None, orient="bottom", labelLimit=0),
        tooltip=["segment:N", "model:N", "rows:Q", alt.Tooltip("skill:Q", format=".2%")],
    )
    heading = text(f"Skill under {', '.join(losses)}, against {' or '.join(baselines)}")
    title, height = alt.Title(heading, subtitle=subtitle), len(order) * (10 + 8 * len(models))
    least_pooled = rows.filter("pooled").select(pl.min("skill").fill_null(0)).item()
    layers = _layers(base, rows, floor=min(-1, 2 * least_pooled))
    return alt.LayerChart(layer=layers, data=rows, title=title, width=WIDTH, height=height)


def _columns(table: pl.DataFrame, others: str) -> pl.DataFrame:
    """A table's skill, its bounds, and the `others`, which are names with spaces between."""
    names = ["skill", "skill_lower", "skill_upper", *others.split()]
    return pick(table, {name: name for name in names}).collect()


def _extremes(rows: pl.DataFrame) -> list[str]:
    """Each model's costliest losses and largest gains, in turn, so that neither hides the other."""
    excess = pl.col("excess")
    place = excess.abs().rank("ordinal", descending=True).over("model", excess > 0)
    ranked = rows.filter(~pl.col("pooled")).sort(place, excess <= 0, nulls_last=True)
    return ranked["segment"].unique(maintain_order=True).head(MAX_ROWS).to_list()


def keys(ranking: pl.DataFrame) -> alt.LayerChart:
    """The skill that each candidate of `rank_keys` adds, best first, with its 95% interval.

    >>> import polars_const as const
    >>> data = pl.select(shop=pl.int_range(60) % 2, sales=pl.int_range(60) % 4)
    >>> chart = keys(const.rank_keys(data, "sales", "mse", ["shop"]))
    """
    rows = _columns(ranking, "key groups")
    rows = rows.sort(pl.col("skill").fill_nan(None), descending=True, nulls_last=True)
    rows = rows.select(label(pl.col("key")), "groups", *_interval())
    subtitle = ["Right of zero, the key helps. Lines are 95% intervals."]
    if len(rows) > MAX_ROWS:
        subtitle.append(f"The best {MAX_ROWS} of {len(rows):,} keys.")
        rows = rows.head(MAX_ROWS)
    base = alt.Chart().encode(
        alt.Y("key:N").scale(domain=rows["key"].to_list()).axis(title=None, labelLimit=300),
        color=alt.value("#4c78a8"),
        tooltip=["key:N", "groups:Q", alt.Tooltip("skill:Q", format=".2%")],
    )
    under = f", under {ranking['loss'].first()!s}" if "loss" in ranking else ""
    title = alt.Title(text(f"Held-out skill that each key adds{under}"), subtitle=subtitle)
    return alt.LayerChart(layer=_layers(base, rows, -1), data=rows, title=title, width=WIDTH)


def _interval() -> list[pl.Expr]:
    """A skill and its bounds, or else the word for a skill that is no finite number."""
    value = finite("skill")
    word = pl.when(value.is_null()).then(pl.col("skill").cast(pl.String).fill_null("null"))
    lower, upper = finite("skill_lower"), finite("skill_upper")
    return [value, lower.alias("lower"), upper.alias("upper"), word.alias("gap")]


def _layers(base: alt.Chart, rows: pl.DataFrame, floor: float) -> list[Any]:
    """Skill has no lower limit. The axis stops at `floor`, and a skill beyond is written out."""
    ends = pl.concat([rows["lower"], rows["skill"], rows["upper"], pl.Series([0.0])]).drop_nulls()
    lowest, highest = ends.sort()[[0, -1]]
    scale = alt.Scale(domain=[max(lowest, floor), min(highest, 1)], clamp=True, nice=True)
    words = base.mark_text(align="left", dx=6)
    lower = alt.X("lower:Q", scale=scale).title("Skill").axis(format="~%")
    is_beyond, percent = alt.datum.skill < floor, alt.Text("skill:Q", format=",.0%")
    return [
        base.mark_rule(strokeWidth=2).encode(lower, x2="upper:Q").transform_filter(~is_beyond),
        base.mark_circle(size=45, opacity=1).encode(x="skill:Q"),
        words.encode(x=alt.datum(0), text="gap:N").transform_filter("isValid(datum.gap)"),
        words.encode(percent, x="skill:Q").transform_filter(is_beyond),
        alt.Chart().mark_rule().encode(x=alt.datum(0)),
    ]
