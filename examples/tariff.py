"""A tariff of cancellation rates from crossed keys, and a model that knows nothing but those keys.

The same calls price claims per policy year, with `offset` or `weight` for the exposure.
"""

import lightgbm
import polars as pl
from datasets import flights

import polars_const as const

keys = ["carrier", "dest", "month", "hour"]
data = flights().select(*keys, cancelled=pl.col("dep_time").is_null().cast(pl.Int8))
data = data.sample(100_000, shuffle=True, seed=0)
train, test = data.head(70_000), data.tail(30_000)

tariff = const.fit(train, "cancelled", "poisson", by=const.crossed(*keys))
factors = tariff.table.with_columns(factor=pl.col("effect").exp())
print("A flight's rate is the intercept's factor times that of each level that it is in:")
main_terms = factors.filter(pl.col("term").is_in(["intercept", "carrier"]))
print(main_terms.select("term", "carrier", "rows", "factor").sort("rows", descending=True).head(8))


def features(frame):
    return frame.to_pandas().astype(dict.fromkeys(keys, "category"))[keys]


model = lightgbm.LGBMRegressor(objective="poisson", n_estimators=60, num_leaves=15, verbose=-1)
model.fit(features(train), train["cancelled"].to_numpy())
test = test.with_columns(lgbm=model.predict(features(test)))

# Nested keys waste what the month says on its own, which flatters the model.
for baseline in (const.fit(train, "cancelled", "poisson", by=keys), tariff):
    report = const.report(test, "cancelled", "poisson", pred="lgbm", train=baseline)
    print(const.verdict(report).findings[0])
