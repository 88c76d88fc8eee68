"""Estimate each term's penalty from the rows that it is fitted on. This is `prior="auto"`.

A prior is a penalty in units of weight. The best penalty is the ratio of the rows' noise to the
variance of the term's true effects. At that penalty,

    penalty * sum(effect²) = noise of a unit of curvature * degrees of freedom of the term.

Each round of the fit compares the two sides for every term, and moves the penalty toward their
balance. Under squared error, the balance is the maximum likelihood estimate of a mixed model's
variance components. It assumes no distribution, so it serves quantiles and any weights too.

The degrees of freedom are what needs care. A level that holds three finer levels has seen only
three draws of their effects, however many rows it has. If its rows were counted instead, its
effect would always look too small for them, and its penalty would rise without end.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from polars_const.baselines.crossed.pulls import Sums
from polars_const.baselines.crossed.terms import ByLevel, Term

TINY = 1e-300  # keeps 0 / 0 at 0
FEW_EVENTS = 5  # with no more events than this, a penalty stays at or above its first guess
LEAST_PRIOR = 1e-4  # rows; this keeps the effects determined where the rows have no noise
# One round may divide a penalty by the first of these or multiply it by the second, at most.
GREATEST_FALL = 10
GREATEST_RISE = 4
GREATEST_PACE = 10  # the most plain updates that one round may stand for
LEAST_RESIDUAL_SHARE = 0.05  # a fit with nearly an effect per row says little about the noise


@dataclass(frozen=True, kw_only=True)
class FirstGuess:
    """The penalty that every term starts with, and the least that any may fall to."""

    penalty: float
    least: float

    @staticmethod
    def of(sums: Sums, *, terms: int, rows: int, events: int) -> "FirstGuess":
        """Guess that the effects of all terms add up to a large move, given the sums at no move."""
        curvature = sums.curvature.sum()
        guess = terms * sums.noise.sum() / curvature
        with_few_events = guess * min(FEW_EVENTS / events, 1) ** 2
        least = max(with_few_events, LEAST_PRIOR * curvature / rows)
        return FirstGuess(penalty=guess + least, least=least)


def update_penalties(terms: Sequence[Term], sums: Sequence[Sums], *, least: float) -> None:
    """Move the penalty of each term toward its balance, given the sums of each term's levels.

    The terms go from the intercept, which has no penalty, to the finest.
    """
    information = _information(terms, sums)
    freedom = [_freedom(terms, information, place) for place in range(len(terms))]
    # Fitted effects follow their own rows, and so hide some of those rows' noise.
    hidden = [
        own * _of_noisiest_row(level_sums) for own, level_sums in zip(freedom, sums, strict=True)
    ]
    all_hidden = sum(own.sum() for own in hidden[1:])
    for place in range(1, len(terms)):
        term = terms[place]
        visible = np.maximum(sums[place].curvature - hidden[place], 0)
        hidden_by_others = all_hidden - hidden[place].sum()
        visible_share = max(1 - hidden_by_others / (visible.sum() + TINY), LEAST_RESIDUAL_SHARE)
        expected = _expected_spread(sums[place], freedom[place], visible * visible_share)
        spread = term.penalty * (term.effects.values @ term.effects.values)
        factor = _factor(spread / (expected + TINY), _pace(sums[place], freedom[place]))
        term.penalty = max(term.penalty * factor, least)


def _information(terms: Sequence[Term], sums: Sequence[Sums]) -> dict[int, ByLevel]:
    """For each term's place, how much each level's rows say about its effect.

    It is the level's curvature, unless finer terms lie within it. Their effects are then noise too.
    The result is exact for terms that form a tree, and for a balanced table.
    """
    information: dict[int, ByLevel] = {}
    for place in reversed(range(1, len(terms))):
        if not terms[place].children:
            information[place] = sums[place].curvature
            continue
        first, *others = terms[place].children
        variance = 1 / (first.summed(_passed_up(terms, information, first.child)) + TINY)
        within_first = {nesting.child for nesting in terms[first.child].children}
        for nesting in others:
            if nesting.child in within_first:  # its variance is in that of the first child
                continue
            passed = _passed_up(terms, information, nesting.child)
            squared_shares = nesting.summed(passed**2) / (nesting.summed(passed) ** 2 + TINY)
            variance += squared_shares / terms[nesting.child].penalty
        information[place] = 1 / variance
    return information


def _credibility(terms: Sequence[Term], information: dict[int, ByLevel], place: int) -> ByLevel:
    """The share of what its rows say that each level of a term keeps as its effect."""
    return np.asarray(information[place] / (information[place] + terms[place].penalty))


def _passed_up(terms: Sequence[Term], information: dict[int, ByLevel], place: int) -> ByLevel:
    """How much each level of a term says about a coarser effect: never more than its penalty."""
    return terms[place].penalty * _credibility(terms, information, place)


def _freedom(terms: Sequence[Term], information: dict[int, ByLevel], place: int) -> ByLevel:
    """The degrees of freedom of each level: its credibility, less what its holders take of it.

    As in maximum likelihood, the intercept is taken as known.
    """
    if place == 0:
        return np.zeros(1)
    freedom = _credibility(terms, information, place)
    passed = _passed_up(terms, information, place)
    for nesting in terms[place].parents[1:]:
        all_passed = nesting.summed(passed) + TINY
        through_this_term = np.minimum(information[nesting.parent] / all_passed, 1)
        taken = _credibility(terms, information, nesting.parent) * through_this_term
        freedom *= 1 - passed * (taken / all_passed)[nesting.holder]
    return freedom


def _of_noisiest_row(sums: Sums) -> ByLevel:
    """For each level, the curvature of one of the rows that pull the most."""
    return np.asarray(sums.noisy_curvature / (sums.noise + TINY))


def _expected_spread(sums: Sums, freedom: ByLevel, visible: ByLevel) -> float:
    """The right side of the balance, given the curvature that each level's noise comes from."""
    own_noise = sums.noise / (visible + 1e-9 * sums.curvature + TINY)
    # Rare events that were overfitted pull no more, so the noise of all levels sets a floor.
    pooled_noise = sums.noise.sum() / sums.curvature.sum()
    return float(max(freedom @ own_noise, pooled_noise * freedom.sum()))


def _pace(sums: Sums, freedom: ByLevel) -> float:
    """How many plain updates one step of Fisher scoring is worth.

    A term whose levels have little credibility, or mostly one row, would take many to settle.
    """
    share_of_other_rows = np.maximum(1 - _of_noisiest_row(sums) / (sums.curvature + TINY), 0)
    per_update = (freedom**2 @ share_of_other_rows) / (freedom.sum() + TINY)
    return float(1 / max(per_update, 1 / GREATEST_PACE))


def _factor(ratio: float, pace: float) -> float:
    """What to multiply a penalty by, given the ratio of the two sides of its balance."""
    ratio = min(ratio, ratio**pace)  # only a rising penalty hurries
    return float(1 / np.clip(ratio, 1 / GREATEST_RISE, GREATEST_FALL))
