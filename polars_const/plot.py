"""Charts of a report, a loss and a leaf table. Each is an Altair chart, to show, change or save.

The user's labels enter a chart as values only: Vega would parse dots and brackets in a field name.
"""

import math
from typing import Any

import polars as pl

from polars_const import catalogue, verbs
from polars_const.catalogue import Loss
from polars_const.frames import Data, pick

try:
    import altair as alt
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        f'plots need {error.name}: run pip install ".[plot]" in the project folder', name=error.name
    ) from None

# More rows than this cannot be read on one chart.
MAX_ROWS = 60
CURVE_POINTS = 81
WIDTH = 420


def skill(report: pl.DataFrame) -> alt.LayerChart:
    """Each model's skill, pooled and by segment, with its 95% interval and a line at zero.

    >>> import polars_const as const
    >>> data = pl.DataFrame({"y": [1, 2, 4, 8, 9], "model": [2, 2, 3, 7, 9]})
    >>> chart = skill(const.report(data, "y", "mae", pred="model"))
    """
    rows = pick(report, {n: n for n in ("pooled", "model", "rows", "skill", "skill_se")}).collect()
    keys = report.get_columns()[: report.columns.index("pooled")]
    names = [
        "(all rows)" if pooled else ", ".join("(null)" if v is None else str(v) for v in values)
        for pooled, *values in zip(rows["pooled"], *keys, strict=True)
    ]
    value, margin = _finite("skill"), 1.96 * _finite("skill_se")
    rows = rows.select(
        "rows",
        segment=_label(pl.lit(pl.Series(names))),
        model=_label(pl.col("model")),
        skill=value,
        lower=value - margin,
        upper=value + margin,
        gap=pl.when(value.is_null()).then(pl.col("skill").cast(pl.String).fill_null("null")),
    )
    largest = rows.sort("rows", descending=True, maintain_order=True)["segment"].unique(
        maintain_order=True
    )
    rows = rows.filter(pl.col("segment").is_in(largest.head(MAX_ROWS + 1).to_list()))
    subtitle = ["Right of zero, the model wins. Lines are 95% intervals."]
    if len(largest) > MAX_ROWS + 1:
        subtitle.append(f"The {MAX_ROWS} largest of {len(largest) - 1:,} segments.")

    order = rows["segment"].unique(maintain_order=True).to_list()
    base = alt.Chart().encode(
        alt.Y("segment:N")
        .scale(domain=order, paddingInner=0.35)
        .axis(title=_text(", ".join(k.name for k in keys)) or None),
        alt.YOffset("model:N"),
        alt.Color("model:N").legend(title=None, orient="bottom"),
        tooltip=["segment:N", "model:N", "rows:Q", alt.Tooltip("skill:Q", format=".2%")],
    )
    layers = [
        base.mark_rule(strokeWidth=2).encode(
            alt.X("lower:Q").title("Skill").axis(format="~%"), x2="upper:Q"
        ),
        base.mark_circle(size=45, opacity=1).encode(x="skill:Q"),
        base.mark_text(align="left", dx=4)
        .encode(x=alt.datum(0), text="gap:N")
        .transform_filter("isValid(datum.gap)"),
        alt.Chart().mark_rule().encode(x=alt.datum(0)),
    ]
    title = alt.Title("Skill against the held-out constant", subtitle=subtitle)
    height = len(order) * (10 + 10 * rows["model"].n_unique())
    return alt.LayerChart(layer=layers, data=rows, title=title, width=WIDTH, height=height)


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
    best, least = rows.select(
        verbs.best("y", loss, weight=w), s=verbs.score("y", loss, weight=w)
    ).row(0)
    if best is None or not math.isfinite(best):
        raise loss.error("a loss curve needs a finite best constant", best)

    # A few outliers would squeeze the minimum into a corner, so the axis leaves out the tails.
    used = rows.filter(pl.col("w") > 0 if w else True)["y"].cast(pl.Float64)
    low, _, high = pl.Series([best, *used.quantile([0.05, 0.95])]).sort()
    margin = (high - low or abs(best) or 10) / 10
    grid = pl.linear_space(low - margin, high + margin, CURVE_POINTS, eager=True)
    constants = [c for c in sorted({best, *grid}) if not loss.definition.c_domain.excludes(c)]
    scores = [rows.select(verbs.score("y", loss, c, weight=w)).item() for c in constants]
    curve = pl.DataFrame({"constant": constants, "score": scores}).filter(
        pl.col("score").is_finite()
    )

    base = alt.Chart().encode(
        alt.X("constant:Q")
        .scale(zero=False, nice=False)
        .axis(title=_text(f"Constant prediction of {y}")),
        alt.Y("score:Q").scale(zero=False).title(str(loss)),
    )
    minimum = base.properties(data=pl.DataFrame({"constant": [best], "score": [least]}))
    layers = [base.mark_line(), minimum.mark_circle(size=90, opacity=1, color="#e45756")]
    subtitle = f"The best constant is {best:.6g}, with a score of {least:.6g}"
    return alt.LayerChart(
        layer=layers, data=curve, title=alt.Title("Loss curve", subtitle=subtitle), width=WIDTH
    )


