"""A fitted baseline: the constants of every level, and nothing else."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from os import PathLike

import numpy as np
import polars as pl

from polars_const import plan
from polars_const.answers import labels, numeric
from polars_const.baselines import saving
from polars_const.baselines.holdout.plans import all_rows
from polars_const.baselines.holdout.record import HeldOut
from polars_const.baselines.inputs.bins import as_numbers
from polars_const.baselines.inputs.matching import common_cast
from polars_const.baselines.inputs.rows import FittedKey, Rows, check_finite
from polars_const.catalogue import Loss
from polars_const.frames import Data, pick, with_key_names
from polars_const.groups.columns import Array
from polars_const.groups.keys import key_name, key_names
from polars_const.groups.reading import batches


@dataclass(frozen=True, eq=False)
class Baseline:
    """Constants per group, from `fit` or `load`. It holds no rows, and never reads its source.

    Attributes:
        y: The target column.
        loss: The loss that the constants are best for.
        prior: The prior in use, also where it was chosen.
        by: The keys: column names, or fitted bins.
        offset: The column of offsets, if the constants are intercepts.
    """

    y: str
    loss: Loss
    prior: float
    by: tuple[FittedKey, ...]
    offset: str | None
    # Level d has the first d keys, `rows`, `weight`, `constant` and `score`.
    _levels: tuple[pl.DataFrame, ...] = field(repr=False)

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Baseline)
            and self._settings == other._settings
            and all(map(pl.DataFrame.equals, self._levels, other._levels))
        )

    def __hash__(self) -> int:
        return hash(self._settings)

    @property
    def _settings(self) -> saving.Settings:
        return saving.Settings(self.y, self.loss, self.prior, self.by, self.offset)

    @property
    def table(self) -> pl.DataFrame:
        """A row per group, in key order: the keys, `rows`, `weight`, `constant` and its `score`."""
        return with_key_names(self._levels[-1], key_names(self.by))

    def predict(self, data: Data, *, raw: bool = False) -> pl.Series:
        """Each row's constant, in row order. An unseen group takes its nearest known parent's.

        With an offset, it is the inverse link of the row's offset plus its intercept.

        Args:
            data: A table with the key columns, and the offset if there is one.
            raw: Give the link scale, offset included, as `init_score` and `base_margin` take it.
        """
        if raw:
            plan.check_link(self.loss, "raw prediction", offset=False)
        columns = key_names(self.by)
        columns |= {} if self.offset is None else {"offset": self.offset}
        parts = batches(data, pick(data, columns), columns)
        return pl.concat(self._predict(batch, raw) for batch in parts).alias("constant")

    def save(self, path: str | PathLike[str]) -> None:
        """Write one Parquet file, which `const.load` reads and Polars and DuckDB can query."""
        saving.write(path, self._settings, self._levels)

    def _held_out(self, loss: Loss, rows: Rows) -> HeldOut:
        """The constants of other rows, in the record that holding rows out gives."""
        groups, everything = rows.keys(self.by), self._levels[0]
        place, known = self._locate(groups.columns(), groups.count)
        seen = self._levels[bool(self.by)].filter(pl.col("rows") > 0).to_series()
        return HeldOut(
            loss,
            rows,
            groups,
            groups.codes,
            self._constants.gather(place),
            known,
            all_rows(rows.height).fold,
            everything["constant"],
            np.array([self.prior]),
            everything["rows"].cast(pl.Float64).to_numpy(),
            (str(self.by[0]), seen[0]) if self.by and len(seen) else None,
        )

    @cached_property
    def _constants(self) -> pl.Series:
        """The constants of all levels, from the global one down."""
        return pl.concat([level["constant"] for level in self._levels], rechunk=True)

    def _locate(self, keys: Sequence[pl.Series], height: int) -> tuple[Array, Array]:
        """For each row of keys, its place in `_constants`, and how many of its keys are known."""
        if height and not self._levels[0]["rows"].item():
            raise ValueError(f"{self.loss.name}: no rows to fit a constant on")
        names = key_names(self.by)
        given = dict(zip(names, keys, strict=True))
        casts = {k: common_cast(name, self._levels[-1][k], given[k]) for k, name in names.items()}
        unplaced = pl.DataFrame({k: casts[k](given[k]) for k in names}).with_row_index("row")
        place, known = np.zeros(height, np.uint32), np.zeros(height, np.uint8)
        for depth in range(len(keys), 0, -1):
            level, on = self._levels[depth], [*names][:depth]
            groups = pl.DataFrame({k: casts[k](level[k]) for k in on} | {"rows": level["rows"]})
            groups = groups.with_row_index("place", sum(map(len, self._levels[:depth])))
            found = unplaced.select("row", *on).join(groups, on, nulls_equal=True)
            row, at = (x.to_numpy() for x in found.filter(found["rows"] > 0).select("row", "place"))
            place[row], known[row] = at, depth
            if len(row) == len(unplaced):
                break
            unplaced = unplaced.filter(known[unplaced["row"].to_numpy()] == 0)
        return place, known

    def _predict(self, batch: pl.DataFrame, raw: bool) -> pl.Series:
        keys = [_as_key(key, batch[key_name(index)]) for index, key in enumerate(self.by)]
        constants = self._constants.gather(self._locate(keys, len(batch))[0])
        if self.offset is not None:
            total = constants.to_numpy() + self._offsets(batch["offset"])
            return pl.Series(total if raw else numeric.link_of(self.loss).inverse(total))
        if not raw or constants.dtype.is_temporal():
            return constants
        if self.loss.definition.on_labels:
            return labels.centred_logs(constants)
        return pl.Series(numeric.link_of(self.loss).apply(constants.to_numpy()))

    def _offsets(self, column: pl.Series) -> Array:
        plan.check_types(self.loss, {"y": pl.Float64(), "offset": column.dtype})
        if column.has_nulls():
            raise self.loss.error(f"every row to predict needs an offset, {self.offset!r}", "null")
        offsets = column.cast(pl.Float64).to_numpy()
        check_finite(self.loss, offsets)
        return offsets


def _as_key(key: FittedKey, column: pl.Series) -> pl.Series:
    """The column itself, or for bins each row's bin."""
    if isinstance(key, str):
        return column
    codes, names = key.coded(column.dtype, as_numbers(key.column, column))
    return names.gather(codes)


def load(path: str | PathLike[str]) -> Baseline:
    """Read a `Baseline` that `save` wrote. No code runs, and an unknown format is refused.

    >>> import pathlib, tempfile
    >>> import polars_const as const
    >>> base = const.fit(pl.DataFrame({"y": [1, 2, 9]}), "y", "mae")
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     base.save(path := pathlib.Path(folder, "base.parquet"))
    ...     load(path) == base
    True
    """
    settings, levels = saving.read(path)
    return Baseline(*settings, levels)
