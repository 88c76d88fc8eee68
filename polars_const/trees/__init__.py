"""The constants inside tree models: the start value and the leaves, beside the best ones.

Each call reads the user's model through `libraries`, matches X to it in `features`, and states in a
`Goal` what each output is fitted to. `start_table`, `leaf_table` or `refitting` does the rest.
"""

from typing import TypeVar, Unpack, cast

import polars as pl

from polars_const import catalogue
from polars_const.catalogue import Loss, LossLike, Params
from polars_const.trees import features, leaf_table, libraries, refitting, start_table
from polars_const.trees.aliases import Fitted, Matrix, Rates, Values
from polars_const.trees.goal import Goal
from polars_const.trees.leaf_table import Trees
from polars_const.trees.model import copy_with

Kind = TypeVar("Kind")


def initial_estimator(
    model: Fitted,
    X: Matrix | None = None,
    y: Values | None = None,
    weight: Values | None = None,
    *,
    offset: Values | None = None,
    missing: float | None = None,
) -> pl.DataFrame:
    """The constant that a model starts from: a row for each output.

    Args:
        model: A fitted tree model of scikit-learn, LightGBM, XGBoost or CatBoost, or a pipeline or
            search that ends in one. A plain tree starts from its root, and a forest from the mean
            of its roots.
        X: Features. If given, the start value and the leaves must rebuild the model's predictions.
        y: Labels. Some LightGBM models need those that they were trained on.
        weight: Row weights.
        offset: Each row's `init_score`, `base_margin` or `baseline`.
        missing: The number that stands for a missing value, for a native XGBoost booster.

    Returns:
        `library`, `loss`, `output`, `raw` (on the link scale) and `value`. With `y`, also
        `best_raw`, `best` and `excess` = score(value) / score(best) - 1.

    >>> from sklearn.ensemble import GradientBoostingRegressor
    >>> X, y = [[0], [1], [2], [3], [4]], [0, 0, 0, 0, 10]
    >>> model = GradientBoostingRegressor(loss="quantile", alpha=0.9).fit(X, y)
    >>> initial_estimator(model, y=y).select("value", "best", "excess").cast(pl.Float32).row(0)
    (6.0, 10.0, 0.5)
    """
    if y is None and weight is not None:
        raise ValueError("weight needs y")
    if y is None and offset is not None:
        raise ValueError("offset needs y")
    estimator, steps = features.inside(model)
    reader = libraries.read(estimator, missing)
    taken = None if X is None else features.prepared(reader, steps, X).taken
    goal = None if y is None else Goal(reader, taken, y=y, weight=weight, offset=offset)
    return start_table.build(reader, goal)


def leaves(
    model: Fitted,
    X: Matrix,
    y: Values,
    *,
    tree: Trees = 0,
    loss: LossLike | None = None,
    weight: Values | None = None,
    offset: Values | None = None,
    missing: float | None = None,
    learning_rate: Rates | None = None,
    **params: Unpack[Params],
) -> pl.DataFrame:
    """Each leaf's stored value beside the best constant for the rows that reach it.

    Args:
        model: A fitted tree model of scikit-learn, LightGBM, XGBoost or CatBoost, or a pipeline or
            search that ends in one.
        X: Features, as a Polars frame, a pandas frame, a NumPy array or a sparse matrix.
        y: Labels.
        tree: The number of a tree, a list of them, or "all". -1 is the last tree.
        loss: The loss to judge the leaves by, in place of the model's own.
        weight: Row weights.
        offset: Each row's `init_score`, `base_margin` or `baseline`.
        missing: The number that stands for a missing value, for a native XGBoost booster.
        learning_rate: In place of the one that the model states: a number, or one for each round.
        **params: The parameters of `loss`.

    Returns:
        `tree`, `output` (if there are several), `leaf`, `rule`, `rows`, `weight`, `stored`, `best`,
        `score_stored`, `score_best`, `regret`, `matches_training`, `applied`, `learning_rate`,
        `sql`, `best_lower` and `best_upper`. `rule` and `sql` select the leaf's rows, in words and
        in SQL. A leaf is off by more than noise if `stored` is outside the 95% interval of `best`.
        In a boosted model, `applied` is what the leaf adds to the raw prediction, and `stored` and
        `best` are steps from the earlier rounds, before the learning rate. A column that needs an
        unknown start or rate is null.

    >>> from sklearn.tree import DecisionTreeRegressor
    >>> X, y = [[0], [0], [0], [1]], [1, 2, 9, 50]
    >>> model = DecisionTreeRegressor().fit(X, y)
    >>> leaves(model, X, y, loss="mae").select("rule", "rows", "stored", "best").rows()
    [('x0 <= 0.5', 3, 4.0, 2.0), ('x0 > 0.5', 1, 50.0, 50.0)]
    """
    estimator, steps = features.inside(model)
    reader = libraries.read(estimator, missing)
    prepared = features.prepared(reader, steps, X)
    other_loss = _chosen(loss, params)
    goal = Goal(reader, prepared.taken, y=y, weight=weight, offset=offset, loss=other_loss)
    return leaf_table.build(goal, prepared, tree, learning_rate)


def refit(
    model: Kind,
    X: Matrix,
    y: Values,
    *,
    loss: LossLike | None = None,
    weight: Values | None = None,
    offset: Values | None = None,
    missing: float | None = None,
    learning_rate: Rates | None = None,
    prior: float | None = None,
    **params: Unpack[Params],
) -> Kind:
    """A copy of a model with the same splits, whose leaves have moved toward their best constants.

    Round by round, a leaf of weight W moves W / (W + prior) of the way to the learning rate times
    its best step. Under the model's own loss it moves from its stored value, so the model keeps its
    regularisation. Under another, it moves from the best step of the whole tree, and the start is
    the best constant.

    Args:
        model: As for `leaves`. It is not changed.
        X: Features.
        y: Labels.
        loss: The loss to fit the leaves to, in place of the model's own. It needs the same link.
        weight: Row weights.
        offset: Each row's `init_score`, `base_margin` or `baseline`. The copy adds to it too.
        missing: The number that stands for a missing value, for a native XGBoost booster.
        learning_rate: In place of the model's own: a number, or one for each round.
        prior: The weight at which a leaf moves half way. With 0, every leaf takes its best value.
            The default is that of 100 rows under the model's own loss, and less under another.
        **params: The parameters of `loss`.

    >>> from sklearn.tree import DecisionTreeRegressor
    >>> X, y = [[0], [0], [0], [1]], [1, 2, 9, 50]
    >>> model = DecisionTreeRegressor().fit(X, y)
    >>> refit(model, X, y, loss="mae", prior=0).predict([[0], [1]]).tolist()
    [2.0, 50.0]
    """
    estimator, steps = features.inside(model)
    reader = libraries.read(estimator, missing)
    taken = features.prepared(reader, steps, X).taken
    goal = Goal(reader, taken, y=y, weight=weight, offset=offset, loss=_chosen(loss, params))
    refitted = refitting.build(goal, learning_rate, prior)
    return cast(Kind, copy_with(model, old=estimator, new=refitted))


def _chosen(loss: LossLike | None, params: Params) -> Loss | None:
    """The loss that takes the place of the model's own, if there is one."""
    if loss is None and params:
        raise ValueError(f"unknown argument {next(iter(params))!r}; a loss's parameters need loss=")
    return None if loss is None else catalogue.loss(loss, **params)
