"""Chart how two models of arrival delay compare with each route's median, airline by airline.

Writes skill.png, or the file that you name.
"""

import sys

import lightgbm
import polars as pl
from datasets import flights

import polars_const as const

SCHEDULE = ["sched_dep_time", "distance", "carrier", "origin", "dest"]
OBJECTIVES = {"LightGBM, MAE objective": "l1", "LightGBM, MSE objective": "l2"}

data = flights().drop_nulls("arr_delay").with_columns(date=pl.date("year", "month", "day"))
data = data.filter(pl.len().over("carrier") > 10_000)
data = data.with_columns(pl.col("carrier", "origin", "dest").cast(pl.Categorical))
train = data.filter(pl.col("month") <= 6)
test = data.filter(pl.col("month") > 6)

for name, objective in OBJECTIVES.items():
    model = lightgbm.LGBMRegressor(objective=objective, n_estimators=40, verbose=-1)
    model.fit(train.select(SCHEDULE).to_pandas(), train["arr_delay"].to_numpy())
    predictions = model.predict(test.select(SCHEDULE).to_pandas())
    test = test.with_columns(pl.Series(name, predictions))

report = const.report(
    test,
    "arr_delay",
    "mae",
    pred=list(OBJECTIVES),
    by=["origin", "dest"],
    train=train,
    segments="carrier",
    cluster="date",  # a storm delays a whole day's flights together
)
print(report.filter("pooled").select("model", "score", "baseline_score", "skill", "skill_se"))

path = sys.argv[1] if len(sys.argv) > 1 else "skill.png"
const.plot.skill(report).save(path, scale_factor=2)
print(f"Wrote {path}")
