"""Groups of rows that break careless implementations.

Each public function gives a frame for one kind of target. Its columns are `case`, which names the
group, `y`, `weight`, `pred` and, for numbers, `offset`.
"""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

import polars as pl


@dataclass(frozen=True)
class Case:
    """One group: its name, and the target and the weight of each of its rows."""

    name: str
    y: Sequence[Any]
    w: Sequence[float | None]


def reals() -> pl.DataFrame:
    """Numbers of either sign."""
    rng = random.Random(1)
    cauchy = [math.tan(math.pi * (rng.random() - 0.5)) for _ in range(15)]
    cauchy_weights = [rng.uniform(0.1, 3) for _ in cauchy]
    squares = [float(root * root) for root in range(25)]
    cases = [
        *_positive_cases(),
        Case("Cauchy tails", y=cauchy, w=cauchy_weights),
        Case("both signs", y=[-7.5, -0.0, 0.0, 3.0, 1e-3], w=[1, 2, 2, 4, 1]),
        Case("a minimiser at zero", y=[-6.0, 7.0, 4.0, 0.0, -5.0], w=[1] * 5),
        Case("a narrow, nearly flat minimum", y=[-1e9, 0.0, 100.0, 2e9], w=[1] * 4),
        Case("two far clusters", y=[0.0, 0.25, 1000.0, 1001.0], w=[1] * 4),
        Case("28% of 25 rows", y=squares, w=[1] * 25),
        Case("one wild value in ten", y=[*map(float, range(9)), 1e30], w=[1] * 10),
    ]
    pred = pl.col("pred")
    offset = pl.when(pred.is_finite()).then(pred / 2).otherwise(0)
    return _with_pred(cases).with_columns(offset=offset)


def positives() -> pl.DataFrame:
    """Numbers above 0."""
    return _with_link_offset(_with_pred(_positive_cases()))


def counts() -> pl.DataFrame:
    """Numbers from 0 up."""
    cases = [
        *_positive_cases(),
        Case("no claims", y=[0.0, 0.0, 0.0], w=[0.5, 1, 2]),
        Case("one rare claim", y=[0.0, 0.0, 0.0, 2.0], w=[1e6, 1e6, 1e6, 1e-6]),
    ]
    return _with_link_offset(_with_pred(cases))


def probabilities() -> pl.DataFrame:
    """Numbers from 0 to 1."""
    cases = [
        Case("one row", y=[1.0], w=[2]),
        Case("all negative", y=[0.0, 0.0, 0.0], w=[0.1, 0.2, 0.3]),
        Case("all positive", y=[1.0, 1.0, 1.0], w=[0.1, 0.2, 0.3]),
        Case("rare positive", y=[0.0, 0.0, 1.0], w=[1e6, 1, 1e-6]),
        Case("rare negative", y=[1.0, 1.0, 0.0], w=[1e6, 1, 1e-6]),
        Case("soft labels", y=[0.25, 0.0, 1.0, 0.125], w=[2, 1, 0.5, 3]),
        Case("constant soft label", y=[0.1, 0.1, 0.1], w=[0.7, 0.3, 1.1]),
        *_cases_with_gaps(0.0, 1.0, 0.5),
    ]
    return _with_link_offset(_with_pred(cases))


def labels_with_choices() -> pl.DataFrame:
    """Labels, each predicted as the label of the row before."""
    return _labels().with_columns(pred=pl.col("y").shift().fill_null("elm"))


def labels_with_shares() -> pl.DataFrame:
    """Labels, predicted by class probabilities. Every fourth prediction lacks a label."""
    rows = _labels()
    whole = {"ash": 0.5, "elm": 0.125, "oak": 0.375}
    lacking = {"elm": 0.25, "oak": 0.75}
    maps = [lacking if row % 4 == 3 else whole for row in range(len(rows))]
    return rows.with_columns(pred=pl.Series(maps, dtype=pl.Map(str, float)))


def durations() -> pl.DataFrame:
    """Durations, each predicted as that of the row before."""
    in_microseconds = [
        Case("constant time", y=[123_456_789] * 3, w=[0.1, 0.2, 0.4]),
        Case("microseconds apart", y=[1, 4, 9, 30], w=[1] * 4),
        Case("years apart", y=[-(10**15), 7, 10**14, 3 * 10**15], w=[1, 2.5, 1, 0.25]),
    ]
    rows = _frame(in_microseconds).with_columns(y=pl.col("y") * timedelta(microseconds=1))
    return rows.with_columns(pred=pl.col("y").shift())


def datetimes() -> pl.DataFrame:
    """The `durations`, as times after a leap day."""
    return durations().with_columns(pl.col("y", "pred") + datetime(2024, 2, 29, tzinfo=UTC))


