"""The verbs for losses of numbers. Every result is an array with a value for each group.

`groups.c` is each row's prediction for `score`, and its offset, if there is one, for the others.
A group with no rows, or with a y or an offset that is not finite, gives NaN.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from polars_const.catalogue import Loss, OfNumbers, Target
from polars_const.groups.columns import Array, Column, Lazy, expanded, pieces
from polars_const.groups.grouped import Grouped
from polars_const.groups.scattered import Scattered
from polars_const.solvers import quantile
from polars_const.solvers.links import NumberLink
from polars_const.solvers.quantile import Quantile
from polars_const.solvers.rules import ANY, UNIT
from polars_const.solvers.solver import Summarising, between
from polars_const.support import threads

OTHER_LABELS = " (for other labels, use cross_entropy)"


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


def best(loss: Loss, groups: Grouped) -> Array:
    """The best constant."""
    solver = defined(loss).solver
    return _solve(loss, groups, lambda rows: [solver.best(rows)])[0]


def interval(loss: Loss, groups: Grouped) -> list[Array]:
    """The least and the greatest minimiser."""
    return _solve(loss, groups, defined(loss).solver.interval, 2)


def intercept(loss: Loss, groups: Grouped) -> Array:
    """The best term to add to the offsets, on the scale of the link."""
    solve = partial(link_of(loss).intercept, defined(loss).solver)
    return _solve(loss, groups, lambda rows: [solve(rows)])[0]


def bests(losses: Sequence[Loss], groups: Grouped, scored: bool) -> list[Sequence[Array]]:
    """For each loss, `best` and, if `scored`, its score. Quantiles share one selection.

    Where there are offsets, a scored constant is the best intercept.
    """
    shared = [loss for loss in losses if isinstance(defined(loss).solver, Quantile)]
    found: dict[Loss, Sequence[Array]] = {}
    if shared and groups.c is None:
        work, width = partial(_quantiles, [*map(defined, shared)], scored), len(shared)
        solved = _solve(shared[0], groups, work, width * (1 + scored))
        found = {loss: solved[index::width] for index, loss in enumerate(shared)}
    for loss in [loss for loss in losses if loss not in found]:
        both = partial(_optimum if groups.c is None else _optimum_beyond_offset, defined(loss))
        found[loss] = _solve(loss, groups, both, 2) if scored else [best(loss, groups)]
    return [found[loss] for loss in losses]


def score(loss: Loss, groups: Grouped) -> Array:
    """The score of the predictions `groups.c`."""

    def work(rows: Grouped) -> list[Array]:
        assert rows.c is not None
        scores = combine(defined(loss), rows, rows.c)
        if np.isfinite(scores).all():
            return [scores]
        return [np.where(np.isnan(rows.extent(rows.c)[0]), np.nan, scores)]

    return _solve(loss, groups, work, predicted=True)[0]


def check(loss: Loss, role: str, values: Column) -> None:
    """Refuse a y or a prediction outside the domain. An infinite y gives NaN instead."""
    domain = loss.definition.y_domain if role == "y" else loss.definition.c_domain

    def check_piece(rows: slice) -> None:
        piece = values[rows]
        bad = piece[domain.excludes(piece)]
        if len(bad := bad[np.isfinite(bad)] if role == "y" else bad):
            hint = OTHER_LABELS if (role, domain) == ("y", UNIT) else ""
            raise loss.error(f"{role} must be {domain}", f"{bad[0]}{hint}")

    if domain != ANY:
        threads.in_threads(check_piece, pieces(0, len(values)))


def laid_out(loss: Loss, groups: Grouped) -> Grouped:
    """The groups in the layout that the loss's solver is fastest on. Runs leave out empty groups.

    Scattered sums are slow on sorted rows, where each addition must wait for the one before.
    """
    by_sums = isinstance(defined(loss).solver, Summarising) and groups.c is None
    stays = by_sums and isinstance(groups, Scattered) and not groups.is_sorted
    return groups if stays else groups.in_runs()


def _solve(
    loss: Loss,
    groups: Grouped,
    work: Callable[[Grouped], Sequence[Array]],
    width: int = 1,
    predicted: bool = False,
) -> list[Array]:
    """The `width` arrays that `work` gives for the finite groups, with NaN for the others.

    `work` gets the rows that the solver has `seen`. If `predicted`, `groups.c` holds predictions,
    which may be infinite.
    """
    solver = defined(loss).solver

    def on_block(block: Grouped) -> Sequence[Array]:
        finite = block.finite
        if block.c is not None and not predicted:
            finite &= np.isfinite(block.extent(block.c)).all(axis=0)
        elif block.c is not None and solver.trims:  # a NaN counts, even in a row that is trimmed
            finite &= ~np.isnan(block.extent(block.c)[0])
        return block.solve_some(finite, lambda rows: work(solver.seen(rows)), width)

    rows = groups if predicted and not solver.trims else laid_out(loss, groups)
    if not len(rows):
        return [np.full(len(groups), np.nan)] * width
    with threads.alone(solver.calls_polars):
        results = rows.solve(on_block)
    return results if len(rows) == len(groups) else [expanded(x, groups.sizes > 0) for x in results]


def _quantiles(definitions: Sequence[OfNumbers], scored: bool, groups: Grouped) -> list[Array]:
    """The best constants of each quantile loss and then, if `scored`, the scores of each."""
    levels = [each.solver.q for each in definitions if isinstance(each.solver, Quantile)]
    lower, upper = quantile.intervals(runs := groups.in_runs(), levels)
    best = between(lower, upper)
    if not scored:
        return [*best]
    sides, zero = quantile.one_sided(runs, best), np.zeros(len(runs))
    sums = (sum(each.row(side[k], zero) for side in sides) for k, each in enumerate(definitions))
    scores = [total / runs.total for total in sums]
    if not np.isfinite(scores).all():
        scores = [combine(x, runs, runs.spread(c)) for x, c in zip(definitions, best, strict=True)]
    return [*best, *map(np.asarray, scores)]


def _optimum(definition: OfNumbers, groups: Grouped) -> tuple[Array, Array]:
    """The best constant and the least score, for finite groups with no offset."""

    def solved(rows: Grouped) -> tuple[Array, Array]:
        c = definition.solver.best(rows)
        return c, definition.solver.least(partial(combine, definition), rows, c)

    if definition.target is not Target.REAL or not (narrow := groups.narrow).any():
        return solved(groups)
    if 8 * groups.sizes[narrow].sum() < len(groups.y):  # a few, such as pairs that nearly tie
        c, least = map(np.copy, solved(groups))
        c[narrow], least[narrow] = _optimum(definition, groups.only(narrow))
        return c, least
    # Moved to 0, a narrow group has the same least score, and a constant that is not rounded.
    origin, near = groups.centred()
    c, least = solved(near)
    return groups.within_span(origin + c), least


def _optimum_beyond_offset(definition: OfNumbers, groups: Grouped) -> tuple[Array, Array]:
    """The best intercept and the least score, for finite groups whose `c` is an offset."""
    link, offset = definition.link, groups.c
    assert link is not None
    assert offset is not None
    if definition.target is Target.REAL:
        return _optimum(definition, groups.having(y=Lazy(np.subtract, groups.y, offset), c=None))
    term = link.intercept(definition.solver, groups)
    raw = Lazy(np.add, offset, groups.spread(term))
    least = groups.mean(partial(link.losses, definition.row), groups.y, raw)
    if (level := np.equal(*groups.extent(offset))).any():
        # Equal offsets change no score, and the way through the link would round a perfect fit.
        least = np.where(level, _optimum(definition, groups.having(c=None))[1], least)
    return term, least


def combine(definition: OfNumbers, groups: Grouped, c: Column) -> Array:
    """Each group's score for the predictions `c`, from rows that hold no NaN."""
    scores = _norm(definition, groups, c)
    tiny = (scores < 1e-140) & (groups.span[0] < groups.span[1] if groups.c is None else True)
    if definition.degree and (suspect := tiny | ~np.isfinite(scores) & groups.finite).any():
        # A residual or its square left the range of a double, though the score may be within it.
        halves = Lazy(lambda y, c: y / 2 - c / 2, groups.y, c)
        top = groups.extent(Lazy(np.abs, halves))[1]
        if (suspect := suspect & (top > 0) & (top < np.inf)).any():
            exponent = np.frexp(top)[1]
            scaled = groups.having(y=Lazy(np.ldexp, halves, groups.spread(-exponent)))
            small = _norm(definition, scaled, groups.spread(np.zeros(len(groups))))
            scores = np.where(suspect, np.ldexp(small, definition.degree * (exponent + 1)), scores)
    # So a NaN here is inf - inf or inf / inf, from an infinite loss.
    return np.where(np.isnan(scores), np.inf, scores)


def _norm(definition: OfNumbers, groups: Grouped, c: Column) -> Array:
    """The norm of each group's row losses, by the definition's `power`, unguarded for overflow."""
    row, p = definition.row, definition.power
    if p == 1:
        return groups.mean(row, groups.y, c)
    if p == 2:
        return np.asarray(np.sqrt(groups.mean(lambda y, c: np.square(row(y, c)), groups.y, c)))
    top = groups.extent(Lazy(row, groups.y, c))[1]
    if p == math.inf:
        return top
    unit = groups.spread(np.where(top > 0, top, 1))
    mean = groups.mean(lambda y, c, unit: (row(y, c) / unit) ** p, groups.y, c, unit)
    return top * mean ** (1 / p)
