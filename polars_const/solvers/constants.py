"""The best constants of the numeric losses: each solver family, on a block of finite groups."""

from dataclasses import replace

import numpy as np

from polars_const.catalogue import Loss
from polars_const.solvers.formulas import Parameters
from polars_const.solvers.groups import Array, Groups

# The modules with kernels are imported where they are used, so that means never load Numba.


def survivors(loss: Loss, groups: Groups) -> Groups:
    """The rows as a trimmed or winsorized loss sees them. Other losses see them as they are."""
    if not (trim := loss.params.get("trim")):
        return groups
    from polars_const.solvers import trimming

    cut = trimming.trimmed if loss.name == "trimmed" else trimming.winsorized
    return cut(groups, trim)


def interval(loss: Loss, groups: Groups) -> tuple[Array, Array]:
    """The least and greatest minimiser among the `survivors`, added to the offset `groups.c`."""
    solver, k = loss.definition.solver, Parameters(**loss.params)
    if solver == "relative":
        size = np.abs(groups.y)
        groups = groups.times(groups.spread(groups.extent(size)[0]) / size).rescaled()
    if groups.c is not None:
        groups = replace(groups, y=groups.y - groups.c, c=None)

    if solver in ("quantile", "relative"):
        from polars_const.solvers import quantile

        return quantile.interval(groups, k.q or 0.5)
    if solver == "smooth":
        return _search(loss, groups, k)
    if solver == "range":
        c = between(*groups.span, k.q or 0.5)
    elif solver == "log_mean":
        c = _log_mean(groups)
    else:
        c = mean(groups)
    return c, c


def best(loss: Loss, groups: Groups) -> Array:
    return between(*interval(loss, groups))


def between(low: Array, high: Array, share: float = 0.5) -> Array:
    if low is high:
        return low
    return np.where(low == high, low, (1 - share) * low + share * high)


def centred(groups: Groups) -> tuple[Array, Groups]:
    """An origin for each group, which is 0 unless the group is narrow, and y measured from it."""
    origin = np.where(groups.narrow, groups.span[0], 0)
    if not origin.any():
        return origin, groups
    return origin, replace(groups, y=groups.y - groups.spread(origin))


def mean(groups: Groups) -> Array:
    origin, near = centred(groups)
    return groups.within_span(origin + near.average(near.y))


def log_growth(y: Array, low: Array) -> Array:
    """ln(1 + y) - ln(1 + low), which a large offset in both does not round away."""
    return np.asarray(np.log1p((y - low) / (1 + low)))


def _log_mean(groups: Groups) -> Array:
    low = groups.span[0]
    growth = groups.mean(log_growth, groups.y, groups.spread(low))
    return groups.within_span(low + (1 + low) * np.expm1(growth))


def _search(loss: Loss, groups: Groups, k: Parameters) -> tuple[Array, Array]:
    from polars_const.solvers import quantile, smooth

    low, high = groups.span
    # Start from the constant that the loss most resembles.
    if loss.name == "lp" and k.p > 8:
        start = between(low, high, k.q or 0.5)
    elif loss.name == "expectile" or k.p > 1.25:
        start = mean(groups)
    else:
        lower, upper = quantile.interval(groups, k.q or 0.5)
        start = between(lower, upper)
    c = smooth.search(groups, getattr(smooth, loss.name), k, groups.y, start, low, high)
    if loss.name != "huber":
        return c, c
    flat = upper - lower > 2 * k.delta  # no row is within delta, and equal weights pull each way
    return np.where(flat, lower + k.delta, c), np.where(flat, upper - k.delta, c)


def intercept(loss: Loss, groups: Groups) -> Array:
    """The best term to add to the offset `groups.c`, on the scale of the loss's link."""
    link, y, offset = loss.definition.link, groups.y, groups.c
    if link == "identity":
        return best(loss, survivors(loss, groups))
    if link == "log":
        if offset is None:
            return np.asarray(np.log(mean(groups)))
        power = {"poisson": 1, "gamma": 2}.get(loss.name) or loss.params["power"]
        claims = _log_mean_exp(groups, y, (1 - power) * offset)
        return np.asarray(claims - _log_mean_exp(groups, np.ones(len(y)), (2 - power) * offset))

    if link == "half_logit" and offset is not None:
        up, down = _log_mean_exp(groups, y, -offset), _log_mean_exp(groups, 1 - y, offset)
        return np.asarray((up - down) / 2)
    logit: Array = np.log(groups.average(y)) - np.log(groups.average(1 - y))
    if offset is None:
        return logit if link == "logit" else logit / 2
    from polars_const.solvers import smooth

    least, most = groups.extent(offset)
    start = logit - groups.average(offset)
    # A group of one class has an infinite logit, so its bracket is closed from the start.
    bracket = logit - most, logit - least
    return smooth.search(groups, smooth.logistic, Parameters(), -offset, start, *bracket)


def _log_mean_exp(groups: Groups, factor: Array, exponent: Array) -> Array:
    """ln of the weighted mean of factor * exp(exponent), with no overflow."""
    exponent = np.where(factor > 0, exponent, np.finfo(float).min)
    top = groups.extent(exponent)[1]
    scaled = groups.mean(
        lambda f, e, top: f * np.exp(e - top), factor, exponent, groups.spread(top)
    )
    result: Array = top + np.log(scaled)
    return result
