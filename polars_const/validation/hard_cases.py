"""Groups that break careless implementations, and the losses to try on each."""

import math
import random
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

import polars as pl

import polars_const as const
from polars_const.catalogue import DECLARATIONS, Loss, Target
from polars_const.validation import reference
from polars_const.validation.check import cross_check

# Hard values of parameters, the mildest first. Any other takes its example from the catalogue.
HARD_VALUES: Mapping[str, Sequence[Any]] = {
    "q": [0.28, 0, 1],
    "p": [3, 1, 1.01, 150, math.inf],
    "trim": [0.1],
    "power": [1.5, 3],
}
Groups = Mapping[str, tuple[Sequence[Any], Sequence[float | None]]]  # name: (y, weights)


class Suite(NamedTuple):
    """Rows with the columns `case`, `y`, `weight`, `pred` and maybe `offset`, and their losses."""

    rows: pl.DataFrame
    losses: list[Loss]


def check_hard_cases() -> pl.DataFrame:
    """`cross_check` of every loss and verb on the built-in hard groups, keyed by `case`.

    Each group is checked with its weights, and again without them.
    """
    results = []
    for rows, losses in suites():
        offset = "offset" if "offset" in rows.columns else None
        weighted = cross_check(
            rows, "y", losses, by="case", weight="weight", pred="pred", offset=offset
        )
        plain = cross_check(rows, "y", losses, by="case")
        results += [weighted, plain.with_columns(pl.col("case") + ", without weights")]
    return pl.concat(results)


def suites() -> list[Suite]:
    """One suite for each kind of target. Every loss of the catalogue is in at least one."""
    losses = [loss for name in DECLARATIONS for loss in _variants(name)]
    kinds = [_reals(), _counts(), _positives(), _probabilities(), *_labels()]
    homes = {loss: next(rows for rows in kinds if _suits(loss, rows)) for loss in losses}
    found = [Suite(rows, [loss for loss in losses if homes[loss] is rows]) for rows in kinds]
    real = [loss for loss in losses if loss.definition.target is Target.REAL]
    timed = [*{type(loss.definition.solver): loss for loss in reversed(real)}.values()]
    return [*found, *(Suite(rows, timed) for rows in _times())]


def _variants(name: str) -> Iterator[Loss]:
    """A loss with its mildest parameters, and then with each hard value in turn."""
    parameters = DECLARATIONS[name].parameters
    values = {key: HARD_VALUES.get(key, [entry.example]) for key, entry in parameters.items()}
    mildest = {key: first for key, (first, *_) in values.items()}
    yield const.loss(name, **mildest)
    for key, (_, *others) in values.items():
        for value in [*others, None] if parameters[key].optional else others:
            yield const.loss(name, **mildest | {key: value})


def _suits(loss: Loss, rows: pl.DataFrame) -> bool:
    """Whether the rows' targets and predictions are of the loss's kind, and in its domain."""
    match reference.definition(loss.name, loss.params):
        case reference.OfShares():
            return rows.schema["pred"] == pl.Map
        case reference.OfLabels():
            return rows.schema["pred"] == pl.String
        case reference.OfNumbers():
            y = rows["y"].filter(rows["y"].is_finite()).to_numpy()
            return not loss.definition.y_domain.excludes(y).any()


def _reals() -> pl.DataFrame:
    rng = random.Random(1)
    cauchy = [math.tan(math.pi * (rng.random() - 0.5)) for _ in range(15)]
    groups = {
        **_shapes(),
        "Cauchy tails": (cauchy, [rng.uniform(0.1, 3) for _ in cauchy]),
        "both signs": ([-7.5, -0.0, 0.0, 3.0, 1e-3], [1, 2, 2, 4, 1]),
        "a minimiser at zero": ([-6.0, 7.0, 4.0, 0.0, -5.0], [1] * 5),
        "a narrow, nearly flat minimum": ([-1e9, 0.0, 100.0, 2e9], [1] * 4),
        "two far clusters": ([0.0, 0.25, 1000.0, 1001.0], [1, 1, 1, 1]),
        "28% of 25 rows": ([float(i * i) for i in range(25)], [1] * 25),
        "one wild value in ten": ([*map(float, range(9)), 1e30], [1] * 10),
    }
    pred = pl.col("pred")
    return _with_pred(groups).with_columns(
        offset=pl.when(pred.is_finite()).then(pred / 2).otherwise(0)
    )


def _positives() -> pl.DataFrame:
    return _with_offset(_with_pred(_shapes()))


def _counts() -> pl.DataFrame:
    groups = {
        **_shapes(),
        "no claims": ([0.0, 0.0, 0.0], [0.5, 1, 2]),
        "one rare claim": ([0.0, 0.0, 0.0, 2.0], [1e6, 1e6, 1e6, 1e-6]),
    }
    return _with_offset(_with_pred(groups))


def _probabilities() -> pl.DataFrame:
    groups: Groups = {
        "one row": ([1.0], [2]),
        "all negative": ([0.0, 0.0, 0.0], [0.1, 0.2, 0.3]),
        "all positive": ([1.0, 1.0, 1.0], [0.1, 0.2, 0.3]),
        "rare positive": ([0.0, 0.0, 1.0], [1e6, 1, 1e-6]),
        "rare negative": ([1.0, 1.0, 0.0], [1e6, 1, 1e-6]),
        "soft labels": ([0.25, 0.0, 1.0, 0.125], [2, 1, 0.5, 3]),
        "constant soft label": ([0.1, 0.1, 0.1], [0.7, 0.3, 1.1]),
        **_gaps(0.0, 1.0, 0.5),
    }
    return _with_offset(_with_pred(groups))


