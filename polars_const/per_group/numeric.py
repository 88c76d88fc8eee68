"""The verbs for losses of numbers. Every result is an array with a value for each group.

`groups.c` is each row's prediction for `score`. For the other verbs it is each row's offset, if
there is one. A group with no rows, or with a y or an offset that is not finite, gives NaN.
"""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from polars_const.catalogue import Loss, OfNumbers, Target
from polars_const.groups.columns import ByGroup, Column, Lazy, expanded, pieces
from polars_const.groups.grouped import Grouped
from polars_const.groups.scattered import Scattered
from polars_const.per_group.norms import combine
from polars_const.solvers import quantile
from polars_const.solvers.links import NumberLink
from polars_const.solvers.quantile import Quantile
from polars_const.solvers.rules import ANY, UNIT
from polars_const.solvers.solver import Summarising, between
from polars_const.support import threads

OTHER_LABELS = " (for other labels, use cross_entropy)"

# If narrow groups hold under this share of the rows, solving a copy of those groups again is
# quicker than shifting all the rows.
FEW_NARROW_ROWS = 1 / 8


def defined(loss: Loss) -> OfNumbers:
    """The definition of a loss that is known to be of numbers."""
    definition = loss.definition
    assert isinstance(definition, OfNumbers)
    return definition


def link_of(loss: Loss) -> NumberLink:
    """The link of a loss that is known to have one."""
    link = defined(loss).link
    assert link is not None
    return link


def best(loss: Loss, groups: Grouped) -> ByGroup:
    """Each group's best constant."""
    solver = defined(loss).solver
    [constants] = _solve(loss, groups, lambda rows: [solver.best(rows)])
    return constants


def interval(loss: Loss, groups: Grouped) -> list[ByGroup]:
    """Each group's least minimiser, and its greatest."""
    return _solve(loss, groups, defined(loss).solver.interval, width=2)


def intercept(loss: Loss, groups: Grouped) -> ByGroup:
    """Each group's best term to add to its offsets, on the scale of the link."""
    link = link_of(loss)
    solver = defined(loss).solver
    [intercepts] = _solve(loss, groups, lambda rows: [link.intercept(solver, rows)])
    return intercepts


def bests(losses: Sequence[Loss], groups: Grouped, scored: bool) -> list[Sequence[ByGroup]]:
    """For each loss: the groups' best constants and then, if `scored`, their scores.

    Where there are offsets, a scored constant is the best intercept.
    """
    found: dict[Loss, Sequence[ByGroup]] = {}
    quantile_losses = [loss for loss in losses if isinstance(defined(loss).solver, Quantile)]
    if quantile_losses and groups.c is None:
        found = _best_quantiles(quantile_losses, groups, scored=scored)
    optimum = _optimum if groups.c is None else _optimum_beyond_offset
    for loss in losses:
        if loss in found:
            continue
        if scored:
            found[loss] = _solve(loss, groups, partial(optimum, defined(loss)), width=2)
        else:
            found[loss] = [best(loss, groups)]
    return [found[loss] for loss in losses]


def score(loss: Loss, groups: Grouped) -> ByGroup:
    """Each group's score for the predictions `groups.c`. It is NaN where a prediction is NaN."""

    def score_of(rows: Grouped) -> list[ByGroup]:
        assert rows.c is not None
        scores = combine(defined(loss), rows, rows.c)
        if not np.isfinite(scores).all():
            scores = np.where(_has_nan(rows, rows.c), np.nan, scores)
        return [scores]

    [scores] = _solve(loss, groups, score_of, predicted=True)
    return scores


def check(loss: Loss, role: str, values: Column) -> None:
    """Refuse a value outside the loss's domain. `role` is "y", or the name of some predictions."""
    is_target = role == "y"
    domain = loss.definition.y_domain if is_target else loss.definition.c_domain
    if domain == ANY:
        return

    def check_piece(rows: slice) -> None:
        piece = values[rows]
        outside = piece[domain.excludes(piece)]
        if is_target:  # an infinite y is no error: its group gives NaN
            outside = outside[np.isfinite(outside)]
        if len(outside):
            advice = OTHER_LABELS if is_target and domain == UNIT else ""
            raise loss.error(f"{role} must be {domain}", f"{outside[0]}{advice}")

    threads.in_threads(check_piece, pieces(0, len(values)))


def laid_out(loss: Loss, groups: Grouped) -> Grouped:
    """The groups in the layout that the loss's solver is fastest on. Runs leave out empty groups.

    Scattered sums are slow on sorted rows, where each addition must wait for the one before.
    """
    needs_only_sums = isinstance(defined(loss).solver, Summarising) and groups.c is None
    if needs_only_sums and isinstance(groups, Scattered) and not groups.is_sorted:
        return groups
    return groups.in_runs()


