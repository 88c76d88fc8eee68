"""Work out new values for a model's start and leaves, and have them written into a copy.

A leaf with evidence W moves Z = W / (W + prior) of the way to its best constant.
"""

from numbers import Real

import numpy as np

from polars_const import catalogue
from polars_const.catalogue import Target
from polars_const.groups.columns import Column, Lazy, same, stored
from polars_const.per_group import numeric
from polars_const.solvers.label_solvers import ClassShares, Mode
from polars_const.solvers.links import Identity, Log, Logit
from polars_const.solvers.means import Rate, Share
from polars_const.trees import features, libraries, start_table
from polars_const.trees.aliases import Fitted, Floats, Ids, Rates
from polars_const.trees.goal import Goal, advance, require_steps
from polars_const.trees.judge import Problem
from polars_const.trees.model import Tree
from polars_const.trees.note import Note, digest
from polars_const.trees.objective import event_variance

# The default prior, in typical rows, as chosen on held-out loss by benchmarks/refit_*.py.
OWN_LOSS_ROWS = 100
BOOSTED_ROWS, TREE_ROWS, FOREST_ROWS = 30, 5, 0.01  # under another loss
RENEWALS = 20  # of the delta of scikit-learn's Huber loss, which depends on the start


def build(goal: Goal, learning_rate: Rates | None, prior: float | None) -> Fitted:
    """The refitted copy, once its own predictions have been checked."""
    model = goal.model
    require_refittable(goal, prior)
    rates = model.rates(learning_rate)
    if model.boosted:
        start, priors = new_start(goal, prior)
        folded = start - model.unfolded_start(goal.has_offset)
        trees = boosted_trees(goal, folded, rates, priors)
    else:
        folded, trees = np.zeros(model.outputs), plain_trees(goal, prior)
    earlier = model.noted(slice(None))
    loss = (earlier and earlier.loss) if goal.own else goal.losses[0]
    noted_rates = {digest(tree.values[tree.leaves]): tree.rate or 1.0 for tree in trees}
    shares = model.classes and not model.boosted  # which they stay, whatever the loss
    note = Note(noted_rates, folded.tolist(), goal.has_offset, None if shares else loss)
    copy = model.write(trees, note)
    features.check(libraries.read(copy, model.missing), goal.X, trees)
    return copy


def require_refittable(goal: Goal, prior: float | None) -> None:
    """Refuse what has no best leaves, or could not keep them."""
    model, y = goal.model, goal.targets.y
    if prior is not None and not (isinstance(prior, Real) and prior >= 0):
        raise ValueError(f"prior must be a number >= 0, got {prior!r}")
    if not model.trees:
        raise ValueError("the model has no trees")
    if not len(y):
        raise ValueError("no row has a label and a weight")
    if len(bad := y[~np.isfinite(y)]):
        raise goal.losses[0].error("y must be finite to refit", bad[0])
    require_steps(model, goal.losses)
    model.require_refittable(goal.sample())


def keeps_its_loss(goal: Goal) -> bool:
    """Whether the stored leaves were fitted to the goal's loss, or to one with the same best."""
    objective, ours = goal.model.objective, goal.losses[0].definition
    if goal.own or (goal.model.classes and not goal.model.boosted):  # those stay class shares
        return True
    if len(objective.losses) != 1 or objective.relative or objective.huber_share:
        return False
    theirs = objective.losses[0].definition
    alike = ours.target is theirs.target is Target.REAL and ours.solver == theirs.solver
    return alike or goal.losses[0] == objective.losses[0]


def priors_of(goal: Goal, problems: list[Problem], prior: float | None) -> list[float]:
    """For each output's problem, the user's prior or else the default."""
    if keeps_its_loss(goal):
        rows: float = OWN_LOSS_ROWS
    elif goal.model.boosted:
        rows = BOOSTED_ROWS
    else:
        rows = TREE_ROWS if len(goal.model.trees) == 1 else FOREST_ROWS
    return [rows * typical_row(each) if prior is None else prior for each in problems]


def new_start(goal: Goal, prior: float | None) -> tuple[Floats, list[float]]:
    """The start of a boosted copy, and each output's prior.

    Under the model's own loss, the start moves only as far as an average leaf does. The stored
    steps already make up for a poor start, and what is kept of them would do so a second time.
    """
    best = goal.start
    for _ in range(1 if goal.model.objective.huber_share is None else RENEWALS):
        best = start_table.compared(goal, best)[0]
    if not np.isfinite(best).all():
        rule = "the best start must be finite, so y needs every class, or a count above 0"
        raise goal.losses[0].error(rule, best.tolist())
    problems = goal.steps_from(goal.raw(best))
    priors = priors_of(goal, problems, prior)
    if not keeps_its_loss(goal):
        return best, priors
    leaves = np.mean([len(tree.values[tree.leaves]) for tree in goal.model.trees])
    weight = sum(stored(evidence(each)).sum() for each in problems) / leaves
    z = weight / (weight + sum(priors))
    return z * best + (1 - z) * goal.start, priors


