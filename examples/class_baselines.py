"""How good a guess of a flight's outcome is the share of each outcome among similar flights?

The answer depends on how the rows are held out: flights of the same day share their weather.
"""

import polars as pl
from datasets import flights

import polars_const as const

delay = pl.col("arr_delay")
data = flights().with_columns(
    date=pl.date("year", "month", "day"),
    outcome=pl.when(delay <= 0)
    .then(pl.lit("on time"))
    .when(delay <= 30)
    .then(pl.lit("late"))
    .when(delay > 30)
    .then(pl.lit("very late"))
    .otherwise(pl.lit("did not arrive"))
    .cast(pl.Categorical),
)
shares = const.fit(data, "outcome", "cross_entropy").table["constant"].item()
print("All flights:", ", ".join(f"{label} {share:.1%}" for label, share in shares.items()))

early = pl.col("month") <= 8
splits = {
    "random rows": {"data": data},
    "whole days": {"data": data, "cluster": "date"},
    "whole months": {"data": data, "folds": "month", "cluster": "date"},
    "later months": {"data": data.filter(~early), "train": data.filter(early), "cluster": "date"},
}
# With no predictions to judge, the report compares the constants per group with the global one.
reports = pl.concat(
    const.report(y="outcome", loss=loss, by=["origin", "month", "hour"], **options).select(
        pl.lit(loss).alias("loss"),
        pl.lit(split).alias("split"),
        "score",
        "skill",
        "skill_se",
        "fallback_rows",
    )
    for loss in ("cross_entropy", "accuracy")
    for split, options in splits.items()
)
with pl.Config(float_precision=4):
    print("Constants per airport, month and hour, against one for all flights:")
    print(reports)
