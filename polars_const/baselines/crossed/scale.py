"""From the raw values of `crossing.py` to constants, which stay in the range of the targets."""

import math

import numpy as np
import polars as pl

from polars_const.baselines.learner import Task
from polars_const.baselines.scorer import span_by_fold
from polars_const.groups import temporal
from polars_const.groups.columns import Array, ByFold
from polars_const.per_group import numeric


class Scale:
    """Turns raw values into the constants of one task, by way of numbers.

    A number is a constant as a float. A time is in seconds since the earliest target. With an
    offset, the constants are intercepts, and so they stay raw.
    """

    def __init__(self, task: Task) -> None:
        self._outcomes = task.learnable.outcomes
        self._link = numeric.link_of(task.loss)
        self._least, self._greatest = span_by_fold(task)

    @property
    def origin(self) -> float:
        """What to add to a raw value or a number, so that a time is in seconds since 1970."""
        outcomes = self._outcomes
        if not outcomes.timed:
            return 0.0
        return float(temporal.seconds(np.array(outcomes.origin), 0, outcomes.dtype))

    def bounds(self, is_source: ByFold) -> tuple[float, float] | None:
        """The least and the greatest target in the folds of a mask. Intercepts have no bounds."""
        least = float(self._least[is_source].min(initial=math.inf))
        greatest = float(self._greatest[is_source].max(initial=-math.inf))
        if self._outcomes.offset is not None or least > greatest:
            return None
        return least, greatest

    def numbers(self, raw: Array, bounds: tuple[float, float] | None) -> Array:
        """Raw values as numbers, within any bounds."""
        if self._outcomes.offset is not None:
            return raw
        numbers = self._link.inverse(raw)
        return numbers if bounds is None else np.clip(numbers, *bounds)

    def raw(self, numbers: Array) -> Array:
        """Numbers as raw values."""
        return numbers if self._outcomes.offset is not None else self._link.apply(numbers)

    def constants(self, numbers: Array) -> pl.Series:
        """Numbers as constants, in the type that the target asks for."""
        outcomes = self._outcomes
        if outcomes.timed:
            return temporal.restore(numbers, outcomes.origin, outcomes.dtype)
        return pl.Series(numbers)
