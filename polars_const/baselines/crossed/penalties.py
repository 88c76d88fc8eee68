"""Estimate each term's penalty from the rows that it is fitted on. This is `prior="auto"`.

A row's pull is minus the derivative of its loss, its curvature is the second derivative, and its
noise is its squared pull. A prior is a penalty in units of weight: the penalty times the weight of
all rows, over their curvature. The best penalty is the ratio of the rows' noise to the variance of
the term's true effects. At that penalty,

    penalty * sum(effect²) = noise of a unit of curvature * degrees of freedom of the term.

Each round of the fit compares the two sides for every term, and moves the penalty toward their
balance. Under squared error, the balance is the maximum likelihood estimate of a mixed model's
variance components. It assumes no distribution, so it serves quantiles and any weights too.
`freedom.py` counts the degrees of freedom.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from polars_const.baselines.crossed.freedom import TINY, Freedom
from polars_const.baselines.crossed.pulls import Sums
from polars_const.baselines.crossed.terms import ByLevel, Term
from polars_const.groups.columns import ByGroup
from polars_const.support.jit import kernel

FEW_EVENTS = 5  # with no more events than this, a penalty stays at or above its first guess
LEAST_PRIOR = 1e-4  # rows; this keeps the effects determined where the rows have no noise
GREATEST_CHANGE = 10  # the most by which one round may multiply or divide a penalty
GREATEST_PACE = 30  # the most plain updates that one round may stand for
# With nearly an effect per row, the share of the noise that is left to see could come out below 0.
# These are the least shares that a level's own effect and the other terms are taken to leave.
LEAST_VISIBLE = 1e-9
LEAST_LEFT_BY_OTHERS = 0.05


@dataclass(frozen=True, kw_only=True)
class Noise:
    """What the estimate needs of the rows of each level of one term.

    Attributes:
        noise: The sum of their squared pulls.
        of_noisiest_row: The curvature of one row, as a mean by the rows' squared pulls.
    """

    curvature: ByLevel
    noise: ByLevel
    of_noisiest_row: ByLevel

    @staticmethod
    def of(term: Term, of_groups: Sums) -> "Noise":
        sums = Sums.zeros(term.count)
        _add_groups(term.codes, of_groups, sums)
        of_noisiest_row = sums.noisy_curvature / (sums.noise + TINY)
        return Noise(curvature=sums.curvature, noise=sums.noise, of_noisiest_row=of_noisiest_row)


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


def update_penalties(terms: Sequence[Term], of_groups: Sums, *, least: float) -> None:
    """Move the penalty of each term toward its balance, given the sums of each group.

    The terms go from the intercept, which has no penalty, to the finest.
    """
    places = range(1, len(terms))
    sums = {place: Noise.of(terms[place], of_groups) for place in places}
    curvatures = {place: sums[place].curvature for place in places}
    all_freedom = Freedom(terms, curvatures, of_groups.curvature)
    freedom = {place: all_freedom.of_term(place) for place in places}
    # A fitted effect follows its own rows, and so hides some of their noise.
    hidden = {place: freedom[place] * sums[place].of_noisiest_row for place in places}
    all_hidden = sum(own.sum() for own in hidden.values())
    unit_noise = {
        place: _unit_noise(sums[place], freedom[place], hidden[place], all_hidden)
        for place in places
        if not terms[place].children
    }
    for place in places:
        term = terms[place]
        # The rows' noise shows within the finest levels. That of a coarser level has theirs in it.
        finest = term.children[-1].child if term.children else place
        expected = unit_noise[finest] * freedom[place].sum()
        spread = term.penalty * (term.effects.values @ term.effects.values)
        factor = _factor(spread / (expected + TINY), _pace(sums[place], freedom[place]))
        term.penalty = max(term.penalty * factor, least)


def _unit_noise(sums: Noise, freedom: ByLevel, hidden: ByLevel, all_hidden: float) -> float:
    """The noise of a unit of curvature, as a mean over a term's levels by their freedom.

    Args:
        hidden: For each level, the curvature whose noise the level's own effect hides.
        all_hidden: The sum of that over the levels of all terms.
    """
    visible = np.maximum(sums.curvature - hidden, LEAST_VISIBLE * sums.curvature)
    hidden_by_others = all_hidden - hidden.sum()
    left_by_others = max(1 - hidden_by_others / visible.sum(), LEAST_LEFT_BY_OTHERS)
    of_levels = sums.noise / (visible * left_by_others + TINY)
    mean = freedom @ of_levels / (freedom.sum() + TINY)
    # Rare events that were overfitted pull no more, so the noise of all rows sets a floor.
    return float(max(mean, sums.noise.sum() / sums.curvature.sum()))


def _pace(sums: Noise, freedom: ByLevel) -> float:
    """How many plain updates one step of Fisher scoring is worth.

    A term whose levels have little credibility, or mostly one row, would take many to settle.
    """
    share_of_other_rows = np.maximum(1 - sums.of_noisiest_row / (sums.curvature + TINY), 0)
    per_update = (freedom**2 @ share_of_other_rows) / (freedom.sum() + TINY)
    return float(1 / max(per_update, 1 / GREATEST_PACE))


def _factor(ratio: float, pace: float) -> float:
    """What to multiply a penalty by, given the ratio of the two sides of its balance."""
    ratio = min(ratio, ratio**pace)  # only a rising penalty hurries
    return float(1 / np.clip(ratio, 1 / GREATEST_CHANGE, GREATEST_CHANGE))


@kernel
def _add_groups(codes: ByGroup, of_groups: Sums, of_levels: Sums) -> None:
    """Add each group's sums, but for its pull, to those of its level."""
    for group in range(len(codes)):
        level = codes[group]
        of_levels.curvature[level] += of_groups.curvature[group]
        of_levels.noise[level] += of_groups.noise[group]
        of_levels.noisy_curvature[level] += of_groups.noisy_curvature[group]
