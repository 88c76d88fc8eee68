"""Does the default `refit` harm tuned models? Held-out loss, over that of the model as trained.

Run it as `python -m benchmarks.refit_tuned [SEED]`. Each library gets each task, with random
penalties, subsampling and class weights, and stops early. The model is then refitted on its
training rows, and on a third as many new rows. `leaves` must answer on the held-out rows too.

The default prior was chosen on seeds 0 and 1. These are the 27 models of seed 2:

| rows     |        | default | 10    | 30    | 300   |
| training | median | 1.000   | 1.000 | 1.000 | 1.000 |
| training | worst  | 1.018   | 1.109 | 1.058 | 1.008 |
| new      | median | 0.997   | 1.003 | 1.001 | 0.997 |
| new      | worst  | 1.056   | 1.066 | 1.057 | 1.023 |
"""

import sys
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

import polars_const as const

PRIORS = (10, 30, 300)  # beside the default; the weights have a mean of 1
ROUNDS, PATIENCE = 300, 20


class Task(NamedTuple):
    name: str
    X: np.ndarray
    y: np.ndarray
    loss: str


def tasks() -> Iterator[Task]:
    from sklearn import datasets
    from statsmodels.datasets import fair, randhie

    from examples.datasets import flights

    data = flights().drop_nulls("arr_delay").sample(12_000, seed=0)
    codes = pl.col("carrier", "origin", "dest").rank("dense")
    plans = data.select("month", "day", "sched_dep_time", "distance", codes).to_numpy()
    departed, delay = np.column_stack([plans, data["dep_delay"]]), data["arr_delay"].to_numpy()
    visits, affairs = randhie.load_pandas(), fair.load_pandas()
    yield Task("arrival delay", departed, delay, "mse")
    yield Task("diabetes", *datasets.load_diabetes(return_X_y=True), "mse")
    yield Task("Friedman's first", *datasets.make_friedman1(4000, noise=1, random_state=0), "mse")
    yield Task("doctor visits", visits.exog.to_numpy(), visits.endog.to_numpy(), "poisson")
    yield Task(
        "any affair", affairs.exog.to_numpy(), 1 * (affairs.endog.to_numpy() > 0), "log_loss"
    )
    yield Task("two hours late", plans, 1 * (delay > 120), "log_loss")
    yield Task("breast cancer", *datasets.load_breast_cancer(return_X_y=True), "log_loss")
    yield Task("four degrees of delay", departed, np.digitize(delay, [-15, 0, 30]), "cross_entropy")
    pixels, digit = datasets.load_digits(return_X_y=True)
    yield Task("digits, in five pairs", pixels[:, ::2], digit % 5, "cross_entropy")


