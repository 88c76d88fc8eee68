"""Where do models of flight delays start, and how good are the constants in their leaves?"""

import lightgbm
import polars as pl
from datasets import flights
from sklearn.tree import DecisionTreeRegressor

import polars_const as const

pl.Config(tbl_width_chars=160, fmt_str_lengths=90, float_precision=2, tbl_hide_dataframe_shape=True)

data = flights().drop_nulls("arr_delay")
y = data["arr_delay"]
X = data.select("month", "hour", "distance", pl.col("carrier", "origin").cast(pl.Categorical))
shown = ("rule", "rows", "stored", "best", "regret")

print("LightGBM starts Huber loss from the mean delay, far from that loss's best constant:")
booster = lightgbm.LGBMRegressor(
    objective="huber", alpha=5, n_estimators=20, num_leaves=8, verbose=-1
)
booster.fit(X.to_pandas(), y.to_numpy())
print(const.initial_estimator(booster, X, y))

print("\nIts steps are means of clipped residuals, so they fall short of the best ones:")
table = const.leaves(booster, X, y, tree="all")
print(table.filter(tree=0).select(shown))

print("\nThe regret of a whole tree is the weighted mean over its leaves:")
mean_regret = const.best("regret", "mse", weight="weight")
by_tree = table.group_by("tree", maintain_order=True).agg(mean_regret)
print(by_tree.gather_every(5))

print("\nA squared-error tree stores means. Judged by MAE, medians would save this many minutes:")
numeric = X.select("month", "hour", "distance")
tree = DecisionTreeRegressor(max_leaf_nodes=6, random_state=0).fit(numeric, y)
print(const.leaves(tree, numeric, y, loss="mae").select(shown))
