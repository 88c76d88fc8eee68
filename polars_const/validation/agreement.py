"""Whether two results of a verb agree, to the accuracy that the library promises.

Throughout, `rows` is a frame as in `engines.py`, `got` is a result under test and `want` is the
result that it should match.
"""

import math
from datetime import date, timedelta
from typing import Any

import polars as pl
import polars.selectors as cs

from polars_const.catalogue import Loss
from polars_const.validation import reference

ACCURACY = 1e-9  # of a score, relative; of a constant, as a share of its group's range
FLAT = 1e-12  # a loss that changes by no more than this share is flat to rounding
ULPS = 4 * 2.0**-52  # a few units in the last place, as a share of a number
MICROSECOND = 1e-6
TICK_SLACK = 1.5 * MICROSECOND  # a time halfway between two ticks may round to either


def agree(rows: pl.DataFrame, verb: str, loss: Loss, got: list[Any], want: list[Any]) -> list[bool]:
    """For each group of `rows`, in order, whether `got` is close enough to `want`."""
    if verb in ("score", "skill"):
        return _scores_agree(rows, verb, loss, got, want)
    return _constants_agree(rows, verb, loss, got, want)


def _close(got: Any, want: Any, slack: float) -> bool:
    """Whether two results are equal or, if they are numbers or times, within `slack`."""
    if got == want:
        return True
    if isinstance(got, dict) and isinstance(want, dict):  # an interval, or class shares
        if list(got) != list(want):
            return False
        return all(_close(got[key], want[key], slack) for key in got)
    if isinstance(got, float) and isinstance(want, float):
        if math.isfinite(got) and math.isfinite(want):
            return abs(got - want) <= slack
        return math.isnan(got) and math.isnan(want)
    is_time = isinstance(got, date | timedelta) and type(got) is type(want)
    if is_time and slack > 0:  # with no slack, the time is a label
        seconds_apart = abs(reference.exact(got) - reference.exact(want))
        return seconds_apart <= slack + TICK_SLACK
    return False


# Scores and skills


def _scores_agree(
    rows: pl.DataFrame, verb: str, loss: Loss, got: list[Any], want: list[Any]
) -> list[bool]:
    """`agree` for the verbs `score` and `skill`."""
    in_place_of_constant = "pred" if verb == "score" else "baseline"
    if in_place_of_constant in rows.columns:
        rows = rows.drop("offset", strict=False)  # no constant is fitted on top of the offset

    def agrees(found: Any, wanted: Any, group: Any) -> bool:
        if _score_close(verb, found, wanted, ACCURACY):
            return True
        rounding = _offset_rounding(rows.filter(group=group), loss)
        return _score_close(verb, found, wanted, ACCURACY + rounding)

    groups = rows["group"].unique().sort()
    return [agrees(*results) for results in zip(got, want, groups, strict=True)]


def _score_close(verb: str, got: Any, want: Any, accuracy: float) -> bool:
    """Whether two scores or skills agree, if the least score has this relative accuracy."""
    wanted = 0 if want is None else want
    if verb == "score":
        return _close(got, want, accuracy * abs(wanted))
    ratio_of_scores = abs(1 - wanted)  # both of which have an error
    return _close(got, want, (ACCURACY + accuracy) * ratio_of_scores + ULPS)


def _offset_rounding(rows: pl.DataFrame, loss: Loss) -> float:
    """The relative change in a group's least score if each y - offset is rounded the worst way."""
    definition = reference.definition(loss.name, loss.params)
    is_additive = isinstance(definition, reference.OfNumbers) and definition.link == "identity"
    if not is_additive or "offset" not in rows.columns or rows.schema["y"].is_temporal():
        return 0
    counted = rows.drop_nulls().filter(_as_number(rows, "weight", default=1) > 0)
    numbers = counted.select(cs.by_name("y", "weight", "offset", require_all=False))
    columns = numbers.cast(pl.Float64).to_dict(as_series=False)
    intercept = reference.evaluate("intercept", loss.name, loss.params, columns)
    if intercept is None or not math.isfinite(intercept):
        return 0

    # The change is minus the skill of the best predictions, each moved one ulp away from its y.
    columns["baseline"] = []
    columns["pred"] = []
    for y, offset in zip(columns["y"], columns["offset"], strict=True):
        best = reference.exact(offset) + reference.exact(intercept)
        ulp = reference.exact(math.ulp(y - offset))
        columns["baseline"].append(best)
        columns["pred"].append(best + ulp if best > y else best - ulp)
    skill = reference.evaluate("skill", loss.name, loss.params, columns)
    return 0 if skill is None else abs(skill)


