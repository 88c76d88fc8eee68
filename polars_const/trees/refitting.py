"""Work out the best constants for a model's leaves, and have them written into a copy."""

import importlib
from numbers import Real
from typing import Any, Protocol

import numpy as np

from polars_const import catalogue
from polars_const.baselines.holdout.intercepts import blended_intercepts
from polars_const.solvers.label_solvers import ClassShares, Mode
from polars_const.solvers.links import Identity, Log, Logit
from polars_const.solvers.means import Rate, Share
from polars_const.trees import features as inputs
from polars_const.trees import start_table
from polars_const.trees.goal import Goal, Problem, advanced, require_steps
from polars_const.trees.model import Fitted, Floats, Ids, Model, Tree
from polars_const.trees.note import Note, digest
from polars_const.trees.rates import Rates, given_rates, unknown_rate

BOOSTED_ROWS, TREE_ROWS, FOREST_ROWS = 30, 5, 0.01  # the default prior, chosen on held-out loss
RENEWALS = 20  # of the delta of scikit-learn's Huber loss, which depends on the start


class Writer(Protocol):
    """The module `to_LIBRARY`, which takes the reader in `from_LIBRARY`."""

    def place(self, model: Any, start: Floats, offset: bool) -> tuple[Floats, Floats]:
        """The origin to store for a start value, and the part to fold into the first round."""

    def write(self, model: Any, origin: Floats, trees: list[Tree], note: Note) -> Fitted:
        """A copy of the model with this origin and these trees' values."""


def build(goal: Goal, learning_rate: Rates | None, prior: float | None) -> Fitted:
    """The refitted copy, once its own predictions have been checked."""
    model, offset = goal.model, goal.labels.offset is not None
    require_refittable(goal, prior)
    writer: Writer = importlib.import_module(type(model).__module__.replace(".libraries.", ".to_"))
    rates = given_rates(model, learning_rate)
    if model.boosted:
        origin, folded = writer.place(model, best_start(goal), offset)
        trees = boosted_trees(goal, origin, folded, rates, prior)
    else:
        origin, folded, trees = model.origin, model.origin, plain_trees(goal, prior)
    earlier = model.noted(slice(None))
    loss = (earlier and earlier.loss) if goal.own else goal.losses[0]
    note = Note(
        {digest(tree.values[tree.leaves]): tree.rate or 1.0 for tree in trees},
        folded.tolist(),
        offset,
        None if model.classes and not model.boosted else loss,
    )
    copy = writer.write(model, origin, trees, note)
    again = inputs.read(copy, model.missing)
    rounding = float(np.finfo(model.precision).eps) ** 0.5  # of the way through a link and back
    if not np.allclose(again.origin, origin, rounding, rounding):
        raise model.refusal("start value", f"it keeps {again.origin} in place of {origin}")
    inputs.check(again, goal.X, again.origin, trees)
    return copy


def require_refittable(goal: Goal, prior: float | None) -> None:
    """Refuse what has no best leaves, or could not keep them."""
    model, labels = goal.model, goal.labels
    if prior is not None and not (isinstance(prior, Real) and prior >= 0):
        raise ValueError(f"prior must be a number >= 0, got {prior!r}")
    if not model.trees:
        raise ValueError("the model has no trees")
    if not len(y := labels.y[labels.used]):
        raise ValueError("no row has a label and a weight")
    if len(bad := y[~np.isfinite(y)]):
        raise goal.losses[0].error("y must be finite to refit", bad[0])
    require_steps(model, goal.losses)
    model.require_refittable(goal.sample)


def best_start(goal: Goal) -> Floats:
    """The best constant of each output."""
    start = goal.model.origin
    if goal.softmax:
        start = start_table.best_softmax(goal)
    else:
        for _ in range(1 if goal.model.objective.huber_share is None else RENEWALS):
            start = start_table.compare_steps(goal, start)[0]
    if not np.isfinite(start).all():
        rule = "the best start must be finite, so y needs every class, or a count above 0"
        raise goal.losses[0].error(rule, start.tolist())
    return start