def _solve(
    loss: Loss,
    groups: Grouped,
    work: Callable[[Grouped], Sequence[ByGroup]],
    *,
    width: int = 1,
    predicted: bool = False,
) -> list[ByGroup]:
    """The `width` arrays that `work` gives for the finite groups, with NaN for the other groups.

    `work` gets the rows that the loss's solver has `seen`. If `predicted`, `groups.c` holds
    predictions, which may be infinite.
    """
    solver = defined(loss).solver

    def on_block(block: Grouped) -> Sequence[ByGroup]:
        solvable = block.finite
        if block.c is not None and not predicted:
            solvable &= np.isfinite(block.extent(block.c)).all(axis=0)
        elif block.c is not None and solver.trims:  # a NaN counts, even in a row that is trimmed
            solvable &= ~_has_nan(block, block.c)
        return block.solve_some(solvable, lambda rows: work(solver.seen(rows)), width)

    only_adds_up = predicted and not solver.trims  # which any layout does well
    arranged = groups if only_adds_up else laid_out(loss, groups)
    if not len(arranged):
        return [np.full(len(groups), np.nan)] * width
    with threads.alone(solver.calls_polars):
        results = arranged.solve(on_block)
    if len(arranged) == len(groups):
        return results
    has_rows = groups.sizes > 0
    return [expanded(result, has_rows) for result in results]


def _has_nan(groups: Grouped, column: Column) -> ByGroup:
    least, _ = groups.extent(column)
    return np.asarray(np.isnan(least))


def _best_quantiles(
    losses: Sequence[Loss], groups: Grouped, *, scored: bool
) -> dict[Loss, Sequence[ByGroup]]:
    """`bests` for losses whose constants are quantiles, which share one selection."""
    definitions = [defined(loss) for loss in losses]
    solvers = [definition.solver for definition in definitions]
    levels = [solver.q for solver in solvers if isinstance(solver, Quantile)]

    def constants_then_scores(rows: Grouped) -> list[ByGroup]:
        runs = rows.in_runs()
        lower, upper = quantile.intervals(runs, levels)
        constants = list(between(lower, upper))
        if not scored:
            return constants
        return constants + _quantile_scores(definitions, runs, constants)

    count = len(losses)
    width = 2 * count if scored else count
    solved = _solve(losses[0], groups, constants_then_scores, width=width)
    return {loss: solved[index::count] for index, loss in enumerate(losses)}


def _quantile_scores(
    definitions: Sequence[OfNumbers], groups: Grouped, constants: Sequence[ByGroup]
) -> list[ByGroup]:
    """The scores of each quantile loss at its own constants, from one pass over the rows."""
    sums_over, sums_under = quantile.one_sided(groups.in_runs(), np.array(constants))
    zeros = np.zeros(len(groups))
    scores = []
    for definition, over, under in zip(definitions, sums_over, sums_under, strict=True):
        # The loss is linear on each side, so the loss of a side's sum is the sum of its losses.
        total_loss = definition.row(over, zeros) + definition.row(under, zeros)
        scores.append(total_loss / groups.total)
    if np.isfinite(scores).all():
        return scores
    # A sum overflowed, which `combine` guards against.
    pairs = zip(definitions, constants, strict=True)
    return [combine(definition, groups, groups.spread(best)) for definition, best in pairs]


def _optimum(definition: OfNumbers, groups: Grouped) -> tuple[ByGroup, ByGroup]:
    """The best constants and the least scores, for finite groups with no offsets."""
    solver = definition.solver

    def solved(rows: Grouped) -> tuple[ByGroup, ByGroup]:
        constants = solver.best(rows)
        return constants, solver.least(partial(combine, definition), rows, constants)

    if definition.target is not Target.REAL or not groups.narrow.any():
        return solved(groups)

    narrow = groups.narrow
    if groups.sizes[narrow].sum() < FEW_NARROW_ROWS * len(groups.y):
        constants, scores = map(np.copy, solved(groups))
        constants[narrow], scores[narrow] = _optimum(definition, groups.only(narrow))
        return constants, scores
    # Moved to 0, a narrow group has the same least score, and a constant that is not rounded.
    origin, centred = groups.centred()
    constants, scores = solved(centred)
    return groups.within_span(origin + constants), scores


def _optimum_beyond_offset(definition: OfNumbers, groups: Grouped) -> tuple[ByGroup, ByGroup]:
    """The best intercepts and the least scores, for finite groups whose `c` is an offset."""
    link = definition.link
    offset = groups.c
    assert link is not None
    assert offset is not None
    if definition.target is Target.REAL:
        residuals = Lazy(np.subtract, groups.y, offset)
        return _optimum(definition, groups.having(y=residuals, c=None))

    intercepts = link.intercept(definition.solver, groups)
    raw = Lazy(np.add, offset, groups.spread(intercepts))
    scores = groups.mean(partial(link.losses, definition.row), groups.y, raw)
    least_offset, greatest_offset = groups.extent(offset)
    has_equal_offsets = least_offset == greatest_offset
    if has_equal_offsets.any():
        # Equal offsets change no score, and the way through the link would round a perfect fit.
        _, without_offsets = _optimum(definition, groups.having(c=None))
        scores = np.where(has_equal_offsets, without_offsets, scores)
    return intercepts, scores
