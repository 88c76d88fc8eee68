"""Which keys matter for arrival delay, what has a small model missed, and does mending it pay?"""

import lightgbm
import polars as pl
from datasets import flights

import polars_const as const

CANDIDATES = ["carrier", "origin", "dest", "tailnum", "hour", "weekday", "distance"]
USED = ["origin", "dest", "distance"]

data = flights().drop_nulls("arr_delay")
data = data.with_columns(
    weekday=pl.col("time_hour").dt.weekday(), date=pl.date("year", "month", "day")
)
X, y = data.select(pl.col(USED).rank("dense")).to_numpy(), data["arr_delay"].to_numpy()

# From January to August, the model learns on odd days and its corrections on even ones.
past, odd = data["month"] <= 8, data["day"] % 2 == 1
early = (past & odd).to_numpy()
settings = {"objective": "l2", "verbose": -1, "num_threads": 1}
model = lightgbm.train(settings, lightgbm.Dataset(X[early], y[early]), 30)
data = data.with_columns(model=model.predict(X))
unseen, late = data.filter(past & ~odd), data.filter(~past)

with pl.Config(float_precision=4, tbl_hide_dataframe_shape=True, tbl_hide_column_data_types=True):
    print("Each key's mean against the overall mean, on held-out days:")
    print(const.rank_keys(unseen, "arr_delay", "mse", CANDIDATES, cluster="date"))
    print(f"What a model of {', '.join(USED)} has missed:")
    missed = const.rank_keys(unseen, "arr_delay", "mse", CANDIDATES, pred="model", cluster="date")
    print(missed)

# Under mse the link is the identity, so the model's prediction is the offset as it stands.
key = missed["key"][0]
corrections = const.fit(unseen, "arr_delay", "mse", by=key, offset="model", prior="auto")
one_shift = const.fit(unseen, "arr_delay", "mse", offset="model")
late = late.with_columns(corrected=corrections.predict(late), shifted=one_shift.predict(late))

print(f"September to December: a correction per {key}, against the same correction for all.")
gain = const.report(late, "arr_delay", "mse", pred="corrected", baseline="shifted", cluster="date")
print(const.verdict(gain, confidence=0.95))
