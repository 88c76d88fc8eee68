"""Fit additive effects: they minimise the loss plus, for each term, penalty / 2 * sum(effect²).

Each round proposes a Newton step for one term after another (backfitting), mixes it with the step
of the round before (conjugate gradients), and shortens it if it overshoots. The first rounds also
tune the penalties and the smoothing. Those are then fixed, so the rest solve one convex problem.
"""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from polars_const.baselines.holdout.slopes import Slopes
from polars_const.groups.columns import Array
from polars_const.jit import frozen, kernel

TUNING_ROUNDS = 15  # by then, only the penalties of terms that hold little signal still move
MAX_ROUNDS = 3000
FEW_EVENTS = 5
# The size of a round's step, as a share of a row's noise, at which tuning and then the fit stop.
TUNED, CONVERGED = 1e-3, 1e-4
EXACT = 1e-9  # in place of CONVERGED, where nothing is tuned and so the answer is known


class Term:
    """An effect for each level of some keys. Group g is in level `codes[g]`, of `count`.

    Attributes:
        parents: Each coarser term whose levels hold these whole, and which one holds each of these.
        step: What this round adds to the effects; `previous` is that of the round before.
    """

    def __init__(self, codes: Array, count: int) -> None:
        self.codes, self.penalty = frozen(codes), 0.0
        self.effects, self.step, self.previous = np.zeros((3, count))
        self.parents: list[tuple[Term, Array]] = []


def fit_effects(slopes: Slopes, terms: Sequence[Term], prior_share: float | None) -> float | None:
    """Set the effects and penalties of some terms, which go from the intercept to the finest.

    `prior_share` is the prior over the weight of all rows, or None to estimate one for each term.
    Gives the curvature of all rows, over which a penalty is such a share; None if the fit fails.
    """
    _find_parents(terms)
    moves, last = np.zeros((2, len(terms[0].codes)))
    sums, rows = slopes.sums(moves), slopes.rows
    curvature, noise = sums[1:3].sum(axis=1)
    # A first guess is that all the effects add up to a large move. Few events cannot show more.
    guess, rounding = len(terms) * noise / curvature, 1e-24 * curvature
    least = max(guess * min(FEW_EVENTS / slopes.events, 1) ** 2, 1e-4 * curvature / rows)
    for term in terms[1:]:
        term.penalty = prior_share * curvature if prior_share else max(guess, least)
    tuning = not prior_share or slopes.smoothed
    tolerance = CONVERGED if tuning else EXACT
    for count in range(MAX_ROUNDS):
        estimating = tuning and count > 0 and not prior_share
        move, freedom = _backfit(terms, sums, slopes.linked, least if estimating else None)
        gain, last = _conjugate(terms, sums, move, last)
        if not np.isfinite(gain):
            break
        size, sums = _search(slopes, terms, moves, last, gain + rounding)
        moves += size * last
        for term in terms:
            term.effects, term.previous = term.effects + size * term.step, term.step
        now, noise = sums[1:3].sum(axis=1)
        error = np.sqrt(max(gain - rounding, 0) / (rows * noise / now + rounding))
        if not tuning and error < tolerance:
            terms[0].effects += slopes.shift(moves) / slopes.scale
            return float(curvature if prior_share else now)
        if tuning and slopes.smoothed:
            freedom, curvature = min(freedom, rows), now
            standard_error = np.sqrt(noise * freedom) / curvature
            slopes.narrow(moves, 2.5 * standard_error, 0.1 * np.sqrt(freedom / rows))
            sums = slopes.sums(moves)
            for term in terms[1:]:
                term.penalty = prior_share * curvature if prior_share else term.penalty
        tuning &= count < TUNING_ROUNDS and (error > TUNED or count < 5)
    return None


def _find_parents(terms: Sequence[Term]) -> None:
    """Find which terms lie within which: a pair within its keys, or a town within its county."""
    for coarse, fine in combinations(terms, 2):
        holder = np.empty(len(fine.effects), np.uint32)
        holder[fine.codes] = coarse.codes
        if np.array_equal(holder[fine.codes], coarse.codes):
            fine.parents.append((coarse, holder.astype(np.intp)))


