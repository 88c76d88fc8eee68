"""Which keys tell a late flight, what has a small model missed, and does mending that pay?"""

import lightgbm
import polars as pl
from datasets import flights

import polars_const as const

CANDIDATES = ["carrier", "origin", "dest", "tailnum", "hour", "weekday", "distance"]
USED = ["origin", "dest", "distance"]

data = flights().drop_nulls("arr_delay")
data = data.with_columns(
    late=pl.col("arr_delay") > 15,
    weekday=pl.col("time_hour").dt.weekday(),
    date=pl.date("year", "month", "day"),
)
X, y = data.select(pl.col(USED).rank("dense")).to_numpy(), data["late"].to_numpy()

# From January to August, the model learns on odd days and its corrections on even ones.
past, odd = data["month"] <= 8, data["day"] % 2 == 1
early = (past & odd).to_numpy()
settings = {"objective": "binary", "verbose": -1, "num_threads": 1}
model = lightgbm.train(settings, lightgbm.Dataset(X[early], y[early]), 30)
data = data.with_columns(model=model.predict(X), logit=model.predict(X, raw_score=True))
unseen, autumn = data.filter(past & ~odd), data.filter(~past)

with pl.Config(float_precision=4, tbl_hide_dataframe_shape=True, tbl_hide_column_data_types=True):
    print("Each key's share of late flights against the overall share, on held-out days:")
    print(const.rank_keys(unseen, "late", "log_loss", CANDIDATES, cluster="date"))
    print(f"What a model of {', '.join(USED)} has missed:")
    missed = const.rank_keys(unseen, "late", "log_loss", CANDIDATES, pred="model", cluster="date")
    print(missed)

# An offset is on the link scale, which for log loss is the logit.
key = missed["key"][0]
corrections = const.fit(unseen, "late", "log_loss", by=key, offset="logit")
one_shift = const.fit(unseen, "late", "log_loss", offset="logit")
autumn = autumn.with_columns(
    corrected=corrections.predict(autumn), shifted=one_shift.predict(autumn)
)

print(f"September to December: a correction per {key}, against the same correction for all.")
gain = const.report(
    autumn, "late", "log_loss", pred="corrected", baseline="shifted", cluster="date"
)
print(const.verdict(gain))
