"""The same splits with the best constants in their leaves, scored on flights that were held out.

The models predict a flight's arrival delay once it has left.
"""

import lightgbm
import polars as pl
from datasets import flights

import polars_const as const

pl.Config(float_precision=2, tbl_hide_dataframe_shape=True, fmt_str_lengths=50)

data = flights().drop_nulls("arr_delay").sample(fraction=1, shuffle=True, seed=0)
features = data.select("dep_delay", "month", "day", "sched_dep_time", "distance").to_numpy()
delays, half = data["arr_delay"].to_numpy(), data.height // 2
X, y = features[:half], delays[:half]


def trained(**params):
    return lightgbm.train(params | {"verbose": -1}, lightgbm.Dataset(X, y), 100)


def compare(loss, models):
    held_out = pl.DataFrame(
        {name: model.predict(features[half:]) for name, model in models.items()}
    )
    scores = held_out.with_columns(y=delays[half:]).select(
        const.score("y", loss, pred=name).alias(name) for name in models
    )
    print(scores.unpivot(variable_name="model", value_name=str(loss)))


print("LightGBM's Huber steps are at most delta, so 100 rounds leave it far from the best leaves:")
huber = trained(objective="huber")
compare(
    const.loss("huber", delta=0.9),
    {
        "as trained": huber,
        "LightGBM's refit": huber.refit(X, y, decay_rate=0),
        "const.refit": const.refit(huber, X, y),
    },
)

print("\nA model of the mean delay, turned into one of its 90% quantile:")
mean, ninety = trained(objective="l2"), const.loss("pinball", q=0.9)
compare(
    ninety,
    {
        "as trained": mean,
        "LightGBM's refit": mean.refit(X, y, decay_rate=0),
        "const.refit": const.refit(mean, X, y, loss=ninety),
        "trained on that quantile": trained(objective="quantile", alpha=0.9),
    },
)
