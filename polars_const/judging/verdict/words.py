"""Figures and causes in words, which the findings and the gate share."""

import math
from collections.abc import Mapping
from itertools import takewhile


def percent(share: float) -> str:
    """A share as a percentage with up to three digits, where rounding noise is 0%.

    >>> percent(0.12345), percent(-1e-12), percent(-40)
    ('12.3%', '0%', '-4000%')
    """
    points = 100 * _without_rounding_noise(share)
    three_digits = float(f"{points:.3g}")
    return f"{three_digits:g}%"


def signed(share: float, decimals: int = 1) -> str:
    """A share as a percentage with its sign. Only rounding noise loses a minus.

    >>> signed(0.12345), signed(-0.0002), signed(-1e-12)
    ('+12.3%', '-0.0%', '+0.0%')
    """
    return f"{_without_rounding_noise(share):+.{decimals}%}"


def _without_rounding_noise(share: float) -> float:
    return round(share, 9) + 0  # adding 0 turns -0.0 into 0.0


def counted(count: int, noun: str) -> str:
    """A count with its noun, such as "1 row" or "1,200 rows"."""
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def why_no_skill(rows: int, baseline_score: float | None, skill: float | None) -> str:
    """Why a skill is null or NaN."""
    if skill is not None:
        return "a target or a prediction is NaN or infinite"
    if not rows or baseline_score is None:
        return "no row is left to score"
    if math.isinf(baseline_score):
        return "the baseline's loss is infinite, as it rules out something that happened"
    return "the baseline makes no error"


def segment_name(row: Mapping[str, object]) -> str:
    """The keys and values of a segment, given its row of a report, which starts with them."""
    keys = takewhile(lambda name: name != "pooled", row)
    return ", ".join(f"{key} = {_value(row[key])}" for key in keys)


def _value(key: object) -> str:
    if key is None:
        return "null"
    return repr(key) if isinstance(key, str) else str(key)
