"""What each output of a model is fitted to: a loss, and rows with a target, weight and offset."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from polars_const import catalogue
from polars_const.answers import numeric
from polars_const.catalogue import Loss, Target
from polars_const.groups.columns import Column, Lazy, stored
from polars_const.jit import frozen, kernel
from polars_const.rules import AMOUNT
from polars_const.solvers.links import Identity
from polars_const.trees.hessians import flat
from polars_const.trees.model import Floats, Ids, Matrix, Model, Sample, Tree
from polars_const.trees.targets import Values, read_targets

LOG_LOSS = catalogue.loss("log_loss")


class Problem(NamedTuple):
    """The used rows of one output.

    A relative loss is a plain one with smaller weights; `mass` then has the weights as they were.
    With the other classes fixed, cross-entropy is a log loss in one class plus a fixed `rest`.
    """

    loss: Loss
    y: Floats
    w: Floats | None
    mass: Floats | None = None
    offset: Floats | None = None  # on the scale of the loss's link
    rest: Floats | None = None

    def frame(self) -> pl.DataFrame:
        """The columns `y` and `w`."""
        return pl.DataFrame({"y": self.y, "w": self.w})


class Goal:
    """A model's outputs under its own loss or another, on some rows."""

    def __init__(
        self,
        model: Model,
        X: Matrix | None,
        y: Values,
        loss: Loss | None,
        weight: Values | None,
        offset: Values | None,
    ) -> None:
        self.model, self.X, self.own = model, X, loss is None
        self.losses = [
            own_loss(model, k) if loss is None else other_loss(model, k, loss)
            for k in range(model.outputs)
        ]
        rows = None if X is None else X.shape[0]
        self.labels = labels = read_targets(model, y, weight, offset, rows)
        self.softmax = model.boosted and self.losses[0].definition.target is Target.SHARES
        self.w = None if labels.weight is None else labels.weight[labels.used]
        if self.w is not None and len(bad := self.w[AMOUNT.excludes(self.w) | np.isnan(self.w)]):
            raise self.losses[0].error(f"weights must be {AMOUNT}", bad[0])
        self.problems = [*map(self.problem, range(model.outputs))]
        self.sample = self.beside_first_tree()

    def problem(self, output: int) -> Problem:
        """One output, with no offset."""
        model, objective, w = self.model, self.model.objective, self.w
        y = np.ascontiguousarray(self.labels.y[self.labels.used, output % model.targets])
        if model.classes:
            y = (y == (output if model.outputs > 1 else 1)).astype(np.float64)
        loss = LOG_LOSS if self.softmax else self.losses[output]
        numeric.check(loss, "y", y)
        factors = np.array([1, objective.positive_weight])
        if objective.unbalance:
            counts = np.bincount(y == 1, minlength=2).clip(1)
            factors = counts.max() / counts
        if (factors != 1).any():
            w = np.where(y == 1, factors[1], factors[0]) * (1 if w is None else w)
        if self.own and objective.relative:
            mass = np.ones(len(y)) if w is None else w
            return Problem(loss, y, mass / np.fmax(1, np.abs(y)) ** objective.relative, mass)
        return Problem(loss, y, w)

    def raw(self, constants: Floats) -> Floats:
        """These constants plus each used row's offset: outputs by rows."""
        offset, rows = self.labels.offset, len(self.problems[0].y)
        if offset is None:
            return np.repeat(constants[:, None], rows, axis=1)
        return np.ascontiguousarray(offset[:, self.labels.used] + constants[:, None])

    def given(self, raw: Floats) -> list[Problem]:
        """The problem of each output's next step, from these raw predictions."""
        if self.softmax:
            actual = self.labels.y[self.labels.used, 0].astype(np.intp)
            others, hit = log_sum_of_others(raw), raw[actual, np.arange(len(actual))]
            return [
                each._replace(offset=own - rest, rest=(1 - each.y) * (rest - hit))
                for each, own, rest in zip(self.problems, raw, others, strict=True)
            ]
        scale = self.model.objective.scale
        return [
            each._replace(loss=self.renewed(each, own), offset=own if scale == 1 else own * scale)
            for each, own in zip(self.problems, raw, strict=True)
        ]

    def renewed(self, problem: Problem, raw: Floats) -> Loss:
        """The loss of one round. scikit-learn's Huber takes delta from the residuals."""
        if (share := self.model.objective.huber_share) is None or not self.own:
            return problem.loss
        delta = np.quantile(abs(problem.y - raw), share, method="inverted_cdf", weights=problem.w)
        if not delta > 0:
            raise self.model.refusal("'huber'", f"these rows give it a delta of {delta}")
        return catalogue.loss("huber", delta=float(delta))

    def hessians(self, problem: Problem) -> Column | None:
        """What each row would add to the weight that its leaf records."""
        objective, y = self.model.objective, problem.y
        if objective.hessian is None or (objective.any_link and not self.own):
            return None
        each = Lazy(objective.hessian, y, y if problem.offset is None else problem.offset)
        w = problem.w if problem.mass is None else problem.mass
        return each if w is None else Lazy(np.multiply, each, w)

    def beside_first_tree(self) -> Sample:
        """The rows beside the first tree. Refuses them if they lack what the model needs."""
        model, X, labels = self.model, self.X, self.labels

        def weights() -> Floats | None:
            first = self.problems[0]
            if model.objective.hessian not in (None, flat):
                first = self.given(self.raw(model.start(labels, labels.offset is not None)))[0]
            found = self.hessians(first)
            return None if found is None else stored(found)

        if not (model.trees and len(self.problems[0].y)):
            return Sample(X, labels, None, weights)
        ids = None if X is None else model.leaf_ids(X, range(1))[:, 0].astype(np.intp)
        sample = Sample(X, labels, ids, weights)
        if (note := model.noted(slice(1))) is None:
            model.require_training_inputs(sample)
        elif note.offset and labels.offset is None:
            raise model.needs_offset("it was refitted with one")
        return sample

    def classes(self) -> pl.DataFrame:
        """The used rows of a classifier: the labels themselves in `y`, and `w`."""
        places = self.labels.y[self.labels.used, 0].astype(np.intp)
        return pl.DataFrame({"y": pl.Series(self.model.classes).gather(places), "w": self.w})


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


def advanced(raw: Floats, trees: Iterable[tuple[Tree, Ids]]) -> Floats:
    """New raw predictions, after the trees of a round with their rows' leaves."""
    after, sources = np.empty_like(raw), [*raw]
    for tree, ids in trees:
        for values, k in zip(tree.values.T, tree.outputs, strict=True):
            _add_leaves(frozen(sources[k]), frozen(values), frozen(ids), after[k])
            sources[k] = after[k]
    return after


@kernel
def _add_leaves(raw: Floats, values: Floats, ids: Ids, after: Floats) -> None:
    for i in range(len(raw)):
        after[i] = raw[i] + values[ids[i]]
