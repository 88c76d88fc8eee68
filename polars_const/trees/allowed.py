"""What a path through a tree leaves of one feature, and the condition that says so."""

import math
from dataclasses import dataclass, replace

from polars_const.trees.aliases import Label
from polars_const.trees.feature_values import FeatureValues, Number
from polars_const.trees.phrases import Phrases
from polars_const.trees.records import Split


@dataclass(frozen=True, kw_only=True)
class Allowed:
    """The values of one feature that are still on the path.

    Attributes:
        only: If given, the labels that may remain.
        never: Labels that have left the path.
        missing: Whether a missing value is on the path.
    """

    low: Number = -math.inf
    high: Number = math.inf
    only: frozenset[Label] | None = None
    never: frozenset[Label] = frozenset()
    missing: bool = True

    def after(self, split: Split, test: Number | frozenset[Label], *, left: bool) -> "Allowed":
        """What remains on one side of a split, whose threshold is printed as `test`."""
        missing = self.missing and left == split.missing_left
        if not isinstance(test, frozenset):
            if left:
                return replace(self, high=min(self.high, test), missing=missing)
            return replace(self, low=max(self.low, test), missing=missing)
        if left == split.negated:
            return replace(self, never=self.never | test, missing=missing)
        only = test if self.only is None else self.only & test
        return replace(self, only=only, missing=missing)

    @property
    def by_labels(self) -> bool:
        """Whether the path tests the feature's labels, and not its size."""
        return self.only is not None or bool(self.never)

    @property
    def keeps_no_value(self) -> bool:
        """Whether at most the missing values remain."""
        no_label = self.only is not None and self.only <= self.never
        return no_label or self.low == math.inf or self.high == -math.inf

    @property
    def keeps_every_value(self) -> bool:
        """Whether at most the missing values have left."""
        return not self.by_labels and self.low == -math.inf and self.high == math.inf

    def holds(self, number: Number, *, strict: bool) -> bool:
        """Whether the comparison or the set, as printed, is true of a number."""
        within = self.low <= number < self.high if strict else self.low < number <= self.high
        is_listed = not self.only or number in self.only
        return within and is_listed and number not in self.never


def condition(say: Phrases, column: FeatureValues, allowed: Allowed, markers: list[Number]) -> str:
    """The condition on a column. It mentions only the kinds of missing value that X has there.

    `markers` are the numbers in the column that go the way of a missing value.
    """
    no_value = allowed.keeps_no_value
    every_value = allowed.keeps_every_value
    if markers and not allowed.by_labels and not no_value:  # as in a sparse column of ones
        inside = column.count(allowed.low, allowed.high)
        no_value = allowed.missing and inside == 0
        every_value = not allowed.missing and inside == len(column.values)
    if no_value and not allowed.missing:
        return say.among(frozenset())
    mentions_gaps = column.has_gaps or not markers
    if no_value:
        parts = [say.equals(marker) for marker in markers]
        return say.any_of([*parts, say.is_missing()] if mentions_gaps else parts)
    if every_value:
        parts = [say.differs(marker) for marker in markers]
        return say.all_of([*parts, say.is_present()] if mentions_gaps else parts)
    return _some_values(say, column, allowed, markers)


def _some_values(
    say: Phrases, column: FeatureValues, allowed: Allowed, markers: list[Number]
) -> str:
    """The condition for a range or a set of labels, and for any missing values that go with it."""
    if allowed.only:
        test = say.among(allowed.only - allowed.never)
    elif allowed.never:
        test = say.not_among(allowed.never)
    else:
        test = say.between(allowed.low, allowed.high)
    # The test alone would send these markers the wrong way.
    strict = column.reading.strict
    astray = [mark for mark in markers if allowed.holds(mark, strict=strict) != allowed.missing]
    if not allowed.missing:
        return say.all_of([test, *map(say.differs, astray)])
    alternatives = [test, *map(say.equals, astray)]
    if column.has_gaps:
        alternatives.append(say.is_missing(brief=True))
    return say.any_of(alternatives)
