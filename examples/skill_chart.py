"""Chart how two models of arrival delay compare with each route's median, airline by airline.

Writes skill.png, or the file that you name.
"""

import sys

import lightgbm
import polars as pl
from datasets import flights

import polars_const as const

data = flights().drop_nulls("arr_delay").with_columns(date=pl.date("year", "month", "day"))
data = data.filter(pl.len().over("carrier") > 10_000)
data = data.with_columns(pl.col("carrier", "origin", "dest").cast(pl.Categorical))
train, test = data.filter(pl.col("month") <= 6), data.filter(pl.col("month") > 6)

schedule = ["sched_dep_time", "distance", "carrier", "origin", "dest"]
for name, objective in {"LightGBM, MAE objective": "l1", "LightGBM, MSE objective": "l2"}.items():
    model = lightgbm.LGBMRegressor(objective=objective, n_estimators=40, verbose=-1)
    model.fit(train.select(schedule).to_pandas(), train["arr_delay"].to_numpy())
    test = test.with_columns(pl.Series(name, model.predict(test.select(schedule).to_pandas())))

report = const.report(
    test,
    "arr_delay",
    "mae",
    pred=["LightGBM, MAE objective", "LightGBM, MSE objective"],
    by=["origin", "dest"],
    train=train,
    segments="carrier",
    cluster="date",  # a storm delays a whole day's flights together
)
print(report.filter("pooled").select("model", "score", "baseline_score", "skill", "skill_se"))

path = sys.argv[1] if len(sys.argv) > 1 else "skill.png"
const.plot.skill(report).save(path, scale_factor=2)
print(f"Wrote {path}")
