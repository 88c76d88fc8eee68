"""Does a model of arrival delay beat one constant per route, on months that neither has seen?"""

import lightgbm
import polars as pl
from datasets import flights

import polars_const as const

ROUTE = ["origin", "dest"]
SCHEDULE = ["origin", "dest", "carrier", "hour", "weekday", "distance"]

data = flights().with_columns(
    weekday=pl.col("time_hour").dt.weekday(), date=pl.date("year", "month", "day")
)
codes = data.select(pl.col(*SCHEDULE, "dep_delay").rank("dense").cast(pl.Float64))
past = data["month"] <= 8
known = past & data["arr_delay"].is_not_null()

# One model knows only the schedule. The other also knows how late the flight left.
for name, features in {"schedule": SCHEDULE, "at_takeoff": [*SCHEDULE, "dep_delay"]}.items():
    inputs = codes.select(features).to_numpy()
    rows = lightgbm.Dataset(inputs[known], data["arr_delay"].filter(known).to_numpy())
    model = lightgbm.train(
        {"objective": "l1", "learning_rate": 0.3, "verbose": -1, "num_threads": 1}, rows, 30
    )
    data = data.with_columns(pl.Series(name, model.predict(inputs)))

report = const.report(
    data.filter(~past),
    "arr_delay",
    "mae",
    pred=["schedule", "at_takeoff"],
    by=ROUTE,
    train=data.filter(past),
    segments="month",
    cluster="date",  # bad weather delays a whole day's flights together
)
with pl.Config(tbl_cols=-1, tbl_rows=-1, tbl_width_chars=120, float_precision=3):
    print("Mean absolute error in minutes; the constants and models saw January to August.")
    print(report.select("model", "month", "rows", "score", "baseline_score", "skill", "skill_se"))

for model, skill, error in report.filter("pooled").select("model", "skill", "skill_se").rows():
    print(f"{model}: skill {skill:+.1%} ± {1.96 * error:.1%}")
