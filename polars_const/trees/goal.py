"""What each output of a model is fitted to: a loss, and rows with a target, weight and offset.

Raw predictions are held as an array of outputs by rows.
"""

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
from polars_const.trees.model import Model
from polars_const.trees.records import Sample, Tree
from polars_const.trees.targets import read_targets

LOG_LOSS = catalogue.loss("log_loss")


class Goal:
    """A model's outputs on the user's rows, under its own loss or under `loss`.

    X, `weight` and `offset` may be None. Rows that plainly lack a weight or an offset of the
    model's training are refused.

    Attributes:
        own: Whether the loss is the model's own.
        softmax: Whether the outputs are the raw scores of classes, which share one loss.
        problems: For each output, its rows with no offset. A class's y is 1 or 0.
        start: For each output, the model's raw prediction before any step, apart from an offset.
    """

    def __init__(
        self,
        model: Model,
        X: Matrix,
        *,
        y: Values,
        weight: Values,
        offset: Values,
        loss: Loss | None = None,
    ) -> None:
        self.model = model
        self.X = X
        self.own = loss is None
        outputs = range(model.outputs)
        if loss is None:
            self.losses = [own_loss(model, output) for output in outputs]
        else:
            _check_other_loss(model, loss)
            self.losses = [loss] * model.outputs
        self.softmax = model.boosted and self.losses[0].definition.target is Target.SHARES
        self.targets = read_targets(model, X, y=y, weight=weight, offset=offset)
        self.has_offset = offset is not None
        self._check_weights()
        self.problems = [self._problem(output) for output in outputs]
        self.folded = model.folded(self.targets if len(self.targets.y) else None)
        self.unfolded_start = model.unfolded_start(self.has_offset)
        self.start = self.unfolded_start + self.folded.values
        self._check_training_inputs()

    def _check_weights(self) -> None:
        weight = self.targets.weight
        if weight is None:
            return
        bad = weight[AMOUNT.excludes(weight) | np.isnan(weight)]
        if len(bad):
            raise self.losses[0].error(f"weights must be {AMOUNT}", bad[0])

    def _check_training_inputs(self) -> None:
        note = self.model.note_on_start
        if note is not None:
            if note.offset and not self.has_offset:
                raise self.model.needs_offset("it was refitted with one")
        elif self.X is not None and self.model.trees and len(self.targets.y):
            self.model.require_training_inputs(self.sample())

    def _problem(self, output: int) -> Problem:
        """One output's rows, with no offset."""
        model = self.model
        objective = model.objective
        y = np.ascontiguousarray(self.targets.y[:, output % model.targets])
        if model.classes:
            positive_class = output if model.outputs > 1 else 1
            y = (y == positive_class).astype(np.float64)
        loss = LOG_LOSS if self.softmax else self.losses[output]
        numeric.check(loss, "y", y)
        weight = objective.weights(y, self.targets.weight)
        problem = Problem(loss=loss, y=y, weight=weight, scale=objective.scale)
        if not (self.own and objective.relative):
            return problem
        given_weight = np.ones(len(y)) if weight is None else weight
        divisor = np.fmax(1, np.abs(y)) ** objective.relative
        return problem._replace(weight=given_weight / divisor, given_weight=given_weight)

    def all_classes(self) -> Problem:
        """The rows of a tree or forest classifier, under a loss on labels."""
        return Problem(
            loss=self.losses[0],
            y=self.targets.y[:, 0].astype(np.uint32),
            weight=self.targets.weight,
            classes=pl.Series(self.model.classes),
        )

    def raw(self, constants: Floats) -> Floats:
        """The raw predictions of a constant for each output, plus each row's offset."""
        if self.targets.offset is None:
            return np.repeat(constants[:, None], len(self.targets.y), axis=1)
        return np.ascontiguousarray(self.targets.offset + constants[:, None])

    def steps_from(self, raw: Floats) -> list[Problem]:
        """The problem of each output's next step. None of them shares memory with `raw`."""
        if self.softmax:
            return self._softmax_steps_from(raw)
        steps = []
        for problem, predicted in zip(self.problems, raw, strict=True):
            loss = self._loss_of_round(problem, predicted)
            steps.append(problem._replace(loss=loss, offset=predicted * problem.scale))
        return steps

    def _softmax_steps_from(self, raw: Floats) -> list[Problem]:
        """Each class's step, as a log loss of that class against all the others."""
        actual = self.of_actual_class(raw)
        steps = []
        for problem, own, others in zip(self.problems, raw, _log_sum_of_others(raw), strict=True):
            loss_of_others = (1 - problem.y) * (others - actual)
            steps.append(problem._replace(offset=own - others, loss_of_others=loss_of_others))
        return steps

    def of_actual_class(self, raw: Floats) -> Floats:
        """Each row's raw prediction for the class that it has."""
        classes = self.targets.y[:, 0].astype(np.intp)
        return np.asarray(raw[classes, np.arange(len(classes))])

    def _loss_of_round(self, problem: Problem, predicted: Floats) -> Loss:
        """The loss of one round. scikit-learn's Huber takes delta from the residuals."""
        share = self.model.objective.huber_share
        if share is None or not self.own:
            return problem.loss
        sizes = np.abs(problem.y - predicted)
        delta = np.quantile(sizes, share, method="inverted_cdf", weights=problem.weight)
        if not delta > 0:
            raise self.model.refusal("'huber'", f"these rows give it a delta of {delta}")
        return catalogue.loss("huber", delta=float(delta))

    def hessians(self, problem: Problem) -> Column | None:
        """What each row would add to the weight that its leaf records, if that is known."""
        trained = self.model.trained
        factor = trained.recorded
        if factor is None or (trained.any_link and not self.own):
            return None
        weight = problem.weight if problem.given_weight is None else problem.given_weight
        if weight is None:
            weight = np.broadcast_to(1.0, len(problem.y))
        if not self.model.records_hessians or problem.offset is None:
            return weight

        def recorded(weight: Floats, y: Floats, raw: Floats) -> Floats:
            return factor * weight * trained.hessians(y, raw)

        return Lazy(recorded, weight, problem.y, problem.offset)

    def sample(self) -> Sample:
        """The rows of X beside the first tree."""
        ids = self.model.leaf_ids(self.X, range(1))[:, 0].astype(np.intp)
        first_step = self.steps_from(self.raw(self.start))[0]
        hessians = self.hessians(first_step)
        if hessians is not None:
            hessians = stored(hessians)
        return Sample(X=self.X, targets=self.targets, ids=ids, hessians=hessians)


