"""A confidence interval for each group's best constant, which takes a row as one observation.

The interval holds the constants that a score test does not reject. At a trial constant, each row
pulls with its weight times the slope of its loss. The constant is too high if the pulls sum to less
than 0 by more than chance allows, given their spread and their skew. Too low is the mirror image.

A sample can easily miss a long tail, so the test adds one phantom row at the far end of the side
that it tests: at infinity for a quantile, at 0 or 1 for a share, and otherwise as far beyond the
extreme row as that row is from the mean.

The test is the same for every loss. There are three ways to add up the pulls: from a few sums for a
mean, from sorted rows for a quantile, and row by row for any other loss.
"""

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from polars_const.catalogue import Loss, OfNumbers
from polars_const.catalogue.slopes import Kinked, Searched, Slope, WeightedMean
from polars_const.groups.columns import ByGroup, ByRow, expanded, same, stored
from polars_const.groups.runs import Runs, in_blocks, joined
from polars_const.groups.scattered import grouped
from polars_const.per_group import numeric

# With fewer rows, no interval for a skewed mean is both safe and useful.
MIN_ROWS = 30
# The search for an end takes its last step when the test is this close to its bound, in standard
# errors. That step leaves an error of about the square of this.
TOLERANCE = 2e-3
GROWTH = 4  # the most that a trial distance grows in a step, until one is rejected
SECANT_STEPS = 8  # after these, every other step is a bisection, which cannot stall
MAX_STEPS = 100
LONG_RUN = 100  # rows; above this, one sort for each group is several times as fast as one for all
# A group of one class has an infinite logit. Its search starts where it expects this many misses.
EXPECTED_MISSES = 0.01

DOWN = -1
UP = 1


class Interval(NamedTuple):
    """The ends of each group's interval. Both are NaN where none can be trusted."""

    lower: ByGroup
    upper: ByGroup


@dataclass(frozen=True, kw_only=True)
class Pulls:
    """Each group's sums of weighted pulls, in the direction of the end that is sought."""

    total: ByGroup
    squares: ByGroup
    cubes: ByGroup

    def margin(self, critical: float) -> ByGroup:
        """By how many standard errors the trial constant is accepted. Below 0, it is rejected."""
        error = np.sqrt(self.squares)
        skew = self.cubes / error**3
        # This is Cornish and Fisher's correction. Its floor keeps the best constant accepted.
        correction = np.maximum((critical**2 - 1) / 3 * skew, -critical / 2)
        return np.asarray(self.total / error + critical + correction)


# From a trial distance for each group, and a mask of groups, to the pulls of the masked groups.
PullsAt = Callable[[ByGroup, ByGroup], Pulls]


def check_confidence(confidence: object) -> None:
    """Refuse a confidence level that is not a share."""
    if not (isinstance(confidence, Real) and 0 < float(confidence) < 1):
        raise ValueError(f"confidence must be between 0 and 1, such as 0.95, got {confidence!r}")


def confidence_interval(loss: Loss, groups: Runs, best: ByGroup, confidence: float) -> Interval:
    """The interval of each group's `best`, which is an intercept if `groups.c` holds offsets."""
    definition = numeric.defined(loss)
    usable = _can_be_trusted(definition, groups, best)
    if not usable.any():
        unknown = np.full(len(groups), np.nan)
        return Interval(lower=unknown, upper=unknown)
    if not usable.all():
        groups = groups.only(usable)
        best = best[usable]
    critical = -NormalDist().inv_cdf((1 - confidence) / 2)

    def of_block(first: int, end: int) -> Interval:
        return _interval(definition, groups.block(first, end), best[first:end], critical)

    lower, upper = joined(in_blocks(groups.offsets, of_block))
    # Rounding must not leave the constant itself outside.
    lower = np.minimum(lower, best)
    upper = np.maximum(upper, best)
    return Interval(lower=expanded(lower, usable), upper=expanded(upper, usable))


def _can_be_trusted(definition: OfNumbers, groups: Runs, best: ByGroup) -> ByGroup:
    """Whether each group can have an interval."""
    slope = definition.slope
    if slope is None or definition.solver.trims:
        return np.zeros(len(groups), bool)
    # One row of a quantile or of a share can pull only so hard, so the phantom covers any tail.
    any_size = isinstance(slope, Kinked) or slope.of_shares
    return np.asarray(~np.isnan(best) & (any_size | (groups.sizes >= MIN_ROWS)))


