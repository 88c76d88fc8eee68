"""The ways of holding rows out: from the arguments `folds`, `cluster` and `seed` to plans.

A new way is a subclass of `Scheme` in this file, and a case in `scheme_of`. If it is not simply a
fold for each row, it also needs a kind of plan in `plans.py`. Code elsewhere asks a scheme only
whether it goes `forward` in time, except that crossed keys deal `CountedFolds` anew. The
estimators, the command line and the SQL each list the ways that they take.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection
from dataclasses import dataclass
from numbers import Integral
from typing import ClassVar, TypeAlias

import numpy as np

from polars_const.groups.columns import ByRow, Lazy, stored
from polars_const.splits import folds as dealing
from polars_const.splits import plans, steps
from polars_const.splits.forward import Forward
from polars_const.splits.plans import INNER_FOLDS, Plan
from polars_const.splits.split import Learnable, Mode, Split
from polars_const.splits.timeline import Blocks, Timeline, candidate_windows
from polars_const.tables.rows import Names, all_of, listed_names

Folds: TypeAlias = int | str | Forward

MAX_FOLDS = 100  # under most losses, each fold costs one more fit of nearly all the rows
# A user's own folds of training rows stay as they are, unless they strand more rows than this.
TOLERATED_STRANDED = 1 / 4


def scheme_of(folds: Folds, cluster: Names, seed: int) -> "Scheme":
    """The way of holding rows out that a query's arguments ask for."""
    clusters = listed_names("cluster", cluster)
    if not isinstance(seed, Integral):
        raise ValueError(f"seed must be a whole number, got {seed!r}")
    if isinstance(folds, Forward) and folds.cutoff is not None:
        return Backtest(clusters=clusters, seed=seed, forward=folds, cutoff=folds.cutoff)
    if isinstance(folds, Forward):
        return ForwardInTime(clusters=clusters, seed=seed, forward=folds)
    if isinstance(folds, str):
        return NamedFolds(clusters=clusters, seed=seed, column=folds)
    if isinstance(folds, Integral) and 2 <= folds <= MAX_FOLDS:
        return CountedFolds(clusters=clusters, seed=seed, count=int(folds))
    kinds = f"a column, const.forward(...) or a count from 2 to {MAX_FOLDS}"
    raise ValueError(f"folds must be {kinds}, got {folds!r}")


@dataclass(frozen=True, kw_only=True)
class Request:
    """What a scheme makes its plans for.

    Attributes:
        learnable: The rows that constants may be fitted on.
        groups: The group of each of all the rows.
        chooses_prior: Whether the prior is "auto", which can take more folds.
    """

    split: Split
    learnable: Learnable
    groups: ByRow
    chooses_prior: bool

    @property
    def training_groups(self) -> ByRow:
        """The group of each training row."""
        return self.groups[: self.split.train.height]

    def refuse_target(self, argument: str, *names: str) -> None:
        """Refuse columns that would let the target decide a row's fold."""
        target = self.split.train.y
        if target in names:
            raise ValueError(
                f"{argument} must not be the target, {target!r}: it would bias the folds"
            )


@dataclass(frozen=True, kw_only=True)
class Scheme(ABC):
    """A way of holding rows out.

    Attributes:
        clusters: The columns whose rows move together.
        forward: The folds, if they go forward in time.
        learns_from_test_rows: Whether, beside a `train`, earlier test rows train later ones too.
    """

    clusters: list[str]
    seed: int
    forward: Forward | None = None

    learns_from_test_rows: ClassVar[bool] = False

    def data_columns(self, mode: Mode, *, chooses_prior: bool) -> list[str]:
        """The columns that it needs of the test rows, or of the only table."""
        return self.clusters

    def train_columns(self, available: Collection[str], *, chooses_prior: bool) -> list[str]:
        """The columns that it needs of a separate `train`, which has those that are `available`."""
        return []

    def depends_on_groups(self, mode: Mode) -> bool:
        """Whether other keys could put the test rows in other folds."""
        return False

    @abstractmethod
    def plans(self, request: Request) -> list[Plan]:
        """The plan, or with `window="auto"` a plan for each window to choose among."""


@dataclass(frozen=True, kw_only=True)
class _Unordered(Scheme):
    """Folds in no order of time. Beside test rows, they only serve to choose the prior."""

    def plans(self, request: Request) -> list[Plan]:
        if request.split.mode is Mode.OUT_OF_FOLD:
            fold, count = self._folds(request)
            if count == 2 and request.chooses_prior:
                return [plans.two_folds(fold, self._inner_folds(request, fold))]
            return [plans.out_of_fold(fold, count)]
        training_rows = request.split.train.height
        test_rows = len(request.groups) - training_rows
        if not request.chooses_prior:
            return [plans.after_training(dealing.one_fold(training_rows), 1, test_rows)]
        fold, count = self._folds(request)
        return [plans.after_training(fold, count, test_rows)]

    @abstractmethod
    def _folds(self, request: Request) -> tuple[ByRow, int]:
        """The fold of each training row, and the number of folds."""

    @abstractmethod
    def _inner_folds(self, request: Request, half: ByRow) -> ByRow:
        """Each row's fold within its half, where there are only two folds."""


