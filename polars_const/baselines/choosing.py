"""Choose among candidates by held-out loss: priors, windows, and kinds of baseline.

Each fold makes its own choice, from losses that never saw its targets. A candidate scores every
fold in each of a plan's validations, `Evidence` pools those scores into one loss for each fold that
has to choose, and `least_loss` picks the winner.
"""

import math
from collections.abc import Sequence

import numpy as np

from polars_const.catalogue import Loss
from polars_const.groups.columns import Array, ByFold
from polars_const.splits.plans import Validation

ROUNDING = 1e-12  # losses that differ by no more than this share are tied


class Evidence:
    """The held-out rows that each fold's choices rest on.

    Args:
        weights: For each validation, the weight of each fold that it scores, or 0.

    Attributes:
        exists: For each fold, whether any held-out row bears on its choices.
    """

    def __init__(
        self, loss: Loss, validations: Sequence[Validation], weights: Sequence[ByFold]
    ) -> None:
        self._power = loss.definition.power
        self._judged_by = [validation.judged_by for validation in validations]
        # As shares of about 1, weights cannot make a sum overflow. A power of two rounds nothing.
        _, exponent = np.frexp(np.sum(weights))
        self._weights = [np.ldexp(weight, -exponent) for weight in weights]
        self._total_weight = self._reduced(np.add, self._weights, empty=0.0)
        self.exists: ByFold = self._total_weight > 0

    @np.errstate(all="ignore")
    def pooled(self, scores: Sequence[ByFold]) -> ByFold:
        """Each fold's held-out loss, given a candidate's score of each fold in each validation.

        It is the score of all those rows together: a mean, or a norm such as that of `rmse`. It is
        NaN for a fold with no evidence.
        """
        scored = [*zip(self._weights, scores, strict=True)]
        if self._power == 1:
            terms = [weight * score for weight, score in scored]
            loss = self._reduced(np.add, terms, empty=0.0) / self._total_weight
        elif self._power == math.inf:
            loss = self._reduced(np.maximum, scores, empty=0.0)
        else:  # in logs, where a high power cannot overflow
            terms = [np.log(weight) + self._power * np.log(score) for weight, score in scored]
            log_sum = self._reduced(np.logaddexp, terms, empty=-math.inf)
            loss = np.exp((log_sum - np.log(self._total_weight)) / self._power)
        return np.where(self.exists, loss, np.nan)

    def is_uniform(self, lowest: Sequence[ByFold], highest: Sequence[ByFold]) -> ByFold:
        """Whether all of each fold's evidence has one target, given each scored fold's extremes."""
        least = self._reduced(np.minimum, lowest, empty=math.inf)
        greatest = self._reduced(np.maximum, highest, empty=-math.inf)
        return np.asarray(least == greatest)

    def _reduced(self, operation: np.ufunc, terms: Sequence[ByFold], *, empty: float) -> ByFold:
        """For each fold, the terms of all the scored folds that it is judged by, combined."""
        by_validation = []
        for judged_by, weight, term in zip(self._judged_by, self._weights, terms, strict=True):
            of_scored_folds = np.where(weight > 0, term, empty)
            by_validation.append(judged_by.reduced(operation, of_scored_folds, empty=empty))
        return np.asarray(operation.reduce(by_validation))


def is_least(losses: Array) -> Array:
    """Of losses by candidate and fold, those that tie for their fold's least. NaN never does."""
    least = np.fmin.reduce(losses, axis=0)
    return np.asarray(losses <= least + ROUNDING * np.abs(least))


def least_loss(losses: Array) -> ByFold:
    """For each fold, the index of its best candidate, given losses by candidate and fold.

    A tie goes to the later candidate, and so does a fold with no evidence. So candidates are listed
    from the boldest to the most cautious: the larger prior and the longer window come last.
    """
    last = len(losses) - 1
    return np.asarray(last - is_least(losses)[::-1].argmax(axis=0))
