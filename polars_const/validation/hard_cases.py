"""Try every loss, with hard values of its parameters, on the groups of `hard_groups.py`."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import polars as pl

import polars_const as const
from polars_const.catalogue import DECLARATIONS, Loss, Target
from polars_const.validation import hard_groups, reference
from polars_const.validation.check import cross_check

# Hard values of parameters, the mildest first. Any other takes its example from the catalogue.
HARD_VALUES: Mapping[str, Sequence[Any]] = {
    "q": [0.28, 0, 1],
    "p": [3, 1, 1.01, 150, math.inf],
    "trim": [0.1],
    "power": [1.5, 3],
}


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
        unweighted = cross_check(rows, "y", losses, by="case")
        results.append(weighted)
        results.append(unweighted.with_columns(pl.col("case") + ", without weights"))
    return pl.concat(results)


def suites() -> list[Suite]:
    """One suite for each kind of target. Every loss of the catalogue is in at least one."""
    losses = [loss for name in DECLARATIONS for loss in _variants(name)]
    kinds = [
        hard_groups.reals(),
        hard_groups.counts(),
        hard_groups.positives(),
        hard_groups.probabilities(),
        hard_groups.labels_with_choices(),
        hard_groups.labels_with_shares(),
    ]
    # Each loss goes to the first kind that it suits, which has the widest range of targets.
    found = [Suite(rows=rows, losses=[]) for rows in kinds]
    for loss in losses:
        suite = next(suite for suite in found if _suits(loss, suite.rows))
        suite.losses.append(loss)

    # Times are solved as seconds, so one loss of each solver is enough for them.
    by_solver: dict[type, Loss] = {}
    for loss in reversed(losses):  # so that each solver ends with its first loss
        if loss.definition.target is Target.REAL:
            by_solver[type(loss.definition.solver)] = loss
    for rows in (hard_groups.durations(), hard_groups.datetimes()):
        found.append(Suite(rows=rows, losses=list(by_solver.values())))
    return found


def _variants(name: str) -> Iterator[Loss]:
    """A loss with its mildest parameters, and then with each harder value in turn."""
    parameters = DECLARATIONS[name].parameters
    mildest = {}
    harder = {}
    for key, parameter in parameters.items():
        mildest[key], *harder[key] = HARD_VALUES.get(key, [parameter.example])
        if parameter.optional:
            harder[key].append(None)
    yield const.loss(name, **mildest)
    for key, values in harder.items():
        for value in values:
            yield const.loss(name, **mildest | {key: value})


def _suits(loss: Loss, rows: pl.DataFrame) -> bool:
    """Whether the rows' targets and predictions are of the loss's kind, and in its domain."""
    match reference.definition(loss.name, loss.params):
        case reference.OfShares():
            return rows.schema["pred"] == pl.Map
        case reference.OfLabels():
            return rows.schema["pred"] == pl.String
        case reference.OfNumbers():
            finite_y = rows["y"].filter(rows["y"].is_finite()).to_numpy()
            return not loss.definition.y_domain.excludes(finite_y).any()