def leaves(table: pl.DataFrame) -> alt.HConcatChart:
    """Each leaf's stored value beside its best one, and the regret of the difference.

    >>> import polars_const as const
    >>> from sklearn.tree import DecisionTreeRegressor
    >>> X, y = [[0], [0], [0], [1]], [1, 2, 9, 20]
    >>> chart = leaves(const.leaves(DecisionTreeRegressor().fit(X, y), X, y, loss="mae"))
    """
    needed = ("tree", "leaf", "rule", "rows", "weight", "stored", "best", "regret")
    rows = pick(table, {name: name for name in needed}).collect()
    output = pl.format(" ({})", table["output"]) if "output" in table else pl.lit("")
    # The end of a path is what tells a leaf from its neighbours.
    rule = pl.col("rule").str.replace(r"(?s)^.{2,}(.{59})$", "…${1}")
    name = pl.format("{} [{}:{}{}]", rule, "tree", "leaf", output)
    values = [_finite(n) for n in ("stored", "best") if rows[n].dtype.is_float()]
    rows = rows.select(
        "rows",
        *values,
        _finite("regret"),
        leaf=_label(name),
        rule=_label(pl.col("rule")),
        cost=pl.col("weight") * pl.col("regret"),
    )
    subtitle = ["Rule [tree:leaf]. An infinite or missing value has no mark."]
    if len(rows) > MAX_ROWS:
        subtitle.append(
            f"The {MAX_ROWS} of {len(rows):,} leaves with the most regret times weight."
        )
        rows = rows.sort("cost", descending=True, nulls_last=True).head(MAX_ROWS)

    leaf = alt.Y("leaf:N").scale(domain=rows["leaf"].to_list())
    named = leaf.axis(title=None, labelLimit=600, grid=True)
    base = alt.Chart(width=WIDTH // 2).encode(tooltip=["rule:N", "rows:Q", "regret:Q"])
    panels: list[Any] = [
        base.mark_bar(color="gray").encode(
            alt.X("regret:Q").title("Regret"), leaf.axis(None) if values else named
        )
    ]
    if values:
        kind = alt.Color("key:N").legend(title=None, orient="bottom")
        points = base.transform_fold(["stored", "best"]).mark_point(size=60, opacity=1)
        panels.insert(
            0, points.encode(alt.X("value:Q").title("Leaf value"), named, kind, shape="key:N")
        )
    title = alt.Title("Stored and best leaf values", subtitle=subtitle, anchor="middle")
    return alt.HConcatChart(hconcat=panels, data=rows.drop("cost"), title=title)


def _finite(name: str) -> pl.Expr:
    return pl.when(pl.col(name).is_finite()).then(name)


def _label(text: pl.Expr) -> pl.Expr:
    """Text that stays text: control characters break SVG, and "</" ends a web page's script."""
    return text.str.replace_all(r"\p{Cc}", "\ufffd").str.replace_all("<([/!])", "< ${1}")


def _text(text: str) -> str:
    """For an axis's title. An encoding's title would be pasted into a Vega expression."""
    return str(pl.select(_label(pl.lit(text))).item())
