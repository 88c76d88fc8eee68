"""The verbs for label losses, which depend only on the weight of each label."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from polars_const.catalogue import TIE, UNIT, Loss
from polars_const.solvers.batch import Batch
from polars_const.solvers.encoding import encode, equal
from polars_const.solvers.groups import Array, Groups


def best(loss: Loss, batch: Batch) -> pl.Series:
    if loss.definition.target == "shares":
        return _as_map(loss, batch, lambda tallies, shares: shares)
    (codes,), labels = _solve(loss, batch, lambda tallies, costs: [_choose(tallies, costs)])
    return labels.gather(codes)


def intercept(loss: Loss, batch: Batch) -> pl.Series:
    def centred_log(tallies: Groups, shares: Array) -> Array:
        logs = np.log(shares)
        centred: Array = logs - tallies.spread(replace(tallies, w=None).average(logs))
        return centred

    return _as_map(loss, batch, centred_log)


def score(loss: Loss, batch: Batch) -> pl.Series:
    return shortfall(loss, batch, complement=loss.definition.combine == "complement")


def shortfall(loss: Loss, batch: Batch, complement: bool = False) -> pl.Series:
    """The mean row loss, or 1 minus it. Each is summed as it is, to keep its digits near 0."""
    if role := batch.role:
        losses = row_loss(loss, batch.columns["y"], batch.columns[role], role).to_numpy()
        groups = batch.groups(1 - losses if complement else losses)
        return pl.Series(groups.solve(lambda block: [block.average(block.y)])[0])

    def least(tallies: Groups, costs: Array | None) -> list[Array]:
        if costs is not None:
            return [_expected_costs(tallies, costs).min(axis=0)]
        top = tallies.y == tallies.spread(_choose(tallies, None))
        # 1 - share would lose its digits for a label that has nearly all the weight.
        others = tallies.average(~top)
        if loss.definition.solver == "mode":
            return [tallies.average(top) if complement else others]
        shares = _shares(tallies)
        rest = np.where(top, tallies.spread(others), 1 - shares)
        if loss.name == "gini":
            return [tallies.average(rest)]
        return [tallies.average(np.where(shares > 0.5, -np.log1p(-rest), -np.log(shares)) + 0.0)]

    return pl.Series(_solve(loss, batch, least)[0][0])


def row_loss(loss: Loss, y: pl.Series, pred: pl.Series, role: str = "pred") -> pl.Series:
    """The loss of each row; neither column holds a null."""
    _refuse_nan(loss, y)
    if loss.definition.target == "shares":
        with np.errstate(all="ignore"):
            return pl.Series(_probability_loss(loss, y, pred, role))
    _refuse_nan(loss, pred)
    if loss.name == "cost":
        labels, costs = _matrix(loss, y.dtype)
        return pl.Series(costs[_find(loss, "y", y, labels), _find(loss, role, pred, labels)])
    return (~equal(y, pred)).cast(pl.Float64)


def _solve(
    loss: Loss, batch: Batch, solver: Callable[[Groups, Array | None], Sequence[Array]]
) -> tuple[list[Array], pl.Series]:
    """Run a solver on tallies whose codes follow the labels' order; give those labels too."""
    from polars_const.solvers.tally import tally

    y, costs = batch.columns["y"], None
    _refuse_nan(loss, y)
    if loss.name == "cost":
        labels, costs = _matrix(loss, y.dtype)
        codes = _find(loss, "y", y, labels)
    else:
        codes, labels = encode(y)
    order = labels.arg_sort()
    rank = np.argsort(order.to_numpy())

    def on_block(groups: Groups) -> Sequence[Array]:
        tallies = tally(groups, len(rank))
        return solver(replace(tallies, y=rank[tallies.y]), costs)

    return batch.groups(codes).solve(on_block, len(rank)), labels.gather(order)


def _shares(tallies: Groups) -> Array:
    assert tallies.w is not None
    shares: Array = tallies.w / tallies.spread(tallies.total)
    return shares


def _expected_costs(tallies: Groups, costs: Array) -> Array:
    """The cost of each label as the prediction (rows), for each group (columns)."""
    return np.array([tallies.average(column[tallies.y]) for column in costs.T])


