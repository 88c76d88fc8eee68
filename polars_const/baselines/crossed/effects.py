"""Fit additive effects: they minimise the loss plus, for each term, penalty / 2 * sum(effect²).

A term has an effect for each of its levels (see `crossed.py`), and a group's move is the sum of its
levels' effects. Pull and curvature are those of `slopes.py`, and noise is a sum of squared pulls.

Each round proposes a Newton step for one term after another (backfitting), mixes it with the step
of the round before (conjugate gradients), and shortens it if it overshoots. The first rounds also
tune the penalties and the smoothing. Those are then fixed, so the rest solve one convex problem.
"""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from polars_const.baselines.crossed.slopes import Slopes
from polars_const.groups.columns import Array
from polars_const.support.jit import frozen, kernel

TUNING_ROUNDS = 15  # by then, only the penalties of terms that hold little signal still move
MAX_ROUNDS = 3000
FEW_EVENTS = 5  # with no more, a penalty stays at or above its first guess
# The size of a round's step, as a share of a row's noise, at which tuning and then the fit stop.
TUNED, CONVERGED = 5e-3, 5e-4
EXACT = 1e-9  # in place of CONVERGED, where nothing is tuned and so the answer is known


class Term:
    """An effect for each of the `count` levels of some keys. Group g is in level `codes[g]`.

    Attributes:
        vectors: Three rows: the `effects`, this round's `step`, and the step of the round before.
        parents: Each coarser term that this one nests in, with the level of that term which holds
            each level of this one.
    """

    def __init__(self, codes: Array, count: int) -> None:
        self.codes, self.vectors, self.penalty = frozen(codes), np.zeros((3, count)), 0.0
        self.effects, self.step, _ = self.vectors
        self.parents: list[tuple[Term, Array]] = []


def fit_effects(slopes: Slopes, terms: Sequence[Term], prior_share: float | None) -> float:
    """Set the effects and penalties of some terms, which go from the intercept to the finest.

    `prior_share` is the prior over the weight of all rows, or None to estimate one for each term.
    Gives the total curvature of the rows: a term's penalty divided by it is its `prior_share`.
    """
    _find_parents(terms)
    # Both have a column for each group. The three rows of `moves` add up those of the terms'
    # `vectors`, and the four of `sums` are those of `Slopes.add_up`.
    moves, sums = np.split(np.zeros((7, len(terms[0].codes))), [3])
    slopes.add_up(moves[0], sums)
    rows, (curvature, noise) = slopes.rows, sums[1:3].sum(axis=1)
    # A first guess is that all the effects add up to a large move. Few events cannot show more.
    guess, rounding = len(terms) * noise / curvature, 1e-24 * curvature
    least = max(guess * min(FEW_EVENTS / slopes.events, 1) ** 2, 1e-4 * curvature / rows)
    tuning, tolerance = (False, EXACT) if prior_share and not slopes.smoothed else (True, CONVERGED)
    for count in range(MAX_ROUNDS):
        for term in terms[1:]:
            term.penalty = prior_share * curvature if prior_share else term.penalty or guess + least
        estimating = tuning and count > 0 and not prior_share
        freedom = _backfit(terms, sums, moves[1], slopes.linked, least if estimating else None)
        gain = _advance(slopes, terms, sums, moves, rounding)
        now, noise = sums[1:3].sum(axis=1)
        if not np.isfinite(gain + noise):
            break
        error = np.sqrt(max(gain - rounding, 0) / (rows * noise / now + rounding))
        if not tuning and error < tolerance:
            terms[0].effects += slopes.shift(moves[0])
            return float(curvature if prior_share else now)
        if tuning and slopes.smoothed:
            # Smooth over 2.5 standard errors of a fitted value. Any less overfits small levels.
            share, curvature = np.sqrt(min(freedom / rows, 1)), now
            slopes.narrow(moves[0], 2.5 * share * np.sqrt(noise * rows) / curvature, share / 10)
            slopes.add_up(moves[0], sums)
        # The first steps can be small only because the guess was far off.
        tuning &= count < TUNING_ROUNDS and (error > TUNED or count < 5)
    raise ValueError("the crossed effects did not converge; give a larger prior, or rescale y")


def _find_parents(terms: Sequence[Term]) -> None:
    """Find which terms lie within which: a pair within its keys, or a town within its county."""
    for coarse, fine in combinations(terms, 2):
        holder = np.empty(len(fine.effects), np.intp)
        holder[fine.codes] = coarse.codes
        if np.array_equal(holder[fine.codes], coarse.codes):
            fine.parents.append((coarse, holder))


