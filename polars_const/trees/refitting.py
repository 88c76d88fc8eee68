"""Work out new values for a model's start and leaves, and have them written into a copy."""

from numbers import Real

import numpy as np

from polars_const import catalogue
from polars_const.catalogue import Loss, Target
from polars_const.groups.columns import stored
from polars_const.solvers.label_solvers import ClassShares, Mode
from polars_const.solvers.links import Identity
from polars_const.solvers.means import Rate, Share
from polars_const.trees import features, libraries, shrinkage, start_table
from polars_const.trees.aliases import Fitted, Floats, Ids, Rates
from polars_const.trees.goal import Goal, advance, require_steps
from polars_const.trees.judge import Problem
from polars_const.trees.note import Note, digest
from polars_const.trees.records import Tree

# The default prior, in typical rows, as chosen on held-out loss by benchmarks/refit_*.py.
OWN_LOSS_ROWS = 100
# Under another loss:
BOOSTED_ROWS = 30
TREE_ROWS = 5
FOREST_ROWS = 0.01

RENEWALS = 20  # of the delta of scikit-learn's Huber loss, which depends on the start


def build(goal: Goal, learning_rate: Rates | None, prior: float | None) -> Fitted:
    """The refitted copy, once its own predictions have been checked."""
    model = goal.model
    _require_refittable(goal, prior)
    rates = model.rates(learning_rate)
    if model.boosted:
        start, priors = _new_start(goal, prior)
        folded = start - goal.unfolded_start
        trees = _boosted_trees(goal, folded, rates, priors)
    else:
        folded = np.zeros(model.outputs)
        trees = _plain_trees(goal, prior)
    note = Note(
        rates={digest(tree.leaf_values): tree.rate or 1.0 for tree in trees},
        folded=folded.tolist(),
        offset=goal.has_offset,
        loss=_loss_to_note(goal),
    )
    copy = model.write(trees, note)
    features.check(libraries.read(copy, model.missing), goal.X, trees)
    return copy


def _require_refittable(goal: Goal, prior: float | None) -> None:
    """Refuse what has no best leaves, or could not keep them."""
    y = goal.targets.y
    if prior is not None and not (isinstance(prior, Real) and prior >= 0):
        raise ValueError(f"prior must be a number >= 0, got {prior!r}")
    if not goal.model.trees:
        raise ValueError("the model has no trees")
    if not len(y):
        raise ValueError("no row has a label and a weight above 0, so there is nothing to refit on")
    bad = y[~np.isfinite(y)]
    if len(bad):
        raise goal.losses[0].error("y must be finite to refit", bad[0])
    require_steps(goal.model, goal.losses)
    goal.model.require_refittable(goal.sample())


def _loss_to_note(goal: Goal) -> Loss | None:
    """The loss that the copy's leaves are fitted to, or None if it is that of its training."""
    if goal.model.predicts_shares:  # which its leaves stay, whatever the loss
        return None
    if not goal.own:
        return goal.losses[0]
    earlier = goal.model.note_on_leaves
    return None if earlier is None else earlier.loss


def _keeps_its_loss(goal: Goal) -> bool:
    """Whether the stored leaves were fitted to the goal's loss, or to one with the same best."""
    if goal.own or goal.model.predicts_shares:
        return True
    objective = goal.model.objective
    if len(objective.losses) != 1 or objective.relative or objective.huber_share:
        return False
    if goal.losses[0] == objective.losses[0]:
        return True
    wanted = goal.losses[0].definition
    trained = objective.losses[0].definition
    return wanted.target == trained.target == Target.REAL and wanted.solver == trained.solver


def _priors(goal: Goal, problems: list[Problem], prior: float | None) -> list[float]:
    """For each output's problem, the user's prior or else the default."""
    if prior is not None:
        return [prior] * len(problems)
    if _keeps_its_loss(goal):
        rows: float = OWN_LOSS_ROWS
    elif goal.model.boosted:
        rows = BOOSTED_ROWS
    elif len(goal.model.trees) == 1:
        rows = TREE_ROWS
    else:
        rows = FOREST_ROWS
    return [rows * shrinkage.typical_row(problem) for problem in problems]