def _interval(definition: OfNumbers, groups: Runs, best: ByGroup, critical: float) -> Interval:
    slope = definition.slope
    assert slope is not None
    offset = None if groups.c is None else stored(groups.c)
    if isinstance(slope, Kinked):
        return _of_quantile(slope, groups, offset, critical)
    mean = slope.as_mean(groups.y, offset)
    if mean is None:
        return _of_any_slope(slope, groups, best, critical)
    ends = _of_mean(mean, groups, critical, of_shares=slope.of_shares)
    domain = definition.c_domain
    predictions = [np.clip(slope.from_mean(end), domain.low, domain.high) for end in ends]
    if offset is None:
        return Interval(*predictions)
    assert definition.link is not None
    return Interval(*map(definition.link.apply, predictions))


def _reweighted(groups: Runs, y: ByRow, factor: ByRow | None = None) -> Runs:
    """The groups with another y, and their weights times a factor, scaled to at most 1 in each."""
    weight = groups.w
    if factor is not None:
        weight = factor if weight is None else weight * factor
    if weight is not None:
        _, largest = groups.extent(weight)
        weight = weight / groups.spread(largest)
    return Runs(offsets=groups.offsets, y=y, w=weight)


def _weighted_sum(groups: Runs, power: int, values: ByRow | None = None) -> ByGroup:
    """Each group's sum of a power of its weights, times the values if there are any."""
    if groups.w is None:
        return groups.total if values is None else groups.sum(same, values)
    terms = groups.w if values is None else groups.w * values
    for _ in range(power - 1):
        terms = terms * groups.w
    return groups.sum(same, terms)


def _phantom_weight(groups: Runs) -> ByGroup:
    """The weight of the row that holds a typical unit of each group's weight."""
    return np.asarray(_weighted_sum(groups, 2) / groups.total)


def _width(groups: Runs) -> ByGroup:
    """The range of each group's y. It is NaN where the rows are equal, and so show no noise."""
    least, greatest = groups.span
    return np.where(least < greatest, greatest - least, np.nan)


# Means


def _of_mean(mean: WeightedMean, groups: Runs, critical: float, *, of_shares: bool) -> Interval:
    """The interval of a weighted mean. The sums of its pulls are polynomials in the constant."""
    rows = _reweighted(groups, mean.target, mean.weight_factor)
    centre = rows.centre
    if of_shares:
        reach = {DOWN: centre, UP: 1 - centre}
        unit = np.ones(len(rows))
    else:
        least, greatest = rows.span
        reach = {DOWN: 2 * (centre - least), UP: 2 * (greatest - centre)}
        unit = _width(rows)
    residual = (rows.y - rows.spread(centre)) / rows.spread(unit)
    squared = residual * residual
    # w2_r1 is the sum of weight² times residual, and so on. The sum of weight times residual is 0.
    w2 = _weighted_sum(rows, 2)
    w3 = _weighted_sum(rows, 3)
    w2_r1 = _weighted_sum(rows, 2, residual)
    w3_r1 = _weighted_sum(rows, 3, residual)
    w2_r2 = _weighted_sum(rows, 2, squared)
    w3_r2 = _weighted_sum(rows, 3, squared)
    w3_r3 = _weighted_sum(rows, 3, squared * residual)
    phantom_weight = w2 / rows.total

    def end(direction: int) -> ByGroup:
        phantom_at = reach[direction] / unit

        def pulls_at(distance: ByGroup, wanted: ByGroup) -> Pulls:
            move = direction * distance
            squares = w2_r2 - move * (2 * w2_r1 - move * w2)
            cubes = w3_r3 - move * (3 * w3_r2 - move * (3 * w3_r1 - move * w3))
            phantom = phantom_weight * (phantom_at - distance)
            return Pulls(
                total=(phantom - rows.total * distance)[wanted],
                squares=(squares + phantom**2)[wanted],
                cubes=(direction * cubes + phantom**3)[wanted],
            )

        error = np.sqrt(w2_r2 + (phantom_weight * phantom_at) ** 2) / rows.total
        distance = _distance_to_end(pulls_at, critical * error, critical)
        return np.asarray(centre + direction * distance * unit)

    return Interval(lower=end(DOWN), upper=end(UP))


