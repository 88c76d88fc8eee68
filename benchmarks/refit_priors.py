"""Held-out loss of `refit` under each prior, as a share of the loss of the model as trained.

Run it as `python -m benchmarks.refit_priors [own | boosting | tree | forest]`. It prints a line for
each data set and loss, as the mean over two random halves. These are their geometric means, by the
prior in rows. "own" is LightGBM's defaults, refitted under the loss that it was trained on, where
a prior of 0 can leave a step infinite. The others are trained on squared error, and refitted to
Huber loss or a quantile. `refit_tuned` has tuned models.

| model    | 0    | 3    | 30   | 100  | default |
| own      |      | 1.06 | 1.01 | 1.00 | 0.98    |
| boosting | 0.79 | 0.79 | 0.76 | 0.75 | 0.76    |
| tree     | 0.82 | 0.77 | 0.77 | 0.79 | 0.76    |
| forest   | 0.76 | 0.77 | 0.83 | 0.86 | 0.76    |
"""

import sys
from collections.abc import Iterator

import numpy as np
import polars as pl

import polars_const as const

ROWS = (0, 3, 30, 100, None)  # the priors, in rows, and the default
SAMPLE = 10_000
NINETY = const.loss("pinball", q=0.9)


def tasks() -> Iterator[tuple[str, np.ndarray, np.ndarray, const.Loss, dict]]:
    """A data set, its features and target, the loss, and LightGBM's parameters for it."""
    from sklearn import datasets
    from statsmodels.datasets import fair, randhie

    from examples.datasets import flights

    data = flights().drop_nulls("dep_time").sample(SAMPLE, seed=0)
    codes = pl.col("carrier", "origin", "dest").rank("dense")
    X = data.select("month", "day", "sched_dep_time", "distance", codes).to_numpy()
    delay = data["dep_delay"].to_numpy()
    visits, affairs = randhie.load_pandas(), fair.load_pandas()
    numbers = {
        "flight delay": (X, delay),
        "doctor visits": (visits.exog.to_numpy(), visits.endog.to_numpy()),
        "diabetes": datasets.load_diabetes(return_X_y=True),
    }
    for name, (features, y) in numbers.items():
        yield name, features, y, const.loss("mse"), {"objective": "l2"}
        yield name, features, y, const.loss("huber", delta=0.9), {"objective": "huber"}
        yield name, features, y, NINETY, {"objective": "quantile", "alpha": 0.9}
    yield (
        "doctor visits",
        *numbers["doctor visits"],
        const.loss("poisson"),
        {"objective": "poisson"},
    )
    tweedie = const.loss("tweedie", power=1.5), {"objective": "tweedie"}
    yield "affairs", affairs.exog.to_numpy(), affairs.endog.to_numpy(), *tweedie
    very_late = (delay > 180).astype(float)
    yield "flight 3 h late", X, very_late, const.loss("poisson"), {"objective": "poisson"}
    events = {
        "flight late": (X, delay > 15),
        "flight 3 h late": (X, very_late),
        "breast cancer": datasets.load_breast_cancer(return_X_y=True),
    }
    for name, (features, y) in events.items():
        yield name, features, y.astype(float), const.loss("log_loss"), {"objective": "binary"}


def fitted(family: str, X: np.ndarray, y: np.ndarray, params: dict):
    """Only the family "own" is trained on the loss itself, and the others on squared error."""
    import lightgbm
    from sklearn.ensemble import RandomForestRegressor
    from sklearn.tree import DecisionTreeRegressor

    if family in ("own", "boosting"):
        params = params if family == "own" else {}
        return lightgbm.train(params | {"verbose": -1, "num_threads": 1}, lightgbm.Dataset(X, y))
    if family == "tree":
        return DecisionTreeRegressor(max_depth=8, min_samples_leaf=5, random_state=0).fit(X, y)
    forest = RandomForestRegressor(30, min_samples_leaf=5, max_features=0.5, random_state=0)
    return forest.fit(X, y)


def shares(family: str, X: np.ndarray, y: np.ndarray, loss: const.Loss, params: dict, seed: int):
    """The held-out loss under each prior, over that of the model as trained."""
    train, test = np.array_split(np.random.default_rng(seed).permutation(len(y)), 2)
    model = fitted(family, X[train], y[train], params)

    def score(model) -> float:
        rows = pl.DataFrame({"y": y[test], "pred": model.predict(X[test])})
        return rows.select(const.score("y", loss, pred="pred")).item()

    # Under a log link, a row weighs its expected amount.
    power = {"poisson": 1, "tweedie": 1.5}.get(loss.name, 2) if family == "own" else 2
    unit, found = y[train].mean() ** (2 - power), {}
    for rows in ROWS:
        name = "default" if rows is None else str(rows)
        try:
            copy = const.refit(model, X[train], y[train], loss=loss, prior=rows and rows * unit)
            found[name] = score(copy) / score(model)
        except ValueError:  # some leaf has no finite step
            found[name] = None
    return found


def main() -> None:
    records = [
        {"model": family, "data": name, "loss": str(loss)}
        | shares(family, X, y, loss, params, seed)
        for name, X, y, loss, params in tasks()
        for family in sys.argv[1:] or ("own", "boosting", "tree", "forest")
        if family == "own" or loss.name in ("huber", "pinball")
        for seed in range(2)
    ]
    each = pl.DataFrame(records).group_by("model", "data", "loss", maintain_order=True).mean()
    means = each.group_by("model").agg(pl.selectors.float().fill_null(np.nan).log().mean().exp())
    table = pl.concat([each, means.with_columns(data=pl.lit("geometric mean"))], how="diagonal")
    shown = table.sort("model", maintain_order=True).with_columns(
        pl.selectors.float().fill_nan(None).round(2)
    )
    for line in (shown.columns, ["---"] * shown.width, *shown.cast(pl.String).fill_null("").rows()):
        print("|", " | ".join(line), "|")


if __name__ == "__main__":
    main()
