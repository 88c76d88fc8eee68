"""Should this forecast ship? A rolling backtest of the daily departures to each destination.

The model is judged against the constants, the naive and the seasonal naive forecast, by horizon.
It prints Markdown for a pull request, and writes forecast.png or the file that you name.
"""

import sys
from datetime import date, timedelta

import polars as pl
from datasets import flights

import polars_const as const

# A series for each destination that had a departure on every day of the year.
history = (
    flights()
    .drop_nulls("dep_time")
    .group_by("dest", day=pl.date("year", "month", "day"))
    .agg(y=pl.len().cast(pl.Float64))
    .filter(pl.len().over("dest") == 365)
    .sort("dest", "day")
)


def days_before(count: int) -> pl.Expr:
    return pl.col("y").shift(count).over("dest")


# Every third day from March on is a cutoff, with a forecast for each of the next seven days. So one
# outcome is forecast several times, as in the output of statsforecast's `cross_validation`.
cutoffs = pl.date_range(date(2013, 3, 1), date(2013, 12, 24), "3d", eager=True)
backtest = pl.concat(
    history.with_columns(
        horizon=horizon,
        cutoff=pl.col("day") - timedelta(horizon),
        naive=days_before(horizon),
        seasonal_naive=days_before(7),
        model=pl.concat_list(days_before(7 * weeks) for weeks in (1, 2, 3)).list.median(),
    )
    for horizon in range(1, 8)
).join(cutoffs.to_frame("cutoff"), "cutoff", "semi")

# Each row's constant is fitted on the history up to its own cutoff.
options = {
    "pred": "model",
    "by": "dest",
    "train": history,
    "folds": const.forward("day", cutoff="cutoff"),
    "segments": "horizon",
}
table = pl.concat(
    const.report(backtest, "y", "mae", baseline=rivals, **options)
    for rivals in (None, ["naive", "seasonal_naive"])
)
print("## The median of the last three same weekdays\n")
print(const.verdict(table).to_markdown())

by_horizon = table.filter(pooled=False).pivot("baseline", index="horizon", values="skill")
with pl.Config(
    tbl_formatting="ASCII_MARKDOWN",
    tbl_hide_dataframe_shape=True,
    tbl_hide_column_data_types=True,
    float_precision=2,
):
    print(f"Skill by horizon:\n\n{by_horizon}")
const.plot.skill(table).save(sys.argv[1] if len(sys.argv) > 1 else "forecast.png", scale_factor=2)