def _labels() -> list[pl.DataFrame]:
    groups: Groups = {
        "one row": (["elm"], [3]),
        "one class": (["oak"] * 3, [0.1, 0.2, 0.3]),
        "tied labels": (["oak", "elm", "oak", "elm", "ash"], [1] * 5),
        "tied but for rounding": (["oak", "oak", "ash"], [0.1, 0.2, 0.3]),
        "cheapest label absent": (["ash", "oak"], [1, 1]),
        "rare label": (["ash", "ash", "oak"], [1e6, 1, 1e-6]),
        "nulls and zero weights": (["oak", None, "ash", "ash", "elm"], [1, 5, None, 0, 0.5]),
        "no rows left": ([None, "ash"], [1, 0]),
    }
    rows = _frame(groups)
    guess = pl.col("y").shift().fill_null("elm")
    chances = [{"ash": 0.5, "elm": 0.125, "oak": 0.375}, {"elm": 0.25, "oak": 0.75}]
    pred = pl.Series([chances[i % 4 == 3] for i in range(len(rows))], dtype=pl.Map(str, float))
    return [rows.with_columns(pred=guess), rows.with_columns(pred=pred)]


def _times() -> list[pl.DataFrame]:
    micros: Groups = {
        "constant time": ([123_456_789] * 3, [0.1, 0.2, 0.4]),
        "microseconds apart": ([1, 4, 9, 30], [1, 1, 1, 1]),
        "years apart": ([-(10**15), 7, 10**14, 3 * 10**15], [1, 2.5, 1, 0.25]),
    }
    durations = _frame(micros).with_columns(y=pl.col("y") * timedelta(microseconds=1))
    moments = durations.with_columns(y=pl.col("y") + datetime(2024, 2, 29, tzinfo=UTC))
    return [rows.with_columns(pred=pl.col("y").shift()) for rows in (durations, moments)]


def _shapes() -> Groups:
    """Hard groups of positive numbers, which suit every numeric loss."""
    y, w = [5.0, 0.5, 100.0, 2.0, 13.0, 2.0, 40.0], [2, 1, 1, 3, 0.5, 1, 1.5]
    return {
        "one row": ([3.7], [0.3]),
        "two rows": ([1.0, 9.0], [1, 1]),
        "constant": ([0.1] * 3, [0.7, 0.3, 1.1]),
        "all but one tied": ([5.0] * 8 + [40.0], [1.0] * 9),
        "six weights of 0.7": ([3.0, 5.0, 8.0, 13.0, 21.0, 34.0], [0.7] * 6),
        "tied but for rounding": ([1.0, 2.0, 30.0], [0.1, 0.2, 0.3]),
        "a spread of 0.01%": ([1000.0, 1000.23], [1, 1]),
        "offset 1e9": ([1e9 + v / 7 for v in y], w),
        **{f"scale {k}": ([v * k for v in y], w) for k in [1e-150, 1e-6, 1e6, 1e150]},
        **{f"weights near {k}": (y, [v * k for v in w]) for k in [1e-300, 1e300]},
        "weights from 1e-6 to 1e6": (y, [1e-6, 1e-4, 1e-2, 1, 1e2, 1e4, 1e6]),
        "one row outweighs the rest": ([0.3, 7.1, 9.0], [1e-6, 1e6, 1e-6]),
        "a heavy end at scale 1e150": ([3.1e150, 0.53e150], [1e-6, 1e6]),
        "a heavy end at offset 1e9": ([1e9 + 0.41, 1e9 + 0.77], [1e-6, 1e6]),
        "a heavy middle at offset 1e9": ([1e9 - 1.1, 1e9 - 0.3, 1e9 + 0.1], [1e-6, 1e6, 10]),
        **_gaps(2.0, 11.0, 4.0),
    }


def _gaps(a: float, b: float, c: float) -> Groups:
    """Missing and non-finite values among the valid targets a, b and c."""
    return {
        "nulls and zero weights": ([a, None, b, c, c], [1, 6, 2, None, 0]),
        "NaN with no weight": ([a, b, math.nan], [1, 2, 0]),
        "no rows left": ([None, a], [1, 0]),
        "NaN": ([a, b, math.nan], [5, 1, 1]),
        "infinity": ([a, b, math.inf], [5, 1, 1]),
    }


def _frame(groups: Groups) -> pl.DataFrame:
    rows = [(case, y, w) for case, group in groups.items() for y, w in zip(*group, strict=True)]
    return pl.DataFrame(rows, schema={"case": str, "y": None, "weight": float}, orient="row")


def _with_pred(groups: Groups) -> pl.DataFrame:
    """The rows, with a prediction between each target and that of the group's first row."""
    y = pl.col("y")
    return _frame(groups).with_columns(pred=y + (y.first().over("case") - y) / 4)


def _with_offset(rows: pl.DataFrame) -> pl.DataFrame:
    """The rows, with offsets of a size that suits a log or logit link."""
    return rows.with_columns(offset=3 * pl.int_range(pl.len()).sin())