def tuned(library: str, task: Task, train, check, weight: np.ndarray, rng: np.random.Generator):
    """A model with random settings, which stopped early on the rows `check`."""
    import catboost
    import lightgbm
    import xgboost

    X, y, classifies = task.X, task.y, task.loss in ("log_loss", "cross_entropy")
    depth, l1, l2 = int(rng.integers(3, 7)), 10 ** rng.uniform(-2, 0.5), 10 ** rng.uniform(-1, 1.3)
    shared = {"n_estimators": ROUNDS, "learning_rate": rng.uniform(0.05, 0.2), "reg_lambda": l2}
    shared |= {"max_depth": depth, "subsample": rng.uniform(0.6, 1), "random_state": 0}
    sampled = {"reg_alpha": l1, "colsample_bytree": rng.uniform(0.6, 1), "n_jobs": 1}
    rows, checked = (X[train], y[train]), [(X[check], y[check])]
    if library == "CatBoost":
        kind = catboost.CatBoostClassifier if classifies else catboost.CatBoostRegressor
        own = {"loss_function": "Poisson"} if task.loss == "poisson" else {}
        quiet = {"verbose": 0, "allow_writing_files": False, "thread_count": 1}
        model = kind(**shared, **own, **quiet, bootstrap_type="Bernoulli", border_count=63)
        pool = catboost.Pool(*checked[0], weight=weight[check])
        return model.fit(
            *rows, sample_weight=weight[train], eval_set=pool, early_stopping_rounds=PATIENCE
        )
    shared |= sampled | {"early_stopping_rounds": PATIENCE}
    if library == "XGBoost":
        kind = xgboost.XGBClassifier if classifies else xgboost.XGBRegressor
        own = {"objective": "count:poisson"} if task.loss == "poisson" else {}
        model = kind(**shared, **own, min_child_weight=rng.uniform(1, 5))
        more = {"eval_set": checked, "sample_weight_eval_set": [weight[check]], "verbose": False}
    else:
        kind = lightgbm.LGBMClassifier if classifies else lightgbm.LGBMRegressor
        own = {"objective": "poisson"} if task.loss == "poisson" else {}
        least = int(rng.integers(5, 40))
        model = kind(**shared, **own, subsample_freq=1, min_child_samples=least, verbose=-1)
        more = {"eval_X": X[check], "eval_y": y[check], "eval_sample_weight": [weight[check]]}
    return model.fit(*rows, sample_weight=weight[train], **more)


def score(model, task: Task, rows: np.ndarray, weight: np.ndarray) -> float:
    X, y = task.X[rows], task.y[rows]
    if hasattr(model, "predict_proba"):
        chances = model.predict_proba(X)[np.arange(len(y)), y].astype(float)
        return np.average(-np.log(chances), weights=weight[rows])
    frame = pl.DataFrame({"y": y, "pred": model.predict(X), "w": weight[rows]})
    return frame.select(const.score("y", task.loss, pred="pred", weight="w")).item()


def trials(seed: int, given: Iterator[Task]) -> Iterator[tuple]:
    """A library, a task, its tuned model, the weights, and the training, new and test rows."""
    rng = np.random.default_rng(seed)
    for task in given:
        for library in ("LightGBM", "XGBoost", "CatBoost"):
            order, weight = rng.permutation(len(task.y)), np.ones(len(task.y))
            if task.loss in ("log_loss", "cross_entropy") and rng.random() < 0.5:
                weight = 1 / np.bincount(task.y)[task.y]  # balanced classes
                weight /= weight.mean()
            ends = (np.array([0.45, 0.55, 0.7]) * len(order)).astype(int)
            train, check, new, test = np.split(order, ends)
            model = tuned(library, task, train, check, weight, rng)
            yield library, task, model, weight, train, new, test


def main() -> None:
    records = []
    seed = int(sys.argv[1]) if sys.argv[1:] else 2
    for library, task, model, weight, train, new, test in trials(seed, tasks()):
        for rows in (train, test):
            const.leaves(model, task.X[rows], task.y[rows], weight=weight[rows], tree=[0, 1])
        trained = score(model, task, test, weight)
        for kind, rows in (("training", train), ("new", new)):
            record = {"rows": kind, "model": f"{library}, {task.name}"}
            for prior in (None, *PRIORS):
                copy = const.refit(
                    model, task.X[rows], task.y[rows], weight=weight[rows], prior=prior
                )
                record[str(prior or "default")] = score(copy, task, test, weight) / trained
            records.append(record)
    each, ratios = pl.DataFrame(records), pl.selectors.float()
    summaries = [
        each.group_by("rows").agg(summary, model=pl.lit(name))
        for name, summary in (("median", ratios.median()), ("worst", ratios.max()))
    ]
    table = pl.concat([each, *summaries], how="diagonal")
    shown = table.sort("rows", descending=True, maintain_order=True).with_columns(ratios.round(3))
    for line in (shown.columns, ["---"] * shown.width, *shown.cast(pl.String).rows()):
        print("|", " | ".join(line), "|")


if __name__ == "__main__":
    main()