def own_loss(model: Model, output: int) -> Loss:
    """The loss that the model trains an output on."""
    losses = model.objective.losses
    if not losses:
        why = "no loss here matches it, so `leaves` and `refit` need loss="
        raise model.refusal(f"objective {model.objective.name!r}", why)
    return losses[output % len(losses)]


def _check_other_loss(model: Model, loss: Loss) -> None:
    """Refuse a loss in place of the model's, unless its leaves can be read under that loss."""
    definition = loss.definition
    objective = model.objective
    if not model.boosted:
        # Two classes can be judged by the share of the second, under a loss of numbers.
        if definition.on_labels != bool(model.classes) and len(model.classes or ()) != 2:
            kind = "a loss on labels" if model.classes else "a numeric loss"
            raise loss.error(f"this model's leaves need {kind}", f"a loss of a {definition.target}")
        return
    require_steps(model, [loss])
    assert definition.link is not None
    if objective.losses and not objective.any_link:
        own_link = objective.losses[0].definition.link or Identity()
        if definition.link != own_link:
            rule = f"the steps of {objective.name!r} need the {own_link.name} link"
            raise loss.error(rule, definition.link.name)
    elif definition.on_labels and not (model.classes and model.outputs > 1):
        raise model.refusal(f"{objective.name!r} leaves under {loss.name}", "it has no classes")


def require_steps(model: Model, losses: Sequence[Loss]) -> None:
    """Refuse a boosted model under a loss that has no best step."""
    if model.boosted and losses[0].definition.link is None:
        what = f"{model.objective.name!r} leaves under {losses[0].name}"
        raise model.refusal(what, "that loss has no intercept")


def _log_sum_of_others(raw: Floats) -> Floats:
    """For each class, ln of the sum of exp(raw) over the other classes, with no cancellation."""
    nothing = np.full_like(raw[:1], -np.inf)

    def of_earlier_classes(classes: Floats) -> Floats:
        return np.logaddexp.accumulate(np.vstack([nothing, classes[:-1]]))

    of_later_classes = of_earlier_classes(raw[::-1])[::-1]
    return np.asarray(np.logaddexp(of_earlier_classes(raw), of_later_classes))


def output_names(model: Model) -> pl.Series:
    """Each output's class, or its number, as text."""
    names: Sequence[object] = range(model.outputs)
    if model.classes:
        names = model.classes[-model.outputs :]  # a single output is that of the last class
    elif model.positive is not None:
        names = [model.positive]
    return pl.Series("output", names).cast(pl.String)


def advance(raw: Floats, tree: Tree, ids: Ids) -> None:
    """Add a tree's leaves, for rows with these leaf ids, to their raw predictions."""
    for values, output in zip(tree.values.T, tree.outputs, strict=True):
        raw[output] += values.take(ids)
