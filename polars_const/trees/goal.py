"""What each output of a model is fitted to: a loss, and rows with a target, weight and offset."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from polars_const import catalogue
from polars_const.catalogue import Loss, Target
from polars_const.groups.columns import Column, Lazy, stored
from polars_const.per_group import numeric
from polars_const.solvers.links import Identity
from polars_const.solvers.rules import AMOUNT
from polars_const.trees.aliases import Floats, Ids, Matrix, Values
from polars_const.trees.judge import Problem
from polars_const.trees.model import Model, Sample, Tree
from polars_const.trees.targets import read_targets

LOG_LOSS = catalogue.loss("log_loss")


class Goal:
    """A model's outputs on the user's rows, under its own loss or under `loss`.

    X, `weight` and `offset` may be None. Rows that plainly lack a weight or an offset
    of the model's training are refused.

    Attributes:
        problems: For each output, its rows with no offset. A class's y is 1 or 0.
        start: For each output, the model's raw prediction before any step, apart from an offset.
    """

    def __init__(
        self, model: Model, X: Matrix, y: Values, weight: Values, offset: Values, loss: Loss | None
    ) -> None:
        self.model, self.X, self.own = model, X, loss is None
        self.losses = [
            own_loss(model, k) if loss is None else other_loss(model, k, loss)
            for k in range(model.outputs)
        ]
        self.targets = targets = read_targets(model, X, y, weight, offset)
        self.softmax = model.boosted and self.losses[0].definition.target is Target.SHARES
        w, self.has_offset = targets.weight, targets.offset is not None
        if w is not None and len(bad := w[AMOUNT.excludes(w) | np.isnan(w)]):
            raise self.losses[0].error(f"weights must be {AMOUNT}", bad[0])
        self.problems = [*map(self.problem, range(model.outputs))]
        self.folded = model.folded(targets if len(targets.y) else None)
        self.start = model.unfolded_start(self.has_offset) + self.folded.values
        if (note := model.noted(slice(1))) and note.offset and not self.has_offset:
            raise model.needs_offset("it was refitted with one")
        if note is None and X is not None and model.trees and len(targets.y):
            model.require_training_inputs(self.sample())

    def problem(self, output: int) -> Problem:
        """One output's rows, with no offset."""
        model, objective = self.model, self.model.objective
        y = np.ascontiguousarray(self.targets.y[:, output % model.targets])
        if model.classes:
            y = (y == (output if model.outputs > 1 else 1)).astype(np.float64)
        loss = LOG_LOSS if self.softmax else self.losses[output]
        numeric.check(loss, "y", y)
        plain = Problem(loss, y, objective.weights(y, self.targets.weight), scale=objective.scale)
        if not (self.own and objective.relative):
            return plain
        mass = np.ones(len(y)) if plain.w is None else plain.w
        return plain._replace(w=mass / np.fmax(1, np.abs(y)) ** objective.relative, mass=mass)

    def all_classes(self) -> Problem:
        """The rows of a tree or forest classifier, under a loss on labels."""
        y, classes = self.targets.y[:, 0].astype(np.uint32), pl.Series(self.model.classes)
        return Problem(self.losses[0], y, self.targets.weight, classes=classes)

    def raw(self, constants: Floats) -> Floats:
        """A constant for each output, plus each row's offset: outputs by rows."""
        if self.targets.offset is None:
            return np.repeat(constants[:, None], len(self.targets.y), axis=1)
        return np.ascontiguousarray(self.targets.offset + constants[:, None])

    def steps_from(self, raw: Floats) -> list[Problem]:
        """The problem of each output's next step, from raw predictions that it does not share."""
        if self.softmax:
            others, hit = log_sum_of_others(raw), self.of_actual_class(raw)
            each = zip(self.problems, raw - others, others - hit, strict=True)
            return [x._replace(offset=odds, rest=(1 - x.y) * rest) for x, odds, rest in each]
        scale, pairs = self.model.objective.scale, zip(self.problems, raw, strict=True)
        return [x._replace(loss=self.renewed(x, own), offset=own * scale) for x, own in pairs]

    def of_actual_class(self, raw: Floats) -> Floats:
        """Each row's raw prediction for the class that it has."""
        return np.asarray(raw[self.targets.y[:, 0].astype(np.intp), np.arange(raw.shape[1])])

    def renewed(self, problem: Problem, raw: Floats) -> Loss:
        """The loss of one round. scikit-learn's Huber takes delta from the residuals."""
        if (share := self.model.objective.huber_share) is None or not self.own:
            return problem.loss
        delta = np.quantile(abs(problem.y - raw), share, method="inverted_cdf", weights=problem.w)
        if not delta > 0:
            raise self.model.refusal("'huber'", f"these rows give it a delta of {delta}")
        return catalogue.loss("huber", delta=float(delta))

    def hessians(self, problem: Problem) -> Column | None:
        """What each row would add to the weight that its leaf records, if that is known."""
        model, trained, y = self.model, self.model.trained, problem.y
        if (factor := trained.recorded) is None or (trained.any_link and not self.own):
            return None
        w = problem.w if problem.mass is None else problem.mass
        w = np.broadcast_to(1.0, len(y)) if w is None else w
        if not model.records_hessians or problem.offset is None:
            return w
        return Lazy(lambda w, *row: factor * w * trained.hessians(*row), w, y, problem.offset)

    def sample(self) -> Sample:
        """The rows of X beside the first tree."""
        ids = self.model.leaf_ids(self.X, range(1))[:, 0].astype(np.intp)
        hessians = self.hessians(self.steps_from(self.raw(self.start))[0])
        return Sample(self.X, self.targets, ids, None if hessians is None else stored(hessians))