# Quantiles


def _of_quantile(slope: Kinked, groups: Runs, offset: ByRow | None, critical: float) -> Interval:
    """The interval of a quantile. Each end is the value of a row, or is infinite."""
    residual = groups.y if offset is None else groups.y - offset
    factor = 1 / np.abs(groups.y) if slope.relative else None
    rising = _sorted_within(_reweighted(groups, residual, factor))
    falling = Runs(
        offsets=len(rising.y) - rising.offsets[::-1],
        y=-rising.y[::-1],
        w=None if rising.w is None else rising.w[::-1],
    )
    # The lower end is minus the upper end of the mirrored rows, whose groups come in reverse.
    lower = -_upper_quantile_end(falling, 1 - slope.q, critical)[::-1]
    return Interval(lower=lower, upper=_upper_quantile_end(rising, slope.q, critical))


def _sorted_within(groups: Runs) -> Runs:
    """The same groups, with the rows of each in rising order of y."""
    if groups.w is None and len(groups.y) > LONG_RUN * len(groups):
        runs = np.split(groups.y, groups.offsets[1:-1])
        return groups.having(y=np.concatenate([np.sort(run) for run in runs]))
    order = np.argsort(groups.y)
    group = groups.spread(np.arange(len(groups), dtype=np.uint32))
    weight = None if groups.w is None else groups.w[order]
    return grouped(group[order], len(groups), groups.y[order], weight).in_runs()


def _upper_quantile_end(rising: Runs, q: float, critical: float) -> ByGroup:
    """The upper end, by bisection on how many of a group's rows may lie below the constant."""
    first = rising.offsets[:-1]
    phantom_weight = _phantom_weight(rising)
    running = {}
    if rising.w is not None:
        running = {power: np.cumsum(np.append(0, rising.w**power)) for power in (1, 2, 3)}

    def weight_of_first(count: ByGroup, power: int) -> ByGroup:
        if rising.w is None:
            return count
        return np.asarray(running[power][first + count] - running[power][first])

    def sum_of_pulls(rows_below: ByGroup, power: int) -> ByGroup:
        below = weight_of_first(rows_below, power)
        above = weight_of_first(rising.sizes, power) - below + phantom_weight**power
        return np.asarray(q**power * above + (q - 1) ** power * below)

    accepted = np.zeros(len(rising), np.int64)
    rejected = rising.sizes + 1
    while (rejected - accepted > 1).any():
        trial = (accepted + rejected) // 2
        pulls = Pulls(
            total=sum_of_pulls(trial, 1),
            squares=sum_of_pulls(trial, 2),
            cubes=sum_of_pulls(trial, 3),
        )
        holds = pulls.margin(critical) >= 0
        accepted = np.where(holds, trial, accepted)
        rejected = np.where(holds, rejected, trial)
    next_value = rising.y.take(first + accepted, mode="clip")
    return np.where(accepted < rising.sizes, next_value, np.inf)


# Other losses


def _of_any_slope(slope: Slope, groups: Runs, best: ByGroup, critical: float) -> Interval:
    """The interval under a smooth loss of the residual, or of a logit on top of offsets."""
    unit = np.ones(len(groups))
    if slope.of_shares:
        assert groups.c is not None
        offset = stored(groups.c)
        start = _finite_logit(groups, offset, best)
        rows = _reweighted(groups, groups.y).having(c=offset + groups.spread(start))
        phantom_y = {DOWN: np.zeros(len(rows)), UP: np.ones(len(rows))}
        width = unit
    else:
        start = best
        residual = groups.y if groups.c is None else groups.y - stored(groups.c)
        rows = _reweighted(groups, residual - groups.spread(best))
        if isinstance(slope, Searched) and slope.scale_free:
            unit = _width(rows)
            rows = rows.having(y=rows.y / rows.spread(np.nan_to_num(unit, nan=1)))
        least, greatest = rows.span
        phantom_y = {DOWN: 2 * least - rows.centre, UP: 2 * greatest - rows.centre}
        width = _width(rows)

    at_start = slope.at(rows.y, np.zeros(len(rows.y)) if rows.c is None else stored(rows.c))
    _, largest_pull = rows.extent(np.abs(at_start.pull))
    pull_unit = np.where(largest_pull > 0, largest_pull, 1)  # so that no cube overflows
    squares = _weighted_sum(rows, 2, (at_start.pull / rows.spread(pull_unit)) ** 2)
    error = np.sqrt(squares) * pull_unit / _weighted_sum(rows, 1, at_start.curvature)
    guess = np.minimum(np.where(error > 0, critical * error, width), width)

    def end(direction: int) -> ByGroup:
        with_phantom = _with_phantom(rows, phantom_y[direction])
        pulls_at = _row_by_row(slope, with_phantom, direction=direction, pull_unit=pull_unit)
        distance = _distance_to_end(pulls_at, guess, critical)
        return np.asarray(start + direction * distance * unit)

    return Interval(lower=end(DOWN), upper=end(UP))