def _new_start(goal: Goal, prior: float | None) -> tuple[Floats, list[float]]:
    """The start of a boosted copy, and each output's prior.

    Under the model's own loss, the start moves only as far as an average leaf does. The stored
    steps already make up for a poor start, and what is kept of them would do so a second time.
    """
    best = goal.start
    for _ in range(1 if goal.model.objective.huber_share is None else RENEWALS):
        best = start_table.compared(goal, best).best
    if not np.isfinite(best).all():
        rule = "the best start must be finite, so y needs every class, or a count above 0"
        raise goal.losses[0].error(rule, best.tolist())
    problems = goal.steps_from(goal.raw(best))
    priors = _priors(goal, problems, prior)
    if not _keeps_its_loss(goal):
        return best, priors
    leaves_per_tree = np.mean([len(tree.leaf_values) for tree in goal.model.trees])
    evidence = sum(stored(shrinkage.evidence(problem)).sum() for problem in problems)
    evidence_per_leaf = evidence / leaves_per_tree
    credibility = evidence_per_leaf / (evidence_per_leaf + sum(priors))
    return credibility * best + (1 - credibility) * goal.start, priors


def _boosted_trees(
    goal: Goal, folded: Floats, rates: list[float | None], priors: list[float]
) -> list[Tree]:
    """Round by round, each leaf moves toward its best step from the rounds as refitted so far."""
    model = goal.model
    raw = goal.raw(goal.unfolded_start)
    # What the leaves of the current round hold of the start, before and after.
    old_folded = goal.folded.values
    new_folded = folded
    trees = []
    for members in features.routed(model, goal.X, range(model.rounds)):
        problems = goal.steps_from(raw + new_folded[:, None] if new_folded.any() else raw)
        for number, all_ids in members:
            tree = model.trees[number]
            ids = all_ids[goal.targets.used]
            rate = rates[number] or model.usual_rate
            if not rate:
                why = "the model does not keep that tree's learning rate; pass learning_rate="
                raise model.refusal(f"tree {number}", why)
            columns = []
            for applied, output in zip(tree.values.T, tree.outputs, strict=True):
                old = (applied - old_folded[output] / model.parallel) / rate
                steps = _new_values(goal, problems[output], ids, old=old, prior=priors[output])
                _require_finite(steps, problems[output].loss, tree=number, prior=priors[output])
                columns.append(rate * steps + new_folded[output] / model.parallel)
            values = np.column_stack(columns).astype(model.precision).astype(np.float64)
            trees.append(tree._replace(values=values, rate=rate))
            advance(raw, trees[-1], ids)
        old_folded = new_folded = np.zeros(model.outputs)
    return trees


def _require_finite(steps: Floats, loss: Loss, *, tree: int, prior: float) -> None:
    if not np.isfinite(steps).all():
        why = f"a leaf of tree {tree} has no finite best step"
        raise loss.error(f"prior must be above 0, since {why}", prior)


def _plain_trees(goal: Goal, prior: float | None) -> list[Tree]:
    """Each tree on its own. A classifier's outputs are the means of its classes' indicators."""
    model = goal.model
    loss = _loss_of_plain_leaves(goal)
    problems = [problem._replace(loss=loss) for problem in goal.problems]
    priors = _priors(goal, problems, prior)
    trees = []
    for [(number, all_ids)] in features.routed(model, goal.X, range(model.rounds)):
        tree = model.trees[number]
        ids = all_ids[goal.targets.used]
        values = tree.values.copy()
        for output, problem in enumerate(problems):
            old = tree.values[:, output]
            values[:, output] = _new_values(goal, problem, ids, old=old, prior=priors[output])
            # The root is the tree's start, and moves as far as an average leaf does.
            root_prior = priors[output] * len(tree.leaf_values)
            in_root = np.zeros_like(ids)
            values[:1, output] = _new_values(goal, problem, in_root, old=old[:1], prior=root_prior)
        trees.append(tree._replace(values=values))
    return trees


def _loss_of_plain_leaves(goal: Goal) -> Loss:
    """A loss with the identity link, whose best constants are the best leaves of a plain tree."""
    loss = goal.losses[0]
    # Under these, the best value of a plain leaf is a mean, or is read off the classes' shares.
    if isinstance(loss.definition.solver, Rate | Share | ClassShares | Mode):
        return catalogue.loss("mse")
    if goal.model.classes or loss.definition.link != Identity():
        why = "they hold class shares, means, or the constants of losses with the identity link"
        raise goal.model.refusal(f"leaves under {loss.name}", why)
    return loss


def _new_values(goal: Goal, problem: Problem, ids: Ids, *, old: Floats, prior: float) -> Floats:
    """One output's leaves. They move from their old values, if those are of the same loss."""
    origins = old if _keeps_its_loss(goal) else np.full(len(old), shrinkage.best_of_all(problem))
    return shrinkage.moved(problem, ids, origins, prior)