def own_loss(model: Model, output: int) -> Loss:
    """The loss that the model trains an output on."""
    if not (losses := model.objective.losses):
        why = "no loss here matches it, so `leaves` and `refit` need loss="
        raise model.refusal(f"objective {model.objective.name!r}", why)
    return losses[output % len(losses)]


def other_loss(model: Model, output: int, loss: Loss) -> Loss:
    """A loss in place of the model's. A boosted model's steps make sense only under its link."""
    definition, objective = loss.definition, model.objective
    if not model.boosted:
        if definition.on_labels != bool(model.classes) and len(model.classes or ()) != 2:
            kind = "a loss on labels" if model.classes else "a numeric loss"
            raise loss.error(f"this model's leaves need {kind}", f"a loss of a {definition.target}")
        return loss
    require_steps(model, [loss])
    assert definition.link is not None
    if objective.losses and not objective.any_link:
        link = own_loss(model, output).definition.link or Identity()
        if definition.link != link:
            rule = f"the steps of {objective.name!r} need the {link.name} link"
            raise loss.error(rule, definition.link.name)
    elif definition.on_labels and not (model.classes and model.outputs > 1):
        raise model.refusal(f"{objective.name!r} leaves under {loss.name}", "it has no classes")
    return loss


def require_steps(model: Model, losses: Sequence[Loss]) -> None:
    """Refuse a boosted model under a loss that has no best step."""
    if model.boosted and losses[0].definition.link is None:
        what = f"{model.objective.name!r} leaves under {losses[0].name}"
        raise model.refusal(what, "that loss has no intercept")


def log_sum_of_others(raw: Floats) -> Floats:
    """For each class, ln of the sum of exp(raw) over the other classes, with no cancellation."""
    nothing = np.full_like(raw[:1], -np.inf)
    earlier = np.logaddexp.accumulate(np.vstack([nothing, raw[:-1]]))
    later = np.logaddexp.accumulate(np.vstack([nothing, raw[:0:-1]]))[::-1]
    return np.asarray(np.logaddexp(earlier, later))


def output_names(model: Model) -> pl.Series:
    """Each output's class, or its number, as text."""
    names: Sequence[object] = range(model.outputs)
    if model.classes:
        names = model.classes if model.outputs > 1 else model.classes[1:] or model.classes
    elif model.positive is not None:
        names = [model.positive]
    return pl.Series("output", names).cast(pl.String)


def advance(raw: Floats, tree: Tree, ids: Ids) -> None:
    """Add a tree's leaves, for rows with these leaf ids, to raw predictions: outputs by rows."""
    for values, k in zip(tree.values.T, tree.outputs, strict=True):
        raw[k] += values.take(ids)
