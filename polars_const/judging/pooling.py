"""Add up the sums of the parts of a table, as Spark's executors find them."""

from collections.abc import Sequence
from dataclasses import fields
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
import polars as pl

from polars_const import catalogue
from polars_const.catalogue import Loss
from polars_const.groups.codes import encode
from polars_const.groups.columns import Array
from polars_const.groups.keys import Coded, Keys
from polars_const.groups.scattered import Scattered
from polars_const.judging.calibration import Calibration
from polars_const.judging.interval import Moves
from polars_const.judging.scored import Movement, Sample
from polars_const.judging.sums import Counts, Scores, Spread, Totals
from polars_const.per_group import numeric

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

Record = TypeVar("Record", bound="DataclassInstance")

# The columns that do not simply add up. Of text, the least is kept.
SCORES = tuple(field.name for field in fields(Scores))
LEAST = "least_target", "least_prediction"
GREATEST = "greatest_target", "greatest_prediction"


@np.errstate(all="ignore")
def combined(loss: Loss, parts: pl.DataFrame, on: Sequence[str]) -> pl.DataFrame:
    """The sums of all rows, from a stack of those of some parts that keep clusters whole.

    The result has the same columns, and a row for each value of the columns `on`, in order. The
    `SCORES` are pooled by the loss's norm, for which `parts` must have a column `weight`.
    """
    keys = Keys.of([Coded(*encode(parts[name])) for name in on], len(parts))
    merges = [pl.first(name) if name in on else _merge(parts[name]) for name in parts.columns]
    sums = parts.group_by(group=pl.Series(keys.codes)).agg(merges)
    scores = {name: _pooled(loss, parts, keys, name) for name in SCORES if name in parts}
    return sums.sort("group").drop("group").with_columns(**scores)


def _merge(column: pl.Series) -> pl.Expr:
    if column.name in LEAST or not column.dtype.is_numeric():
        return pl.min(column.name)
    return pl.max(column.name) if column.name in GREATEST else pl.sum(column.name)


def _pooled(loss: Loss, parts: pl.DataFrame, keys: Keys, name: str) -> Array:
    """For each group of the parts, the score that their scores in one column amount to."""
    weights = parts["weight"].to_numpy()
    has_rows = weights > 0
    scores = parts[name].to_numpy()[has_rows]
    zeros = np.zeros(len(scores))
    groups = Scattered(keys.codes[has_rows], keys.count, zeros, weights[has_rows])
    power = loss.definition.power
    if power == 1:  # a norm would drop the sign of a user's own loss
        return groups.average(scores)
    return numeric.score(catalogue.loss("lp", p=power), groups.having(c=scores))


def totals_as_frame(totals: Totals) -> pl.DataFrame:
    """The first pass's sums, with a row for each segment, as `combined` takes them."""
    columns = _columns(totals.sample) | _columns(totals.scores) | _columns(totals.counts)
    return pl.DataFrame(columns).with_columns(ruled_out=pl.lit(totals.ruled_out, pl.String))


def totals_from(frame: pl.DataFrame) -> Totals:
    """The reverse of `totals_as_frame`."""
    return Totals(
        sample=_record(Sample, frame),
        scores=_record(Scores, frame),
        counts=_record(Counts, frame),
        ruled_out=frame["ruled_out"][0] if len(frame) else None,
    )


def spread_as_frame(spread: Spread) -> pl.DataFrame:
    """The second pass's sums over clusters or rows. A movement that is None has no units."""
    own = spread.against_baseline.clusters
    no_units = Moves(**{name: np.zeros(len(sums)) for name, sums in _columns(own).items()})
    columns = _columns(own, "baseline ")
    optional = {"constants ": spread.against_constants, "global ": spread.against_global}
    for prefix, movement in optional.items():
        columns |= _columns(movement.clusters if movement else no_units, prefix)
    for level, calibration in enumerate(spread.calibrations):
        columns |= _columns(calibration, f"level {level} ")
    return pl.DataFrame(columns)


def spread_from(frame: pl.DataFrame, losses: Sequence[Loss]) -> Spread:
    """The reverse of `spread_as_frame`, for a contest under these losses."""
    levels = [level for level, loss in enumerate(losses) if not loss.definition.on_labels]
    return Spread(
        against_baseline=Movement(clusters=_record(Moves, frame, "baseline ")),
        against_constants=_movement_if_any(frame, "constants "),
        against_global=_movement_if_any(frame, "global "),
        calibrations=[_record(Calibration, frame, f"level {level} ") for level in levels],
    )


def _movement_if_any(frame: pl.DataFrame, prefix: str) -> Movement | None:
    moves = _record(Moves, frame, prefix)
    return Movement(clusters=moves) if moves.units.any() else None


def _columns(record: "DataclassInstance", prefix: str = "") -> dict[str, Any]:
    """A record of arrays, as columns that are named after its fields."""
    return {prefix + field.name: getattr(record, field.name) for field in fields(record)}


def _record(kind: type[Record], frame: pl.DataFrame, prefix: str = "") -> Record:
    """The reverse of `_columns`."""
    return kind(**{field.name: frame[prefix + field.name].to_numpy() for field in fields(kind)})