# Constants, intervals and intercepts


def _constants_agree(
    rows: pl.DataFrame, verb: str, loss: Loss, got: list[Any], want: list[Any]
) -> list[bool]:
    """`agree` for the verbs `best`, `interval` and `intercept`."""

    def agrees(found: Any, wanted: Any, group: Any, slack: float) -> bool:
        if _close(found, wanted, slack):
            return True
        return _equally_good(rows.filter(group=group), loss, found, wanted)

    slacks = _constant_slacks(rows, verb, loss)
    by_group = zip(got, want, slacks["group"], slacks["slack"], strict=True)
    return [agrees(*results) for results in by_group]


def _constant_slacks(rows: pl.DataFrame, verb: str, loss: Loss) -> pl.DataFrame:
    """Each `group`, in order, with the `slack`: the error that is allowed in its constant."""
    match reference.definition(loss.name, loss.params):
        case reference.OfShares():
            slack = pl.lit(ACCURACY)
        case reference.OfLabels():
            slack = pl.lit(0.0)
        case reference.OfNumbers(link=reference.Link()) if verb == "intercept":
            slack = pl.lit(ACCURACY)
        case reference.OfNumbers():
            slack = _slack_of_number(rows)
    return rows.group_by("group").agg(slack=slack.fill_null(0)).sort("group")


def _slack_of_number(rows: pl.DataFrame) -> pl.Expr:
    """A small part of a group's range, and a few ulps of its largest value."""
    y = _as_number(rows, "y", default=0)
    offset = _as_number(rows, "offset", default=0)
    has_weight = _as_number(rows, "weight", default=1) > 0
    residuals = (y - offset).filter(has_weight)
    sizes = pl.max_horizontal(y.abs(), offset.abs()).filter(has_weight)
    # Each end is scaled first, since the range itself might overflow.
    part_of_range = ACCURACY * residuals.max() - ACCURACY * residuals.min()
    return part_of_range + ULPS * sizes.max()


def _as_number(rows: pl.DataFrame, name: str, *, default: float) -> pl.Expr:
    """A column as floats, in seconds if it holds times; `default` if there is no such column."""
    if name not in rows.columns:
        return pl.repeat(default, pl.len(), dtype=pl.Float64)
    if rows.schema[name] in (pl.Date, pl.Datetime):
        return pl.col(name).dt.epoch("us") * MICROSECOND
    if rows.schema[name] == pl.Duration:
        return pl.col(name).dt.total_microseconds() * MICROSECOND
    return pl.col(name).cast(pl.Float64)


def _equally_good(rows: pl.DataFrame, loss: Loss, got: Any, want: Any) -> bool:
    """Whether one group's loss is flat to rounding between two constants."""
    definition = reference.definition(loss.name, loss.params)
    search = definition.search if isinstance(definition, reference.OfNumbers) else None
    if search is None or not search.may_be_flat:
        return False
    if isinstance(got, dict) and isinstance(want, dict):  # the two ends of an interval
        return all(_equally_good(rows, loss, got[end], want[end]) for end in want)
    if not _is_finite(got) or not _is_finite(want):
        return False

    columns = rows.drop("group").to_dict(as_series=False)
    offsets = columns.pop("offset", [0] * len(rows))
    columns["pred"] = [_plus_offset(got, offset) for offset in offsets]
    columns["baseline"] = [_plus_offset(want, offset) for offset in offsets]
    change = reference.evaluate("skill", loss.name, loss.params, columns)
    typical_error = reference.evaluate("score", "mae", {}, columns)
    if change is None or not typical_error:
        return False
    # Any smooth loss barely changes near its minimum, so a short step must change it even less.
    step = abs(reference.exact(got) - reference.exact(want))
    return bool(abs(change) <= FLAT * min(1, step / typical_error))


def _is_finite(constant: Any) -> bool:
    """Whether a constant is a finite number or a time."""
    if isinstance(constant, float):
        return math.isfinite(constant)
    return constant is not None


def _plus_offset(constant: Any, offset: Any) -> Any:
    """A row's exact prediction, or None if the row has no offset."""
    if offset is None:
        return None
    return reference.exact(offset) + reference.exact(constant)