def _backfit(
    terms: Sequence[Term], sums: Array, linked: bool, least: float | None
) -> tuple[Array, float]:
    """Set each term's step. Gives each group's move, and the degrees of freedom of the effects.

    Given the `least` penalty, each term's is first estimated anew.
    """
    move, freedom = np.zeros(sums.shape[1]), 0.0
    for term in terms:
        _add_groups(term.codes, sums, move, totals := np.zeros((len(term.effects), 4)))
        pull, curvature = totals.T[:2]
        if least and term.penalty:
            term.penalty = max(_estimated(term, *totals.T), least)
        step = (pull - term.penalty * term.effects) / (curvature + term.penalty)
        term.step = np.clip(step, -1, 1) if linked else step
        freedom += np.sum(curvature / (curvature + term.penalty))
        _spread(term.codes, term.step, move)
    # Passing an amount between a level and its parent moves no row, so the steps above would take
    # thousands of rounds to find the split that costs the least penalty.
    for term in terms[::-1]:
        for parent, holder in term.parents[::-1]:
            below = term.penalty * np.bincount(holder, term.effects + term.step)
            lift = below - parent.penalty * (parent.effects + parent.step)
            lift /= term.penalty * np.bincount(holder) + parent.penalty
            parent.step, term.step = parent.step + lift, term.step - lift[holder]
    return move, freedom


def _estimated(term: Term, pull: Array, curvature: Array, noise: Array, heavy: Array) -> float:
    """A better penalty for a term, given the `Slopes.sums` of its levels.

    At the right penalty, the effects spread as widely as their rows' own pulls account for. That
    assumes no distribution, so it serves for quantiles, uneven noise and any kind of weight.
    """
    penalty = term.penalty
    effects = (pull + curvature * term.effects) / (curvature + penalty)
    credibility = curvature / (curvature + penalty)
    others = np.maximum(curvature - heavy / (noise + 1e-300), 0)  # without the row that pulls
    # Rare events that were overfitted pull no more, so the noise of all levels sets a floor.
    pooled = noise.sum() / curvature.sum() * credibility.sum()
    ratio = penalty * (effects @ effects) / max(np.sum(noise / (others + penalty)), pooled, 1e-300)
    # A term of small levels would take many rounds to fade, so it goes at Fisher scoring's pace.
    information = credibility @ (others / (others + penalty)) / credibility.sum()
    return float(penalty / np.clip(min(ratio, ratio ** (1 / max(information, 0.1))), 0.25, 10))


def _conjugate(terms: Sequence[Term], sums: Array, move: Array, last: Array) -> tuple[float, Array]:
    """Make each step the mix of itself and the previous one that is best for a quadratic loss.

    `move` and `last` are what those two do to each group. Gives how fast the objective falls along
    the mix, and each group's move under it.
    """
    (pull, curvature), curved = sums[:2], sums[1] * last
    gains = np.array([pull @ move, pull @ last])
    products = np.array([(curvature * move) @ move, curved @ move, curved @ last])
    for term in terms:
        new, old = term.step, term.previous
        gains -= term.penalty * np.array([term.effects @ new, term.effects @ old])
        products += term.penalty * np.array([new @ new, new @ old, old @ old])
    a, b, c = products
    mix = np.array([gains[0] / (a or 1), 0])
    if b * b < 0.999 * a * c:
        mix = np.linalg.solve([[a, b], [b, c]], gains)
    for term in terms:
        term.step = mix[0] * term.step + mix[1] * term.previous
    return gains @ mix, mix[0] * move + mix[1] * last


def _search(
    slopes: Slopes, terms: Sequence[Term], moves: Array, move: Array, gain: float
) -> tuple[float, Array]:
    """A share of the step that does not overshoot by much, and the groups' sums after it."""
    size = 1.0
    while True:
        sums = slopes.sums(moves + size * move)
        penalised = sum(x.penalty * ((x.effects + size * x.step) @ x.step) for x in terms)
        if (left := sums[0] @ move - penalised) >= -gain / 2 or size < 1e-9:
            return size, sums
        size *= max(0.1, gain / (gain - left))


@kernel
def _add_groups(codes: Array, sums: Array, move: Array, totals: Array) -> None:
    """Add each group's sums to its level's, with the pull that is left after its move."""
    for i in range(len(codes)):
        totals[codes[i], 0] += sums[0, i] - sums[1, i] * move[i]
        for j in range(1, 4):
            totals[codes[i], j] += sums[j, i]


@kernel
def _spread(codes: Array, step: Array, move: Array) -> None:
    for i in range(len(codes)):
        move[i] += step[codes[i]]
