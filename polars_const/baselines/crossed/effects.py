"""Fit additive effects: they minimise the loss plus, for each term, penalty / 2 * sum(effect²).

A group's move is the sum of the effects of its levels. Each round proposes a Newton step for one
term after another (backfitting), mixes it with the step of the round before (conjugate gradients),
and shortens it if it overshoots. The first rounds also tune the penalties (`penalties.py`) and the
smoothing of a loss with kinks (`pulls.py`). Those then stay fixed, so that the remaining rounds
solve one convex problem.
"""

from collections.abc import Sequence

import numpy as np

from polars_const.baselines.crossed.freedom import TINY
from polars_const.baselines.crossed.penalties import FirstGuess, update_penalties
from polars_const.baselines.crossed.pulls import Pulls, SmoothedPulls, Sums
from polars_const.baselines.crossed.terms import ByLevel, Stepper, Term, link_nested
from polars_const.groups.columns import Array, ByGroup
from polars_const.support.jit import kernel

LEAST_TUNING_ROUNDS = 6  # the first steps can be small only because the first guess was far off
MOST_TUNING_ROUNDS = 16  # by then, only the penalties of terms with little signal still move
MAX_ROUNDS = 3000
# Where nearly all targets tie, a quantile's effect can creep for thousands of rounds across the gap
# to the next value, in which the loss hardly changes. Under "auto", such a fit is kept as it stands
# after this many rounds, and held-out rows judge it like any other.
MOST_SMOOTHED_ROUNDS = 300

# The sizes of a round's step, as shares of a row's noise, at which tuning and the fit stop.
TUNED = 5e-3
ROUGHLY_TUNED = 2e-2  # in place of TUNED where rounds are dear; such a step gains 0.04% of the loss
MANY_ROWS = 10_000  # from here on, rounds are dear
CONVERGED = 5e-4
EXACT = 1e-9  # in place of CONVERGED, where nothing is tuned and so there is one right answer
ROUNDING = 1e-24  # as a share of all the curvature, a gain that is no more than rounding

# A loss with kinks is smoothed over this many standard errors of a fitted value. Any less would
# overfit small levels.
SMOOTHED_ERRORS = 2.5
LEAST_SMOOTHED_ERRORS = 0.1  # the same, in errors that the typical residual gives
SHORTEST_STEP = 1e-9  # as a share of the step that was proposed
GREATEST_CUT = (
    0.1  # a step that overshoots keeps at least this share of its length for the next try
)
RIDGE = 1e-9  # keeps the mix determined where the two directions are parallel


def fit_effects(pulls: Pulls, terms: Sequence[Term], prior_share: float | None) -> float:
    """Set the effects and the penalties of some terms, which go from the intercept to the finest.

    Args:
        prior_share: The user's prior over the weight of all rows, or None to estimate the penalty
            of each term.

    Returns:
        The curvature of all rows. A term's penalty divided by it is that term's prior share.
    """
    link_nested(terms)
    fit = _Fit(pulls, terms)
    is_smoothed = isinstance(pulls, SmoothedPulls)
    if prior_share is None:
        fit.tune(prior_share)
        most_rounds = MOST_SMOOTHED_ROUNDS if is_smoothed else MAX_ROUNDS
        has_converged = fit.converge(CONVERGED, most_rounds)
        if not (has_converged or is_smoothed):
            raise _not_converged()
        return fit.curvature
    if is_smoothed:
        fit.tune(prior_share)
    curvature = fit.curvature
    fit.set_penalties(prior_share * curvature)
    if not fit.converge(CONVERGED if is_smoothed else EXACT, MAX_ROUNDS):
        raise _not_converged()
    return curvature


