"""The verbs for numeric losses: domains, NaN groups, and scores."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from polars_const.catalogue import ANY, UNIT, Loss
from polars_const.solvers import constants, formulas
from polars_const.solvers.batch import Batch
from polars_const.solvers.groups import Array, Groups


def best(loss: Loss, batch: Batch) -> pl.Series:
    (c,) = _solve(loss, batch, lambda g: [constants.best(loss, constants.survivors(loss, g))])
    return pl.Series(c)


def interval(loss: Loss, batch: Batch) -> pl.Series:
    ends = _solve(loss, batch, lambda g: constants.interval(loss, constants.survivors(loss, g)), 2)
    return pl.DataFrame(dict(zip(("lower", "upper"), ends, strict=True))).to_struct()


def intercept(loss: Loss, batch: Batch) -> pl.Series:
    return pl.Series(_solve(loss, batch, lambda g: [constants.intercept(loss, g)])[0])


def score(loss: Loss, batch: Batch) -> pl.Series:
    return pl.Series(_solve(loss, batch, lambda g: [_score(loss, g)])[0])


def row_loss(loss: Loss, y: pl.Series, pred: pl.Series) -> pl.Series:
    """The loss of each row; neither column holds a null."""
    target, c = y.to_numpy(), pred.to_numpy()
    check(loss, target, c)
    with np.errstate(all="ignore"):
        losses = np.where(np.isinf(c), np.inf, _formula(loss)(target, c))
    return pl.Series(np.where(np.isfinite(target) & ~np.isnan(c), losses, np.nan))


def check(loss: Loss, y: Array, pred: Array | None = None, role: str = "pred") -> None:
    """Refuse values outside the loss's domain. An infinite y is not refused: it gives NaN."""
    definition = loss.definition
    for name, values, domain in (("y", y, definition.y_domain), (role, pred, definition.c_domain)):
        if values is None or domain == ANY or not (outside := domain.excludes(values)).any():
            continue
        bad = values[outside & np.isfinite(values) if name == "y" else outside]
        if len(bad):
            hint = " (for other labels, use cross_entropy)" if (name, domain) == ("y", UNIT) else ""
            raise loss.error(f"{name} must be {domain}", f"{bad[0]}{hint}")


def _solve(
    loss: Loss, batch: Batch, solver: Callable[[Groups], Sequence[Array]], width: int = 1
) -> list[Array]:
    """Run a solver on the finite groups. The others get NaN."""
    role = batch.role

    def on_block(groups: Groups) -> Sequence[Array]:
        predicted = None if role == "offset" else groups.c
        groups.in_pieces(lambda _, y, c: check(loss, y, c, role or ""), groups.y, predicted)
        finite = groups.finite
        if groups.c is not None:
            ends = groups.extent(groups.c)
            finite &= (np.isfinite(ends) if role == "offset" else ~np.isnan(ends)).all(axis=0)
        if finite.all():
            return solver(groups)
        results = np.full((width, len(groups)), np.nan)
        if finite.any():
            results[:, finite] = solver(groups.keep(groups.spread(finite)))
        return list(results)

    c = batch.columns[role].to_numpy() if role else None
    return batch.groups(batch.columns["y"].to_numpy(), c).solve(on_block)


def _formula(loss: Loss) -> Callable[[Array, Array], Array]:
    return partial(getattr(formulas, loss.definition.row), k=formulas.Parameters(**loss.params))


def _score(loss: Loss, groups: Groups) -> Array:
    if groups.c is None and loss.definition.solver == "log_mean":
        # The variance of the logs: the constant itself would lose its digits near -1.
        logs = constants.log_growth(groups.y, groups.spread(groups.span[0]))
        return _score(Loss("mse"), replace(groups, y=logs))
    row, combine = _formula(loss), loss.definition.combine
    groups = constants.survivors(loss, groups)
    c = groups.c
    if c is None:
        groups = _near_zero(loss, groups)
        c = groups.spread(constants.best(loss, groups))

    if combine in ("max", "norm"):
        score = top = groups.reduce(np.maximum, row, groups.y, c)
        if combine == "norm":
            p, unit = loss.params["p"], groups.spread(np.where(top > 0, top, 1))
            power = groups.mean(lambda y, c, unit: (row(y, c) / unit) ** p, groups.y, c, unit)
            score = top * power ** (1 / p)
    else:
        score = groups.mean(row, groups.y, c)
    if groups.c is None and loss.definition.link == "log" and (narrow := groups.narrow).any():
        # A deviance cannot be moved to 0, but rounding the mean adds a known parabola to it.
        mean = c[groups.offsets[:-1]]
        ulps = groups.mean(np.subtract, groups.y, c) / np.spacing(mean)
        score -= np.where(narrow, row(mean + np.spacing(mean), mean) * ulps**2, 0)
    # The inputs hold no NaN, so one here is inf - inf or inf / inf from an infinite loss.
    score = np.where(np.isnan(score), np.inf, score)
    return np.sqrt(score) if combine == "root" else score


def _near_zero(loss: Loss, groups: Groups) -> Groups:
    """Groups with the same least score, whose best constant is near 0 and so is not rounded."""
    if loss.definition.target == "real":
        return constants.centred(groups)[1]
    if loss.definition.y_domain == UNIT and (flip := groups.average(groups.y) > 0.999).any():
        return replace(groups, y=np.where(groups.spread(flip), 1 - groups.y, groups.y))
    return groups