def default_prior(model: Model, problem: Problem) -> float:
    """The weight of some average rows: more of them where events are rare, and each says less."""
    w = np.ones(len(problem.y)) if problem.w is None else problem.w
    if not model.boosted:
        return float(w.mean() * (TREE_ROWS if len(model.trees) == 1 else FOREST_ROWS))
    link, even = problem.loss.definition.link, 1 / max(2, len(model.classes or ()))
    share = even
    if isinstance(link, Logit):
        share = np.average(problem.y, weights=w)
    elif isinstance(link, Log):
        assert problem.offset is not None
        share = min(0.5, np.average(problem.y > 0, weights=w))
        w = w * np.exp((2 - link.power) * problem.offset)  # a row weighs its expected amount
    return float(w.mean() * BOOSTED_ROWS * even * (1 - even) / (share * (1 - share)))


def blended(problem: Problem, ids: Ids, tree: Tree, prior: float) -> Floats:
    """Each leaf's best constant, pulled toward the tree's."""
    assert problem.offset is not None
    loss, y, w, offset = problem.loss, problem.y, problem.w, problem.offset
    return blended_intercepts(loss, ids, len(tree.values), y, w, offset, prior)


def boosted_trees(
    goal: Goal,
    origin: Floats,
    folded: Floats,
    rates: list[float | None],
    prior: float | None,
) -> list[Tree]:
    """Round by round, each leaf takes its best step from the rounds as refitted so far."""
    model, used = goal.model, goal.labels.used
    trees: list[Tree] = []
    known = [
        rate or tree.rate or model.usual_rate for rate, tree in zip(rates, model.trees, strict=True)
    ]
    final = [rate or unknown_rate(model, i) for i, rate in enumerate(known)]
    raw = goal.raw(origin)
    problems = goal.given(raw + folded[:, None])
    priors = [default_prior(model, each) if prior is None else prior for each in problems]
    for members in inputs.routed(model, goal.X, range(model.trees[-1].round + 1)):
        if trees:
            problems, folded = goal.given(raw), np.zeros_like(folded)
        for i, ids in members:
            tree, columns = model.trees[i], []
            for k in tree.outputs:
                steps = blended(problems[k], ids[used], tree, priors[k]) / model.objective.scale
                if not np.isfinite(steps).all():
                    rule = (
                        f"prior must be above 0, since a leaf of tree {i} has no finite best step"
                    )
                    raise problems[k].loss.error(rule, priors[k])
                columns.append(final[i] * steps + folded[k] / model.parallel)
            values = np.column_stack(columns).astype(model.precision).astype(np.float64)
            trees.append(tree._replace(values=values, rate=final[i]))
        raw = advanced(raw, ((trees[i], ids[used]) for i, ids in members))
    return trees


def plain_trees(goal: Goal, prior: float | None) -> list[Tree]:
    """Each tree on its own. A classifier's outputs are the means of its classes' indicators."""
    model, loss = goal.model, goal.losses[0]
    # Under these, the best value of a plain leaf is a mean, or is read off the classes' shares.
    if isinstance(loss.definition.solver, Rate | Share | ClassShares | Mode):
        loss = catalogue.loss("mse")
    elif model.classes or loss.definition.link != Identity():
        why = (
            "they can hold class shares, means, and the constants of losses with the identity link"
        )
        raise model.refusal(f"leaves under {loss.name}", why)
    zeros, trees = np.zeros(len(goal.problems[0].y)), []
    problems = [each._replace(loss=loss, offset=zeros) for each in goal.problems]
    prior = default_prior(model, problems[0]) if prior is None else prior
    for [(i, ids)] in inputs.routed(model, goal.X, range(len(model.trees))):
        columns = [blended(each, ids[goal.labels.used], model.trees[i], prior) for each in problems]
        trees.append(model.trees[i]._replace(values=np.column_stack(columns)))
    return trees
