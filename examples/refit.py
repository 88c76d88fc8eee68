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
delays = data["arr_delay"].to_numpy()
half = data.height // 2
X_train = features[:half]
y_train = delays[:half]
X_test = features[half:]
y_test = delays[half:]


def trained(**params):
    """A LightGBM model of the training half."""
    rows = lightgbm.Dataset(X_train, y_train)
    return lightgbm.train(params | {"verbose": -1}, rows, num_boost_round=100)


def compare(loss, models):
    """Print each model's score on the test half."""
    predictions = {name: model.predict(X_test) for name, model in models.items()}
    held_out = pl.DataFrame(predictions).with_columns(y=y_test)
    scores = held_out.select(const.score("y", loss, pred=name).alias(name) for name in models)
    print(scores.unpivot(variable_name="model", value_name=str(loss)))


print("LightGBM's Huber steps are at most delta, so 100 rounds leave it far from the best leaves:")
huber_model = trained(objective="huber")
huber_models = {
    "as trained": huber_model,
    "LightGBM's refit": huber_model.refit(X_train, y_train, decay_rate=0),
    "const.refit": const.refit(huber_model, X_train, y_train),
}
compare(const.loss("huber", delta=0.9), huber_models)

print("\nA model of the mean delay, turned into one of its 90% quantile:")
mean_model = trained(objective="l2")
pinball = const.loss("pinball", q=0.9)
quantile_models = {
    "as trained": mean_model,
    "LightGBM's refit": mean_model.refit(X_train, y_train, decay_rate=0),
    "const.refit": const.refit(mean_model, X_train, y_train, loss=pinball),
    "trained on that quantile": trained(objective="quantile", alpha=0.9),
}
compare(pinball, quantile_models)