def _labels() -> pl.DataFrame:
    with_gaps = ["oak", None, "ash", "ash", "elm"]
    cases = [
        Case("one row", y=["elm"], w=[3]),
        Case("one class", y=["oak"] * 3, w=[0.1, 0.2, 0.3]),
        Case("tied labels", y=["oak", "elm", "oak", "elm", "ash"], w=[1] * 5),
        Case("tied but for rounding", y=["oak", "oak", "ash"], w=[0.1, 0.2, 0.3]),
        Case("cheapest label absent", y=["ash", "oak"], w=[1, 1]),
        Case("rare label", y=["ash", "ash", "oak"], w=[1e6, 1, 1e-6]),
        Case("nulls and zero weights", y=with_gaps, w=[1, 5, None, 0, 0.5]),
        Case("no rows left", y=[None, "ash"], w=[1, 0]),
    ]
    return _frame(cases)


def _positive_cases() -> list[Case]:
    """Hard groups of positive numbers, which suit every loss of amounts."""
    cases = [
        Case("one row", y=[3.7], w=[0.3]),
        Case("two rows", y=[1.0, 9.0], w=[1, 1]),
        Case("constant", y=[0.1] * 3, w=[0.7, 0.3, 1.1]),
        Case("all but one tied", y=[5.0] * 8 + [40.0], w=[1.0] * 9),
        Case("six weights of 0.7", y=[3.0, 5.0, 8.0, 13.0, 21.0, 34.0], w=[0.7] * 6),
        Case("tied but for rounding", y=[1.0, 2.0, 30.0], w=[0.1, 0.2, 0.3]),
        Case("a spread of 0.01%", y=[1000.0, 1000.23], w=[1, 1]),
    ]

    # One ordinary group, moved and scaled to extremes.
    y = [5.0, 0.5, 100.0, 2.0, 13.0, 2.0, 40.0]
    w = [2, 1, 1, 3, 0.5, 1, 1.5]
    cases.append(Case("offset 1e9", y=[1e9 + value / 7 for value in y], w=w))
    for scale in (1e-150, 1e-6, 1e6, 1e150):
        cases.append(Case(f"scale {scale}", y=[value * scale for value in y], w=w))
    for scale in (1e-300, 1e300):
        cases.append(Case(f"weights near {scale}", y=y, w=[weight * scale for weight in w]))

    around_1e9 = [1e9 - 1.1, 1e9 - 0.3, 1e9 + 0.1]
    uneven_weights = [
        Case("weights from 1e-6 to 1e6", y=y, w=[1e-6, 1e-4, 1e-2, 1, 1e2, 1e4, 1e6]),
        Case("one row outweighs the rest", y=[0.3, 7.1, 9.0], w=[1e-6, 1e6, 1e-6]),
        Case("a heavy end at scale 1e150", y=[3.1e150, 0.53e150], w=[1e-6, 1e6]),
        Case("a heavy end at offset 1e9", y=[1e9 + 0.41, 1e9 + 0.77], w=[1e-6, 1e6]),
        Case("a heavy middle at offset 1e9", y=around_1e9, w=[1e-6, 1e6, 10]),
    ]
    return cases + uneven_weights + _cases_with_gaps(2.0, 11.0, 4.0)


def _cases_with_gaps(first: float, second: float, third: float) -> list[Case]:
    """Groups with missing and non-finite values among three valid targets."""
    with_null = [first, None, second, third, third]
    return [
        Case("nulls and zero weights", y=with_null, w=[1, 6, 2, None, 0]),
        Case("NaN with no weight", y=[first, second, math.nan], w=[1, 2, 0]),
        Case("no rows left", y=[None, first], w=[1, 0]),
        Case("NaN", y=[first, second, math.nan], w=[5, 1, 1]),
        Case("infinity", y=[first, second, math.inf], w=[5, 1, 1]),
    ]


def _frame(cases: Sequence[Case]) -> pl.DataFrame:
    """The rows of the cases, as the columns `case`, `y` and `weight`."""
    rows = []
    for case in cases:
        for y, weight in zip(case.y, case.w, strict=True):
            rows.append({"case": case.name, "y": y, "weight": weight})
    return pl.DataFrame(rows, schema_overrides={"weight": pl.Float64})


def _with_pred(cases: Sequence[Case]) -> pl.DataFrame:
    """The rows, each predicted a quarter of the way from its target to its group's first."""
    y = pl.col("y")
    first_y = y.first().over("case")
    return _frame(cases).with_columns(pred=y + (first_y - y) / 4)


def _with_link_offset(rows: pl.DataFrame) -> pl.DataFrame:
    """The rows, with offsets of a size that suits a log or logit link."""
    return rows.with_columns(offset=3 * pl.int_range(pl.len()).sin())
