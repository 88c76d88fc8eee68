"""The constants inside tree models: the start value and the leaves, beside the best ones."""

from typing import Any

import polars as pl

from polars_const.catalogue import Loss


def initial_estimator(model: Any, X: Any = None, y: Any = None, weight: Any = None) -> pl.DataFrame:
    """The constant that a model starts from: a row for each output.

    Args:
        model: A fitted tree model of scikit-learn, LightGBM, XGBoost or CatBoost. A plain tree
            starts from its root, and a forest from the mean of its roots.
        X: Features. If given, the start value and the leaves must rebuild the model's predictions.
        y: Labels. Some LightGBM models need those that they were trained on.
        weight: Row weights.

    Returns:
        `library`, `loss`, `output`, `raw` (on the link scale) and `value`. With `y`, also
        `best_raw`, `best` and `excess` = score(value) / score(best) - 1.

    >>> from sklearn.ensemble import GradientBoostingRegressor
    >>> X, y = [[0], [1], [2], [3], [4]], [0, 0, 0, 0, 10]
    >>> model = GradientBoostingRegressor(loss="quantile", alpha=0.9).fit(X, y)
    >>> initial_estimator(model, y=y).select("value", "best", "excess").cast(pl.Float32).row(0)
    (6.0, 10.0, 0.5)
    """
    from polars_const.trees import inputs, start_table  # these load NumPy

    return start_table.build(inputs.read(model), X, y, weight)


def leaves(
    model: Any,
    X: Any,
    y: Any,
    *,
    tree: int | list[int] | str = 0,
    loss: str | Loss | None = None,
    weight: Any = None,
) -> pl.DataFrame:
    """Each leaf's stored value beside the best constant for the rows that reach it.

    Args:
        model: A fitted tree model of scikit-learn, LightGBM, XGBoost or CatBoost.
        X: Features, as a Polars frame, a pandas frame or a NumPy array.
        y: Labels.
        tree: The number of a tree, a list of them, or "all".
        loss: The loss to judge the leaves by, in place of the model's own.
        weight: Row weights.

    Returns:
        `tree`, `output` (if there are several), `leaf`, `rule`, `rows`, `weight`, `stored`, `best`,
        `score_stored`, `score_best` and `regret`. In a boosted model, `stored` and `best` are
        steps from the earlier rounds' raw prediction, before the learning rate.

    >>> from sklearn.tree import DecisionTreeRegressor
    >>> X, y = [[0], [0], [0], [1]], [1, 2, 9, 50]
    >>> model = DecisionTreeRegressor().fit(X, y)
    >>> leaves(model, X, y, loss="mae").select("rule", "rows", "stored", "best").rows()
    [('x0 <= 0.5', 3, 4.0, 2.0), ('x0 > 0.5', 1, 50.0, 50.0)]
    """
    from polars_const.trees import inputs, leaf_table  # these load NumPy

    return leaf_table.build(inputs.read(model), X, y, tree, loss, weight)
