"""How a report is made, whatever the loss: its segments, its folds, and its constants' name."""

from collections.abc import Sequence
from dataclasses import dataclass

from polars_const.judging.predictions import Forecast
from polars_const.splits.scheme import Scheme
from polars_const.tables.rows import Key

GLOBAL = "the global constant"
NESTED = "the constant per"
CROSSED = "the crossed constant per"


@dataclass(frozen=True, kw_only=True)
class Setting:
    """What all the comparisons of a report share.

    Attributes:
        y: The name of the target.
        by: The keys of the constants.
        crossed: Whether those keys cross.
        segments: The keys that the report is split by.
        train_columns: The names of the columns of a separate table of training rows, if any.
        out_of_fold: Whether the constants come from other folds of the same rows, in no order.
        models: The models under every loss, all of which are scored on the same rows.
        skips_missing: Whether a row that one of those does not predict is left out for all.
    """

    y: str
    by: Sequence[Key]
    crossed: bool
    segments: Sequence[Key]
    scheme: Scheme
    train_columns: Sequence[str] | None = None
    out_of_fold: bool
    models: Sequence[Forecast]
    skips_missing: bool

    @property
    def constants_name(self) -> str:
        """The held-out constants in words, such as "the constant per shop"."""
        if not self.by:
            return GLOBAL
        keys = ", ".join(map(str, self.by))
        return f"{CROSSED if self.crossed else NESTED} {keys}"

    @property
    def unknown_segments(self) -> str | None:
        """As text, the keys of the segments that could be keys of the constants, and are not."""
        excused = {self.y, *map(str, self.by)}
        excused.update(model.given.name for model in self.models)
        if forward := self.scheme.forward:
            excused.update([forward.time, forward.cutoff or forward.time])
        unknown = [name for name in map(str, self.segments) if name not in excused]
        if self.train_columns is not None:
            unknown = [name for name in unknown if name in self.train_columns]
        return ", ".join(map(repr, unknown)) or None