def _backfit(
    terms: Sequence[Term], sums: Array, move: Array, linked: bool, least: float | None
) -> float:
    """Set each term's Newton step, and in `move` what those steps add up to for each group.

    Gives the effects' degrees of freedom. Unless `least` is None, each term's penalty is first
    estimated anew, as no less than that.
    """
    move[:] = freedom = 0.0
    for term in terms:
        _add_groups(term.codes, sums, move, totals := np.zeros((len(term.effects), 4)))
        pull, curvature = totals.T[:2]
        if least and term.penalty:
            term.penalty = max(_estimated(term, *totals.T), least)
        step = (pull - term.penalty * term.effects) / (curvature + term.penalty)
        term.step[:] = np.clip(step, -1, 1) if linked else step
        freedom += np.sum(curvature / (curvature + term.penalty))
        _spread(term.codes, term.step, move)
    # Passing an amount between a level and its parent moves no row, so the steps above would take
    # thousands of rounds to find the split that costs the least penalty.
    for term in terms[::-1]:
        for parent, holder in term.parents[::-1]:
            below = term.penalty * np.bincount(holder, term.effects + term.step)
            lift = below - parent.penalty * (parent.effects + parent.step)
            lift /= term.penalty * np.bincount(holder) + parent.penalty
            parent.step += lift
            term.step -= lift[holder]
    return freedom


def _estimated(term: Term, pull: Array, curvature: Array, noise: Array, heavy: Array) -> float:
    """A better penalty for a term, given the sums of `Slopes.add_up` for its levels.

    At the right penalty, the effects spread as widely as their rows' own pulls account for. That
    assumes no distribution, so it serves for quantiles, uneven noise and any kind of weight.
    """
    penalty = term.penalty  # `heavy / noise` is the curvature of a level's rows that pull most
    credibility = curvature / (curvature + penalty)
    effects = pull / (curvature + penalty) + credibility * term.effects
    others = np.maximum(curvature - heavy / (noise + 1e-300), 0)  # without one such row
    # Rare events that were overfitted pull no more, so the noise of all levels sets a floor.
    pooled = noise.sum() / curvature.sum() * credibility.sum()
    ratio = penalty * (effects @ effects) / max(np.sum(noise / (others + penalty)), pooled, 1e-300)
    # A term of small levels would take many rounds to fade, so it goes at Fisher scoring's pace.
    information = credibility @ (others / (others + penalty)) / credibility.sum()
    return float(penalty / np.clip(min(ratio, ratio ** (1 / max(information, 0.1))), 0.25, 10))


def _advance(
    slopes: Slopes, terms: Sequence[Term], sums: Array, moves: Array, rounding: float
) -> float:
    """Move the effects by a mix of this round's step and the last, and update `sums` and `moves`.

    The mix is the best one for a quadratic loss, shortened if it overshoots. Gives the rate at
    which the objective fell as the move began, which is near 0 once the fit has converged.
    """
    penalties = np.sum([x.penalty * (x.vectors @ x.vectors.T) for x in terms], axis=0)
    pulls = moves[1:] @ sums[0] - penalties[0, 1:]
    curvatures = penalties[1:, 1:] + [moves[1:] @ (sums[1] * move) for move in moves[1:]]
    mix = np.linalg.solve(curvatures + np.diag(curvatures.diagonal() * 1e-9 + 1e-300), pulls)
    gain, size = float(pulls @ mix), 1.0
    while True:
        slopes.add_up((amounts := np.array([1, *size * mix])) @ moves, sums)
        left = (moves[1:] @ sums[0] - amounts @ penalties[:, 1:]) @ mix
        if left >= -gain / 2 - rounding or size < 1e-9:
            break
        size *= max(0.1, gain / (gain - left))
    for vectors in (moves, *(term.vectors for term in terms)):
        vectors[2] = size * mix @ vectors[1:]
        vectors[0] += vectors[2]
    return gain


@kernel
def _add_groups(codes: Array, sums: Array, move: Array, totals: Array) -> None:
    """Add each group's sums to its level's, with the pull that is left after its move."""
    for i in range(len(codes)):
        level, pull = codes[i], sums[0, i] - sums[1, i] * move[i]
        for j in range(4):
            totals[level, j] += sums[j, i] if j else pull


@kernel
def _spread(codes: Array, step: Array, move: Array) -> None:
    """Add to each group's move the step of its level."""
    for i in range(len(codes)):
        move[i] += step[codes[i]]