@dataclass(frozen=True, kw_only=True)
class CountedFolds(_Unordered):
    """`folds=5`: random folds of even sizes, which keep clusters together."""

    count: int

    def depends_on_groups(self, mode: Mode) -> bool:
        # Beside a `train`, clusters only widen the interval.
        return bool(self.clusters) and mode is not Mode.TRAIN_AND_TEST

    def _folds(self, request: Request) -> tuple[ByRow, int]:
        names = self.clusters if self.depends_on_groups(request.split.mode) else []
        request.refuse_target("cluster", *names)
        clusters = request.split.train.keys(names)
        groups = request.training_groups
        return dealing.cluster_folds(groups, clusters, count=self.count, seed=self.seed), self.count

    def _inner_folds(self, request: Request, half: ByRow) -> ByRow:
        return dealing.random_folds(len(half), INNER_FOLDS, self.seed + 1)


@dataclass(frozen=True, kw_only=True)
class NamedFolds(_Unordered):
    """`folds="column"`: the user's own folds. The order of the rows changes nothing."""

    column: str

    def data_columns(self, mode: Mode, *, chooses_prior: bool) -> list[str]:
        chooses_on_these_rows = mode is Mode.FIT_ONLY and chooses_prior
        if mode is Mode.OUT_OF_FOLD or chooses_on_these_rows:
            return [*self.clusters, self.column]
        return self.clusters

    def train_columns(self, available: Collection[str], *, chooses_prior: bool) -> list[str]:
        return [self.column] if chooses_prior else []

    def _folds(self, request: Request) -> tuple[ByRow, int]:
        request.refuse_target("folds", self.column)
        fold, values = request.split.train.coded(self.column)
        count = len(values)
        if not 2 <= count <= MAX_FOLDS:
            rule = f"the folds column {self.column!r} must have 2 to {MAX_FOLDS} values"
            raise ValueError(f"{rule}, got {count}")
        if request.split.mode is Mode.OUT_OF_FOLD:
            return fold, count
        # These folds only choose the prior, and a group that lies in one says nothing about that.
        stranded = dealing.stranded_rows(request.training_groups, fold, count)
        if np.count_nonzero(stranded) > TOLERATED_STRANDED * len(fold):
            fold = stored(Lazy(np.where, stranded, self._dealt(request, fold, count), fold))
        return fold, count

    def _inner_folds(self, request: Request, half: ByRow) -> ByRow:
        return self._dealt(request, half, INNER_FOLDS)

    def _dealt(self, request: Request, fold: ByRow, count: int) -> ByRow:
        """Random folds, dealt fold by fold, so that one fold's targets move no other's rows."""
        leading = [fold, request.training_groups]
        train = request.split.train
        return dealing.folds_by_value(
            leading, train.outcomes, count=count, seed=self.seed, mask=train.used
        )


@dataclass(frozen=True, kw_only=True)
class ForwardInTime(Scheme):
    """`const.forward(time)`: each block of time is fitted on earlier ones."""

    forward: Forward

    learns_from_test_rows: ClassVar[bool] = True

    def data_columns(self, mode: Mode, *, chooses_prior: bool) -> list[str]:
        return [*self.clusters, self.forward.time]

    def train_columns(self, available: Collection[str], *, chooses_prior: bool) -> list[str]:
        return [self.forward.time] if self.forward.time in available else []

    def plans(self, request: Request) -> list[Plan]:
        request.refuse_target("the time", self.forward.time)
        row_steps = self._steps(request.split)
        windows = candidate_windows(self.forward.window, row_steps)

        def inner_folds(in_first_block: ByRow) -> ByRow:
            return self._inner_folds(request, in_first_block)

        timeline = Timeline(
            steps=row_steps,
            blocks=self._blocks(row_steps, windows),
            learnable=request.learnable,
            inner_folds=inner_folds if request.chooses_prior else None,
        )
        validated = request.chooses_prior or len(windows) > 1
        return [timeline.plan(window, validated=validated) for window in windows]

    def _steps(self, split: Split) -> steps.Steps:
        return steps.forward_steps(self.forward, split)

    def _blocks(self, row_steps: steps.Steps, windows: list[float]) -> Blocks:
        return Blocks.for_windows(row_steps, windows)

    def _inner_folds(self, request: Request, in_first_block: ByRow) -> ByRow:
        """A random fold for each row of the first block. Any test rows there join fold 0."""
        train = request.split.train
        of_training_rows = dealing.folds_by_value(
            [request.training_groups],
            train.outcomes,
            count=INNER_FOLDS,
            seed=self.seed,
            mask=all_of(train.used, in_first_block[: train.height]),
        )
        test_rows = len(in_first_block) - train.height
        return np.pad(of_training_rows, (0, test_rows))[in_first_block]


@dataclass(frozen=True, kw_only=True)
class Backtest(ForwardInTime):
    """`const.forward(time, cutoff=)`: each forecast is fitted on `train`, up to its cutoff."""

    cutoff: str

    learns_from_test_rows: ClassVar[bool] = False

    def data_columns(self, mode: Mode, *, chooses_prior: bool) -> list[str]:
        if mode is not Mode.TRAIN_AND_TEST:
            raise ValueError("a cutoff needs train, the history, as in const.report(..., train=)")
        return [*self.clusters, self.forward.time, self.cutoff]

    def train_columns(self, available: Collection[str], *, chooses_prior: bool) -> list[str]:
        return [self.forward.time]

    def _steps(self, split: Split) -> steps.Steps:
        return steps.backtest_steps(split, time=self.forward.time, cutoff=self.cutoff)

    def _blocks(self, row_steps: steps.Steps, windows: list[float]) -> Blocks:
        if self.forward.window is None:
            return Blocks.between_cutoffs(row_steps)
        return Blocks.for_windows(row_steps, windows)
