"""Whether two results of a verb agree, to the accuracy that the library promises."""

import math
from datetime import date, timedelta
from typing import Any

import polars as pl
import polars.selectors as cs

from polars_const.catalogue import Loss
from polars_const.validation import reference

ACCURACY = 1e-9
FLAT = 1e-12
ULPS = 4 * 2.0**-52
MICROSECOND = 1e-6


def agree(rows: pl.DataFrame, verb: str, loss: Loss, got: list[Any], want: list[Any]) -> list[bool]:
    """For each group of `rows`, in order, whether `got` is close enough to `want`."""
    if verb in ("score", "skill"):
        ids = rows["group"].unique().sort()
        if ("pred" if verb == "score" else "baseline") in rows.columns:
            rows = rows.drop("offset", strict=False)  # no constant is fitted on top of it
        return [
            _score_close(verb, a, b, ACCURACY)
            or _score_close(verb, a, b, ACCURACY + _offset_rounding(rows, group, loss))
            for a, b, group in zip(got, want, ids, strict=True)
        ]
    groups = zip(got, want, _constant_slack(rows, verb, loss).rows(), strict=True)
    return [
        _close(a, b, slack) or _equally_good(rows, group, loss, a, b)
        for a, b, (group, slack) in groups
    ]


def _score_close(verb: str, a: Any, b: Any, accuracy: float) -> bool:
    if verb == "skill":  # one less a ratio of two scores
        return _close(a, b, (ACCURACY + accuracy) * abs(1 - (b or 0)) + ULPS)
    return _close(a, b, accuracy * abs(b or 0))


def _offset_rounding(rows: pl.DataFrame, group: Any, loss: Loss) -> float:
    """The relative change in a least score if each y - offset is rounded the worst way."""
    exact = reference.definition(loss.name, loss.params)
    additive = isinstance(exact, reference.OfNumbers) and exact.link == "identity"
    if not additive or "offset" not in rows.columns or rows.schema["y"].is_temporal():
        return 0
    used = rows.filter(group=group).drop_nulls().filter(_number(rows, "weight", 1) > 0)
    columns = used.select(cs.by_name("y", "weight", "offset", require_all=False)).cast(pl.Float64)
    values = columns.to_dict(as_series=False)
    intercept = reference.evaluate("intercept", loss.name, loss.params, values)
    if intercept is None or not math.isfinite(intercept):
        return 0
    values["baseline"] = [reference.exact(o) + reference.exact(intercept) for o in values["offset"]]
    values["pred"] = [
        c + reference.exact(math.ulp(y - o)) * (1 if c > y else -1)
        for y, o, c in zip(values["y"], values["offset"], values["baseline"], strict=True)
    ]
    return abs(reference.evaluate("skill", loss.name, loss.params, values) or 0)


def _constant_slack(rows: pl.DataFrame, verb: str, loss: Loss) -> pl.DataFrame:
    """Each group with the error allowed in its constant: a part of its range, and a few ulps."""
    match reference.definition(loss.name, loss.params):
        case reference.OfShares():
            slack = pl.lit(ACCURACY)
        case reference.OfLabels():
            slack = pl.lit(0.0)
        case reference.OfNumbers(link=reference.Link()) if verb == "intercept":
            slack = pl.lit(ACCURACY)
        case reference.OfNumbers():
            y, offset = _number(rows, "y", 0), _number(rows, "offset", 0)
            values = (y - offset).filter(_number(rows, "weight", 1) > 0)
            size = pl.max_horizontal(y.abs(), offset.abs()).filter(_number(rows, "weight", 1) > 0)
            slack = ACCURACY * values.max() - ACCURACY * values.min() + ULPS * size.max()
    return rows.group_by("group").agg(slack=slack.fill_null(0)).sort("group")


def _number(rows: pl.DataFrame, name: str, default: float) -> pl.Expr:
    """A column as floats, in seconds if it is temporal."""
    if name not in rows.columns:
        return pl.repeat(default, pl.len(), dtype=pl.Float64)
    if name in rows.select(cs.date() | cs.datetime()).columns:
        return pl.col(name).dt.epoch("us") * MICROSECOND
    if rows.schema[name] == pl.Duration:
        return pl.col(name).dt.total_microseconds() * MICROSECOND
    return pl.col(name).cast(pl.Float64)


def _close(a: Any, b: Any, slack: float) -> bool:
    if a == b:
        return True
    if isinstance(a, dict) and isinstance(b, dict):
        return list(a) == list(b) and all(_close(a[key], b[key], slack) for key in a)
    if isinstance(a, float) and isinstance(b, float):
        if not math.isfinite(a) or not math.isfinite(b):
            return math.isnan(a) and math.isnan(b)
        return abs(a - b) <= slack
    if isinstance(a, date | timedelta) and type(a) is type(b):
        # A constant halfway between two ticks may round to either.
        return slack > 0 and abs(reference.exact(a) - reference.exact(b)) <= slack + 1.5e-6
    return False


def _equally_good(rows: pl.DataFrame, group: Any, loss: Loss, a: Any, b: Any) -> bool:
    """Whether the loss is flat to rounding between two constants."""
    exact = reference.definition(loss.name, loss.params)
    if not (isinstance(exact, reference.OfNumbers) and exact.search and exact.search.may_be_flat):
        return False
    if isinstance(a, dict) and isinstance(b, dict):
        return all(_equally_good(rows, group, loss, a[end], b[end]) for end in b)
    if any(c is None or (isinstance(c, float) and not math.isfinite(c)) for c in (a, b)):
        return False
    columns = rows.filter(group=group).drop("group").to_dict(as_series=False)
    offsets = columns.pop("offset", [0] * len(columns["y"]))
    a, b = reference.exact(a), reference.exact(b)
    for name, c in [("pred", a), ("baseline", b)]:
        columns[name] = [None if o is None else reference.exact(o) + c for o in offsets]
    change = reference.evaluate("skill", loss.name, loss.params, columns)
    spread = reference.evaluate("score", "mae", {}, columns)
    # Any smooth loss barely changes near its minimum, so a short step may change it even less.
    return bool(spread and change is not None and abs(change) <= FLAT * min(1, abs(a - b) / spread))
