"""The one interface of the kinds of baseline: fit on some rows, and predict others."""

from dataclasses import dataclass, replace
from numbers import Real
from typing import TYPE_CHECKING, Literal, Protocol, TypeAlias

from polars_const.baselines.held_out import Constants
from polars_const.catalogue import Loss
from polars_const.groups.columns import looked_up, stored
from polars_const.groups.keys import Keys
from polars_const.splits.plans import Plan
from polars_const.splits.scheme import Scheme
from polars_const.splits.split import Learnable, Split
from polars_const.tables.crossed import Crossed
from polars_const.tables.rows import By, FittedKey, Key, Rows, all_of, listed_by, partial_mask

if TYPE_CHECKING:
    from polars_const.baselines.baseline import Baseline

Prior: TypeAlias = float | Literal["auto"]

MAX_KEYS = 32  # a Baseline holds a table for each level, so its size grows with their square


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """Which baseline the arguments `by` and `prior` ask for.

    Attributes:
        crossed: The keys as `const.crossed` gave them, or None if they nest.
        prior: The prior, or None if it is to be chosen.
    """

    keys: list[Key]
    crossed: Crossed | None
    prior: float | None

    @staticmethod
    def of(by: By, prior: Prior) -> "Recipe":
        keys = listed_by(by)
        if len(keys) > MAX_KEYS:
            raise ValueError(f"by takes up to {MAX_KEYS} keys, got {len(keys)}")
        crossed = by if isinstance(by, Crossed) else None
        given = given_prior(prior)
        if crossed and given == 0:
            raise ValueError(
                'crossed keys need a prior above 0, or "auto"; '
                "for a plain GLM, give a tiny one, such as 1e-6"
            )
        if given is None and not keys:  # the global constant has nothing to be blended with
            given = 0.0
        return Recipe(keys=keys, crossed=crossed, prior=given)

    @property
    def chooses_prior(self) -> bool:
        return self.prior is None


def given_prior(prior: Prior) -> float | None:
    """The `prior` argument as a number, or None for "auto"."""
    if isinstance(prior, str) and prior == "auto":
        return None
    if not isinstance(prior, Real) or not prior >= 0:
        raise ValueError(f'prior must be "auto" or a number >= 0, got {prior!r}')
    return float(prior)


@dataclass(frozen=True, kw_only=True)
class Task:
    """What a learner is given.

    Attributes:
        by: The recipe's keys, with the edges of any bins fitted.
        groups: The group of each of all the rows of the split.
        learnable: The rows that constants may be fitted on.
        plan: Which of those rows each fold is fitted on.
    """

    loss: Loss
    recipe: Recipe
    scheme: Scheme
    by: tuple[FittedKey, ...]
    split: Split
    groups: Keys
    learnable: Learnable
    plan: Plan

    def final_rows(self) -> Rows:
        """The rows that a `Baseline` is fitted on: those of the plan's last fold.

        In a fit, that fold stands for the rows that are yet to come. It is fitted on all the
        training rows, unless a window leaves out the earlier ones.
        """
        train = self.split.train
        if self.plan.window is None:
            return train
        folds = self.plan.fitted_on.members(self.plan.count - 1)
        in_window = partial_mask(stored(looked_up(folds, self.plan.fold)))
        return replace(train, used=all_of(train.used, in_window))


class Learner(Protocol):
    """A kind of baseline, at work on a `Task`."""

    @property
    def task(self) -> Task:
        """The task, whose plan has the windows that were chosen."""

    def predict(self) -> Constants:
        """The constants of the test rows, each fitted on the folds that the plan allows it."""

    def fit(self) -> "Baseline":
        """The constants of the task's `final_rows`, to predict other tables with."""