def _finite_logit(groups: Runs, offset: ByRow, best: ByGroup) -> ByGroup:
    """Each group's best logit, with a finite one in its place where the group has one class."""
    least, greatest = groups.extent(offset)
    far = np.log(groups.sizes / EXPECTED_MISSES)
    finite = np.where(best > 0, far - least, -far - greatest)
    return np.where(np.isinf(best), finite, best)


def _with_phantom(groups: Runs, y: ByGroup) -> Runs:
    """The groups with one more row each, of this y, and with their mean raw prediction `c`."""
    ends = groups.offsets[1:]
    weight = None if groups.w is None else np.insert(groups.w, ends, _phantom_weight(groups))
    raw = None if groups.c is None else np.insert(stored(groups.c), ends, groups.average(groups.c))
    offsets = groups.offsets + np.arange(len(groups) + 1)
    return Runs(offsets=offsets, y=np.insert(groups.y, ends, y), w=weight, c=raw)


def _row_by_row(slope: Slope, groups: Runs, *, direction: int, pull_unit: ByGroup) -> PullsAt:
    """The pulls after each group's raw predictions, which are `c` or else 0, have moved."""

    def pulls_at(distance: ByGroup, wanted: ByGroup) -> Pulls:
        rows = groups if wanted.all() else groups.only(wanted)
        raw = rows.spread(direction * distance[wanted])
        if rows.c is not None:
            raw = raw + stored(rows.c)
        pull = slope.at(rows.y, raw).pull
        pull *= rows.spread(direction / pull_unit[wanted])
        if rows.w is not None:
            pull *= rows.w
        squared = pull * pull
        return Pulls(
            total=rows.sum(same, pull),
            squares=rows.sum(same, squared),
            cubes=rows.sum(np.multiply, squared, pull),
        )

    return pulls_at


# The search for an end


def _distance_to_end(pulls_at: PullsAt, guess: ByGroup, critical: float) -> ByGroup:
    """The distance at which each group's margin falls to 0, by the secant method from a guess.

    It is infinite if no distance is rejected. A guess of 0 or NaN is given back as it is.
    """
    accepted = np.zeros(len(guess))
    rejected = np.full(len(guess), np.inf)
    previous = accepted
    previous_margin = np.full(len(guess), critical)  # near enough, since the pulls balance at 0
    distance = guess
    searching = guess > 0
    for step in range(MAX_STEPS):
        if not searching.any():
            break
        margin = expanded(pulls_at(distance, searching).margin(critical), searching)
        accepted = np.where(margin >= 0, distance, accepted)
        rejected = np.where(margin < 0, distance, rejected)
        searching = np.abs(margin) > TOLERANCE
        unbounded = np.isinf(rejected)
        secant = distance - margin * (distance - previous) / (margin - previous_margin)
        limit = np.where(unbounded, GROWTH * accepted, rejected)
        cautious = np.where(unbounded, limit, (accepted + rejected) / 2)
        may_use_secant = step < SECANT_STEPS or step % 2 == 0
        use_secant = (accepted < secant) & (secant < limit) & may_use_secant
        previous = distance
        previous_margin = margin
        distance = np.select([use_secant, searching], [secant, cautious], distance)
    return np.where(searching & np.isinf(rejected), np.inf, distance)