def boosted_trees(
    goal: Goal, folded: Floats, rates: list[float | None], priors: list[float]
) -> list[Tree]:
    """Round by round, each leaf moves toward its best step from the rounds as refitted so far."""
    model, used, own = goal.model, goal.targets.used, keeps_its_loss(goal)
    trees: list[Tree] = []
    raw, was_folded = goal.raw(model.unfolded_start(goal.has_offset)), goal.folded.values
    for members in features.routed(model, goal.X, range(model.trees[-1].round + 1)):
        if trees:
            folded = was_folded = np.zeros(model.outputs)
        problems = goal.steps_from(raw if trees else raw + folded[:, None])
        for i, ids in members:
            tree, columns = model.trees[i], []
            if not (rate := rates[i] or model.usual_rate):
                why = "the model does not keep that tree's learning rate; pass learning_rate="
                raise model.refusal(f"tree {i}", why)
            for applied, k in zip(tree.values.T, tree.outputs, strict=True):
                steps = (applied - was_folded[k] / model.parallel) / rate
                steps = new_values(problems[k], ids[used], steps, own, priors[k])
                if not np.isfinite(steps).all():
                    why = f"a leaf of tree {i} has no finite best step"
                    raise problems[k].loss.error(f"prior must be above 0, since {why}", priors[k])
                columns.append(rate * steps + folded[k] / model.parallel)
            values = np.column_stack(columns).astype(model.precision).astype(np.float64)
            trees.append(tree._replace(values=values, rate=rate))
            advance(raw, trees[i], ids[used])
    return trees


def plain_trees(goal: Goal, prior: float | None) -> list[Tree]:
    """Each tree on its own. A classifier's outputs are the means of its classes' indicators."""
    model, loss, own = goal.model, goal.losses[0], keeps_its_loss(goal)
    # Under these, the best value of a plain leaf is a mean, or is read off the classes' shares.
    if isinstance(loss.definition.solver, Rate | Share | ClassShares | Mode):
        loss = catalogue.loss("mse")
    elif model.classes or loss.definition.link != Identity():
        why = "they hold class shares, means, or the constants of losses with the identity link"
        raise model.refusal(f"leaves under {loss.name}", why)
    problems = [each._replace(loss=loss) for each in goal.problems]
    priors, trees = priors_of(goal, problems, prior), []
    for [(i, ids)] in features.routed(model, goal.X, range(len(model.trees))):
        tree, ids = model.trees[i], ids[goal.targets.used]
        values, leaves = tree.values.copy(), len(tree.values[tree.leaves])
        for k, problem in enumerate(problems):
            values[:, k] = new_values(problem, ids, tree.values[:, k], own, priors[k])
            # The root is the tree's start, and moves as far as an average leaf does.
            root = tree.values[:1, k]
            values[:1, k] = new_values(problem, 0 * ids, root, own, priors[k] * leaves)
        trees.append(tree._replace(values=values))
    return trees


def new_values(problem: Problem, ids: Ids, old: Floats, own: bool, prior: float) -> Floats:
    """One output's leaves. They move from their old values, if those are of the same loss."""
    origins = old if own else np.full(len(old), best_of_all(problem))
    return moved(problem, ids, origins, prior)


def evidence(problem: Problem) -> Column:
    """What each row adds to the W of its leaf: its weight, times how much it says about a step.

    Under a log link that is its expected amount. Under a logit it is 4p(1 - p), so that a leaf
    whose rows the model is already sure of does not run toward infinity.
    """
    link, raw = problem.loss.definition.link, problem.offset
    w = np.broadcast_to(1.0, len(problem.y)) if problem.w is None else problem.w
    if raw is not None and isinstance(link, Log):
        return Lazy(lambda w, raw: w * np.exp((2 - link.power) * raw), w, raw)
    if raw is not None and isinstance(link, Logit):
        return Lazy(lambda w, raw: w * 4 * event_variance(link.scale * raw), w, raw)
    return w


def typical_row(problem: Problem) -> float:
    """The evidence of one row, which is the unit of the default prior.

    Under a link, a few rows may carry most of the weight or the amount, as class weights and
    large claims do. The typical row is then one of those. An event counts as four rows, as it
    does in `evidence` under a logit.
    """
    link, raw = problem.loss.definition.link, problem.offset
    w = np.ones(len(problem.y)) if problem.w is None else problem.w
    if raw is None or not isinstance(link, Log | Logit):
        return float(w.mean())
    if isinstance(link, Log):
        w = w * problem.y * np.exp((1 - link.power) * raw) / 4
    return float(np.average(w, weights=w / w.max()))


@np.errstate(all="ignore")
def moved(problem: Problem, ids: Ids, values: Floats, prior: float) -> Floats:
    """Each leaf's value, moved toward the best one for the rows with that leaf id."""
    loss, link = problem.loss, numeric.link_of(problem.loss)
    leaves = problem.by_leaf(ids, len(values))
    best, weight = numeric.intercept(loss, leaves), leaves.sum(same, evidence(problem))
    z = weight / (weight + prior) if prior else np.ones(len(values))
    # What moves is the prediction for a row of average offset, which one class leaves finite.
    offset = leaves.average(leaves.c) if leaves.c is not None else 0
    mixed = link.mix(best + offset, values * problem.scale + offset, z, 1 - z) - offset
    return np.where((leaves.sizes > 0) & (z > 0), mixed / problem.scale, values)


def best_of_all(problem: Problem) -> float:
    """The best value for a leaf that holds all the rows."""
    rows = problem.by_leaf(np.zeros(len(problem.y), np.uint8), 1)
    return float(numeric.intercept(problem.loss, rows)[0]) / problem.scale