def _choose(tallies: Groups, costs: Array | None) -> Array:
    """Each group's smallest best label."""
    if costs is not None:
        expected = _expected_costs(tallies, costs)
        return np.asarray((expected <= expected.min(axis=0) * (1 + TIE)).argmax(axis=0))
    assert tallies.w is not None
    most = tallies.reduce(np.maximum, np.asarray, tallies.w)
    tied = tallies.w >= tallies.spread(most - TIE * tallies.total)
    candidates = np.where(tied, tallies.y, np.iinfo(np.int64).max)
    return tallies.reduce(np.minimum, np.asarray, candidates)


def _as_map(loss: Loss, batch: Batch, value: Callable[[Groups, Array], Array]) -> pl.Series:
    """For each group, a map from its labels, in order, to a function of their shares."""

    def entries(tallies: Groups, _: Array | None) -> list[Array]:
        places = tallies.spread(np.arange(len(tallies))) * (tallies.y.max() + 1) + tallies.y
        order = np.argsort(places)
        return [tallies.sizes, tallies.y[order], value(tallies, _shares(tallies))[order]]

    (sizes, codes, values), labels = _solve(loss, batch, entries)
    group = pl.Series(np.repeat(np.arange(len(sizes), dtype=np.uint32), sizes)).set_sorted()
    pairs = pl.DataFrame({"key": labels.gather(codes), "value": values}).to_struct("pair")
    lists = pairs.to_frame().group_by(group, maintain_order=True).agg("pair")
    return lists["pair"].list.to_map()


def _probability_loss(loss: Loss, y: pl.Series, pred: pl.Series, role: str) -> Array:
    actual, others = np.zeros((2, len(y)))
    for hit, values, by_row in _entries(y, pred):
        p = values.cast(pl.Float64).to_numpy()
        if (outside := UNIT.excludes(p)).any():
            raise loss.error(f"{role} must be {UNIT}", p[outside][0])
        actual += by_row(p * hit)  # NaN if any of the row's probabilities is
        if loss.name == "gini":
            others += by_row(p * p * ~hit)
    return np.asarray((1 - actual) ** 2 + others if loss.name == "gini" else 0.0 - np.log(actual))


def _entries(
    y: pl.Series, pred: pl.Series
) -> Iterator[tuple[Array, pl.Series, Callable[[Array], Array]]]:
    """Runs of probabilities: which are of the row's own label, and how to add them up by row."""
    if isinstance(pred.dtype, pl.Struct):
        codes, seen = encode(y)
        for field in pred.struct.unnest():
            yield _among(seen, pl.Series([field.name]))[codes], field, np.asarray
        return
    keys, values = (x.explode(empty_as_null=False) for x in (pred.map.keys(), pred.map.values()))
    row = np.repeat(np.arange(len(y), dtype=np.uint32), pred.map.len().to_numpy())
    yield equal(y.gather(row), keys).to_numpy(), values, partial(np.bincount, row, minlength=len(y))


def _among(seen: pl.Series, label: pl.Series) -> Array:
    return equal(seen, label).fill_null(False).to_numpy()


def _refuse_nan(loss: Loss, labels: pl.Series) -> None:
    if labels.dtype.is_float() and labels.is_nan().any():
        raise loss.error("a label must not be NaN", "NaN")


def _matrix(loss: Loss, dtype: pl.DataType) -> tuple[pl.Series, Array]:
    """The labels of the cost matrix, in y's type and order, and the matrix in that order."""
    costs = loss.params["costs"]
    given = pl.Series(list(costs), strict=False)
    labels = given.cast(dtype, strict=False)
    if labels.has_nulls() or not equal(labels, given).all():
        raise loss.error(f"the labels of costs must have y's type, {dtype}", list(costs))
    order = labels.arg_sort().to_numpy()
    matrix = np.array([list(row.values()) for row in costs.values()])
    return labels.gather(order), matrix[np.ix_(order, order)]


def _find(loss: Loss, role: str, values: pl.Series, labels: pl.Series) -> Array:
    """The place of each value among the labels."""
    codes, seen = encode(values)
    places = np.full(len(seen), -1)
    for place in range(len(labels)):
        places[_among(seen, labels.slice(place, 1))] = place
    found: Array = places[codes]
    if found.min() < 0:
        raise loss.error(f"{role} must be a label of costs", repr(values[int(found.argmin())]))
    return found
