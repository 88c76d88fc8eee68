"""Constants for rows that they were not fitted on: out of fold, in time, or after `train`."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from polars_const.baselines.holdout import folds as folding
from polars_const.baselines.holdout import priors
from polars_const.baselines.holdout.fitters import Estimates, Fitter
from polars_const.baselines.holdout.folds import Folds, Forward, Splits
from polars_const.baselines.holdout.nested import Hierarchy
from polars_const.baselines.inputs import matching as key_types
from polars_const.baselines.inputs import rows
from polars_const.baselines.inputs.rows import By, Key, Outcomes, Rows, partial_mask
from polars_const.groups.columns import Array, Column, Lazy, chained, kept, looked_up, stored
from polars_const.groups.keys import Coded, Keys
from polars_const.groups.scattered import sizes_of


def held_out_keys(argument: str, by: By, y: str) -> list[Key]:
    """A key made of the target would hand each row its own answer."""
    keys = rows.listed_keys(argument, by)
    if y in map(str, keys):
        raise ValueError(f"{argument} must not hold the target, {y!r}: no row would be held out")
    return keys


@dataclass(frozen=True)
class Holding:
    """How rows are held out, and the columns that this needs of each table."""

    folds: Folds
    clusters: Sequence[str]
    seed: int

    def __post_init__(self) -> None:
        folding.check(self.folds, self.seed)

    @property
    def deals_clusters(self) -> bool:
        return bool(self.clusters) and not isinstance(self.folds, str | Forward)

    def of_test(self, trained: bool) -> list[str]:
        if isinstance(self.folds, Forward):
            return [*self.clusters, self.folds.time]
        named = [self.folds] if isinstance(self.folds, str) and not trained else []
        return [*self.clusters, *named]

    def of_train(self, choosing: bool) -> list[str]:
        if not choosing or isinstance(self.folds, Forward):
            return []
        return [self.folds] if isinstance(self.folds, str) else [*self.clusters]


@dataclass(frozen=True)
class Source:
    """The rows that get constants, the training rows if there are any, and how rows are held out.

    Without `test`, the constants are for rows that are yet to come.
    """

    y: str
    train: Rows | None
    test: Rows | None
    holding: Holding

    @property
    def first(self) -> Rows:
        """The rows that bins are fitted on."""
        first = self.train or self.test
        assert first is not None
        return first

    @property
    def start(self) -> int:
        """The place of the first test row, as the training rows come before them."""
        return self.train.height if self.train else 0

    @property
    def height(self) -> int:
        return self.start + (self.test.height if self.test else 0)

    @cached_property
    def counted(self) -> tuple[Outcomes, Array | None]:
        """The outcomes that count, and which rows they are."""
        if self.train and self.test:
            return rows.stacked(self.y, self.train, self.test)
        return self.first.counted, self.first.used

    def outcomes_of(self, mask: Array | None) -> Outcomes:
        """Those of some of the test rows that count, in the terms of `counted`."""
        assert self.test is not None
        outcomes = self.counted[0].after(len(self.train.counted)) if self.train else self.counted[0]
        if mask is None or mask is self.test.used:
            return outcomes
        return outcomes.only(rows.only(self.test.used, mask))

    def recent(self, held: "HeldOut", present: Sequence[Array | None]) -> Array | None:
        """The test rows that are not history, given the rows that each model predicts."""
        if not isinstance(self.holding.folds, Forward):
            return None
        parts, ready = held.splits.parts[self.start :], held.ready.copy()
        if not ready.any():
            raise ValueError(
                f"no block of {self.holding.folds.time!r} has earlier rows to fit a constant on"
            )
        predicted = [kept(mask, parts)[0] for mask in present if mask is not None]
        if len(predicted) == len(present):
            ready[: min((int(x.min()) for x in predicted if len(x)), default=0)] = False
        return partial_mask(stored(looked_up(ready, parts)))

    def coded(self, key: Key) -> Coded:
        if not (self.train and self.test):
            return self.first.coded(key)
        fitted = self.train.fitted(key)
        both = self.train.coded(key, fitted), self.test.coded(key, fitted)
        return key_types.stacked(str(key), *both)

    def keys(self, by: Sequence[Key]) -> Keys:
        return Keys.of([self.coded(key) for key in by], self.height)

    def splits(self, keys: Keys, choosing: bool) -> Splits:
        """The parts of the rows. The trials to choose a prior by are there only if `choosing`."""
        folds, seed = self.holding.folds, self.holding.seed
        if isinstance(folds, Forward):
            return self._in_time(folds, keys, choosing)
        if self.train is None:
            return folding.out_of_fold(*self._folds(folds, keys), seed, choosing)
        nothing = np.broadcast_to(np.uint32(0), self.start), 1
        fold, count = self._folds(folds, keys) if choosing else nothing
        return folding.after_training(fold, count, self.height - self.start)

    def _folds(self, folds: int | str, keys: Keys) -> tuple[Array, int]:
        first, seed = self.first, self.holding.seed
        groups = keys.codes[: first.height]
        if isinstance(folds, str):
            fold, count = folding.named_folds(folds, first.coded(folds))
            self._refuse_target("folds", [folds])
            # Among training rows, folds only choose the prior, which unseen groups cannot do.
            spread = folding.spread_out(fold, count, seed, groups, None) if self.train else fold
            return spread, count
        self._refuse_target("cluster", self.holding.clusters)
        clusters = Keys.of([first.coded(name) for name in self.holding.clusters], first.height)
        return folding.counted_folds(folds, seed, groups, clusters), folds

    def _refuse_target(self, argument: str, names: Sequence[str]) -> None:
        if self.y in names:
            raise ValueError(
                f"{argument} must not be the target, {self.y!r}: it would bias the folds"
            )

    def _in_time(self, folds: Forward, keys: Keys, choosing: bool) -> Splits:
        self._refuse_target("the time", [folds.time])
        block, count = folding.blocks_of(folds, (self.test or self.first).coded(folds.time))
        if trained := bool(self.train and self.test):
            later = Lazy(lambda block: block + 1, block)
            block = chained(np.broadcast_to(np.uint32(0), self.start), later)
        first = None
        if choosing:
            values = self.first.outcomes
            columns = [keys.codes, values.numbers, values.labels and values.labels.codes]
            known = [
                x[: self.first.height] for x in (*columns, values.w, values.offset) if x is not None
            ]
            first = folding.first_folds(block[: self.first.height], known, self.holding.seed)
        # Training rows, or rows that are yet to come, are one more block.
        return folding.in_time(
            block, count + (self.train is not None), folds.window, trained, first
        )


class HeldOut:
    """A constant for each cell of the parts that are wanted.

    Attributes:
        priors: The prior of each part, in the units of the fitter's weights.
        ready: Whether each part is wanted, and has rows to be fitted on.
    """

    def __init__(
        self,
        fitter: Fitter[Any],
        keys: Keys,
        used: Array | None,
        splits: Splits,
        prior: float | None,
        above: Array | None = None,
    ) -> None:
        self.fitter, self.splits = fitter, splits
        prior = 0.0 if prior is None and not len(fitter.y) else prior
        self.hierarchy = Hierarchy(fitter, keys, used, splits.parts, splits.count)
        plan = splits.plan if prior is None else splits.plan * splits.wanted[:, None, None]
        self.found: list[Estimates[Any]] = self.hierarchy.held_out(plan)
        if prior is None:
            self.priors = priors.choose(self.hierarchy, splits, self.found, above)
        else:
            self.priors = np.full(splits.count, fitter.scaled(prior))
        self._above = self.priors if above is None else above
        self.ready = splits.wanted & (self.found[0].weight > 0)

    @cached_property
    def values(self) -> Any:
        """The blended constants of the last level."""
        levels = [self._above] * (len(self.hierarchy.parents) - 1) + [self.priors]
        return self.hierarchy.blended(self.found, levels)

    def prior(self, parts: Array) -> float:
        """The median prior of a mask of parts, in the units of the user's weights."""
        chosen = self.priors[parts] if parts.any() else self.priors
        return self.fitter.scaled(statistics.median(chosen.tolist()), -1)

    def require(self, parts: Column) -> None:
        """Refuse if the part of any of some rows has no rows to be fitted on."""
        unready = self.splits.wanted & ~self.ready
        if unready.any() and sizes_of(parts, len(unready))[unready].any():
            spans = " outside a fold; the rows must span two folds or more"
            where = spans if self.splits.wanted.all() else ""
            raise ValueError(f"{self.fitter.loss.name}: no rows to fit a constant on{where}")
