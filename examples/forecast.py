"""Should this forecast ship? A LightGBM median and a P10/P90 pair, retrained month by month.

Each month is predicted from earlier months only, by the models and by the constants alike.
Writes forecast.png, or the file that you name.
"""

import sys

import lightgbm
import numpy as np
import polars as pl
from datasets import flights

import polars_const as const

ROUTE = ["origin", "dest"]
LEVELS = {"p10": 0.1, "median": 0.5, "p90": 0.9}

# The forecast is for a route's day: the mean arrival delay of its flights.
days = (
    flights()
    .group_by(*ROUTE, "month", date=pl.date("year", "month", "day"))
    .agg(delay=pl.mean("arr_delay"), miles=pl.mean("distance"))
    .drop_nulls()
    .sort("date", *ROUTE)
)
for name, lag in {"yesterday": 1, "last_week": 7}.items():
    earlier = days.select(
        *ROUTE, pl.col("date") + pl.duration(days=lag), pl.col("delay").alias(name)
    )
    days = days.join(earlier, [*ROUTE, "date"], "left", maintain_order="left")
X = days.select(
    pl.col(*ROUTE).rank("dense"),
    "miles",
    "yesterday",
    "last_week",
    weekday=pl.col("date").dt.weekday(),
    city_yesterday=pl.mean("yesterday").over("date"),
).to_numpy()
y, month = days["delay"].to_numpy(), days["month"].to_numpy()

# January to March get no prediction, so the report takes them as history.
for name, q in LEVELS.items():
    predicted = np.full(len(days), np.nan)
    for now in range(4, 13):
        settings = {"objective": "quantile", "alpha": q, "num_leaves": 7, "learning_rate": 0.2}
        past = lightgbm.Dataset(X[month < now], y[month < now])
        model = lightgbm.train(settings | {"verbose": -1, "num_threads": 1}, past, 20)
        predicted[month == now] = model.predict(X[month == now])
    days = days.with_columns(pl.Series(name, predicted, nan_to_null=True))

# Bad weather delays a whole day's flights together, so days are the clusters.
options = {"by": ROUTE, "folds": const.forward("month"), "cluster": "date", "segments": "month"}
median = const.report(days, "delay", "mae", pred="median", **options)
lagged = const.report(days, "delay", "mae", pred="median", baseline="last_week", **options)
pair = const.report(days, "delay", "pinball", pred=["p10", "p90"], q=[0.1, 0.9], **options)

print("The median against last week's value, an easy rival:")
print(const.verdict(lagged, confidence=0.95))
print("\nAll three against each route's own constant:")
both = pl.concat([median, pair])
print(const.verdict(both, confidence=0.95))

path = sys.argv[1] if len(sys.argv) > 1 else "forecast.png"
const.plot.skill(both).save(path, scale_factor=2)
print(f"Wrote {path}")