class _Fit:
    """The state of a fit between its rounds."""

    def __init__(self, pulls: Pulls, terms: Sequence[Term]) -> None:
        self._pulls = pulls
        self._terms = terms
        self._moves = Stepper(len(terms[0].codes))
        self._sums = pulls.sums(self._moves.values)  # of each group, at its move
        self._credibility = 0.0  # the sum over all levels, as the latest round found it
        self._rounding = ROUNDING * self.curvature

    @property
    def curvature(self) -> float:
        """The curvature of all rows."""
        return float(self._sums.curvature.sum())

    def set_penalties(self, penalty: float) -> None:
        """Give one penalty to every term but the intercept."""
        for term in self._terms[1:]:
            term.penalty = penalty

    def tune(self, prior_share: float | None) -> None:
        """Take rounds in which any smoothing narrows, and the penalties follow or are estimated."""
        pulls = self._pulls
        guess = FirstGuess.of(
            self._sums, terms=len(self._terms), rows=pulls.rows, events=pulls.events
        )
        self.set_penalties(guess.penalty)
        tolerance = TUNED if pulls.rows < MANY_ROWS else ROUGHLY_TUNED
        for rounds in range(1, MOST_TUNING_ROUNDS + 1):
            if prior_share is not None:
                self.set_penalties(prior_share * self.curvature)
            step_size = self._round()
            if step_size < tolerance and rounds >= LEAST_TUNING_ROUNDS:
                return
            if isinstance(pulls, SmoothedPulls):
                self._narrow(pulls)
            if prior_share is None:
                update_penalties(self._terms, self._sums, least=guess.least)

    def converge(self, tolerance: float, most_rounds: int) -> bool:
        """Take rounds until a step is smaller than the tolerance, and say whether one was."""
        has_converged = any(self._round() < tolerance for _ in range(most_rounds))
        intercept = self._terms[0].effects
        intercept.values += self._pulls.last_move(self._moves.values)
        return has_converged

    def _round(self) -> float:
        """Take one round, and give the size of its step as a share of a row's noise."""
        self._backfit()
        self._share_with_parents()
        gain = self._advance()
        noise = self._sums.noise.sum()
        if not np.isfinite(gain + noise):
            raise _not_converged()
        gain_of_noise = self._pulls.rows * noise / self.curvature
        clear_gain = max(gain - self._rounding, 0)
        return float(np.sqrt(clear_gain / (gain_of_noise + self._rounding)))

    def _backfit(self) -> None:
        """Propose each term's Newton step, given the steps of the terms before it."""
        longest = self._pulls.longest_step
        self._moves.step[:] = 0
        self._credibility = 0.0
        for term in self._terms:
            net_pull = -term.penalty * term.effects.values
            curvature = np.zeros(term.count)
            _add_groups(term.codes, self._sums, self._moves.step, net_pull, curvature)
            stiffness = curvature + term.penalty
            np.clip(net_pull / stiffness, -longest, longest, out=term.effects.step)
            _spread(term.codes, term.effects.step, self._moves.step)
            self._credibility += np.sum(curvature / stiffness)

    def _share_with_parents(self) -> None:
        """Amend the steps, so that each level and the levels within it cost the least penalty.

        Passing an amount from those levels to their holder moves no row. So backfitting alone would
        take thousands of rounds to find the best split.
        """
        for child in reversed(self._terms):
            for nesting in reversed(child.parents):
                parent = self._terms[nesting.parent]
                upward = child.penalty * nesting.summed(child.effects.values + child.effects.step)
                downward = parent.penalty * (parent.effects.values + parent.effects.step)
                resistance = child.penalty * nesting.children_per_holder + parent.penalty
                passed_up = (upward - downward) / resistance
                parent.effects.step += passed_up
                _spread(nesting.holder, -passed_up, child.effects.step)

    def _advance(self) -> float:
        """Move the effects by a mix of this round's step and the last.

        The mix is the best one for a quadratic loss, shortened if it overshoots. Gives the gain:
        the rate at which the objective fell as the step began, which is near 0 at the minimum.
        """
        # Along the two directions, these are the pull and the curvature of the penalties.
        held_back = np.zeros(2)
        stiffness = np.zeros((2, 2))
        for term in self._terms:
            directions = term.effects.directions
            held_back += term.penalty * (directions @ term.effects.values)
            stiffness += term.penalty * (directions @ directions.T)
        directions = self._moves.directions
        net_pull = directions @ self._sums.pull - held_back
        curvature = stiffness + (directions * self._sums.curvature) @ directions.T
        curvature += np.diag(RIDGE * curvature.diagonal() + TINY)
        best_mix = np.linalg.solve(curvature, net_pull)
        gain = float(net_pull @ best_mix)

        length = 1.0
        while True:
            mix = length * best_mix
            self._sums = self._pulls.sums(self._moves.after(mix))
            pull_left = directions @ self._sums.pull - held_back - stiffness @ mix
            gain_left = float(pull_left @ best_mix)
            if gain_left >= -gain / 2 - self._rounding or length < SHORTEST_STEP:
                break
            length *= max(GREATEST_CUT, float(np.divide(gain, gain - gain_left)))
        self._moves.advance(mix)
        for term in self._terms:
            term.effects.advance(mix)
        return gain

    def _narrow(self, pulls: SmoothedPulls) -> None:
        """Narrow the smoothing toward the error of a fitted value. Finer detail would fit noise."""
        error_share = np.sqrt(min(self._credibility / pulls.rows, 1))
        noise_of_a_row = np.sqrt(self._sums.noise.sum() * pulls.rows) / self.curvature
        has_narrowed = pulls.narrow(
            self._moves.values,
            wanted=SMOOTHED_ERRORS * error_share * noise_of_a_row,
            least_share=LEAST_SMOOTHED_ERRORS * error_share,
        )
        if has_narrowed:
            self._sums = pulls.sums(self._moves.values)


def _not_converged() -> ValueError:
    return ValueError("the crossed effects did not converge; give a larger prior, or rescale y")


@kernel
def _add_groups(
    codes: ByGroup, of_groups: Sums, step: ByGroup, pull: ByLevel, curvature: ByLevel
) -> None:
    """Add to each level its groups' curvature, and the pull that is left after their steps."""
    for group in range(len(codes)):
        level = codes[group]
        own_curvature = of_groups.curvature[group]
        pull[level] += of_groups.pull[group] - own_curvature * step[group]
        curvature[level] += own_curvature


@kernel
def _spread(codes: Array, of_levels: ByLevel, steps: Array) -> None:
    """Add to the step of each group, or of each finer level, that of the level which holds it."""
    for part in range(len(codes)):
        steps[part] += of_levels[codes[part]]
