"""Counts with exposure, where many segments have no event: flights that left and were diverted.

The same calls fit insurance claims per policy year. The target is the rate, and its weight is the
exposure.
"""

import polars as pl
from datasets import flights
from sklearn.linear_model import PoissonRegressor

import polars_const as const

# A flight that left but has no arrival delay did not end at its destination as planned.
months = (
    flights()
    .drop_nulls("dep_time")
    .group_by("dest", "carrier", "month")
    .agg(
        exposure=pl.len(), events=pl.col("arr_delay").null_count(), miles=pl.col("distance").mean()
    )
    .with_columns(rate=pl.col("events") / pl.col("exposure"))
    .sort("dest", "carrier", "month")
)
train, test = months.filter(pl.col("month") % 2 == 1), months.filter(pl.col("month") % 2 == 0)
options = {"by": ["dest", "carrier"], "weight": "exposure"}

raw = const.fit(train, "rate", "poisson", prior=0, **options)
blended = const.fit(train, "rate", "poisson", **options)
rates = raw.table.select(
    "dest", "carrier", "weight", raw="constant", blended=blended.table["constant"]
)
event_free = rates.filter(pl.col("raw") == 0)
print(f"{event_free.height} of {rates.height} segments had no event in the odd months.")
print(f"A prior of {blended.prior:,.0f} flights gives each of them a rate above 0:")
print(event_free.sort("weight", "dest", descending=True).head(5))


def features(frame):
    return frame.select(pl.col("miles").log(), summer=pl.col("month").is_between(6, 8)).to_numpy()


model = PoissonRegressor(alpha=0, solver="newton-cholesky")
model.fit(features(train), train["rate"], sample_weight=train["exposure"])
test = test.with_columns(glm=model.predict(features(test)))

reports = pl.concat(
    const.report(test, "rate", "poisson", pred="glm", train=train, prior=prior, **options)
    for prior in (0, "auto")
)
print(
    "In the even months, a rate of 0 meets an event and loses infinitely. A blended rate does not:"
)
print(reports.select("prior", "score", "baseline_score", "skill", "skill_se", "infinite_rows"))
