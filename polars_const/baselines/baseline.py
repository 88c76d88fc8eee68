"""A fitted baseline: the constants of every level, and nothing else."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from os import PathLike
from typing import ClassVar

import numpy as np
import polars as pl

from polars_const.baselines import saving
from polars_const.baselines.crossed.terms import as_constants
from polars_const.baselines.held_out import Constants, Folding, HeldOut, KeyExample
from polars_const.baselines.learner import Prior, given_prior
from polars_const.catalogue import Convex, Loss
from polars_const.groups.columns import Array
from polars_const.groups.keys import key_name, key_names
from polars_const.per_group import checks, labels, numeric
from polars_const.splits.folds import one_fold
from polars_const.splits.forward import Forward
from polars_const.splits.scheme import Folds
from polars_const.support.threads import cached_property
from polars_const.tables.bins import Bins, FittedBins, as_numbers
from polars_const.tables.crossed import Crossed
from polars_const.tables.frames import Data, is_spark, pick, with_key_names
from polars_const.tables.key_types import Cast, common_cast
from polars_const.tables.reading import batches
from polars_const.tables.rows import By, FittedKey, Key, Rows, check_finite, listed_by

Casts = dict[str, Cast]  # for each key, the cast after which our values match those of the rows


@dataclass(frozen=True, eq=False)
class Baseline:
    """Constants per group, from `fit` or `load`. It holds no rows, and never reads its source.

    Attributes:
        y: The target column.
        loss: The loss that the constants are best for.
        prior: The prior in use, also where it was chosen. For crossed keys, it stays "auto" where
            each term has its own, which `priors` gives.
        by: The keys: column names, or fitted bins.
        offset: The column of offsets, if the constants are intercepts.
        crossed: Whether the keys cross, rather than nest.
    """

    y: str
    loss: Loss
    prior: Prior
    by: tuple[FittedKey, ...]
    offset: str | None
    # Level d has the first d keys, `rows`, `weight`, `constant` and `score`.
    _levels: tuple[pl.DataFrame, ...] = field(repr=False)

    crossed: ClassVar[bool] = False

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Baseline) or self._settings != other._settings:
            return False
        return all(map(pl.DataFrame.equals, self._levels, other._levels))

    def __hash__(self) -> int:
        return hash(self._settings)

    @property
    def _settings(self) -> saving.Settings:
        return self.y, self.loss, self.prior, self.by, self.offset

    @property
    def table(self) -> pl.DataFrame:
        """A row per group, in key order: the keys, `rows`, `weight`, `constant` and its `score`."""
        return with_key_names(self._levels[-1], key_names(self.by))

    def predict(self, data: Data, *, raw: bool = False) -> pl.Series:
        """Each row's constant, in row order. An unseen group takes its nearest known parent's.

        With an offset, it is the inverse link of the row's offset plus its intercept. A Spark
        DataFrame comes back as one, with the column `constant` added.

        Args:
            data: A table with the key columns, and the offset if there is one.
            raw: Give the link scale, offset included, as `init_score` and `base_margin` take it.
        """
        if raw:
            checks.check_link(self.loss, "raw prediction", offset=False)
        columns = key_names(self.by) | ({} if self.offset is None else {"offset": self.offset})
        if is_spark(data):
            from polars_const.tables.spark_columns import with_constant

            return with_constant(data, columns.values(), partial(self.predict, raw=raw))  # type: ignore[return-value]
        parts = batches(data, pick(data, columns), columns)
        return pl.concat(self._predict(batch, raw) for batch in parts).alias("constant")

    def save(self, path: str | PathLike[str]) -> None:
        """Write one Parquet file, which `const.load` reads and Polars and DuckDB can query."""
        saving.write(path, self._settings, self._levels)

    def _held_out(self, loss: Loss, rows: Rows) -> HeldOut:
        """The constants of other rows, in the record that holding rows out gives."""
        groups, everything = rows.keys(self.by), self._levels[0]
        constants, known = self._look_up(groups.columns(), groups.count)
        seen = self._levels[bool(self.by)].filter(pl.col("rows") > 0).to_series()
        examples = (
            [KeyExample(name=str(self.by[0]), value=seen[0])] if self.by and len(seen) else []
        )
        fitted_rows = everything["rows"].cast(pl.Float64).to_numpy()
        priors = np.array([np.nan if self.prior == "auto" else self.prior])
        found = Constants(
            cell=groups.codes,
            values=constants,
            is_fallback=known < groups.depth,
            key_is_known=[known > 0],
            overall=everything["constant"],
            priors=priors,
        )
        folds = Folding(of_row=one_fold(rows.height), fitted_rows=fitted_rows)
        return HeldOut(
            loss=loss, rows=rows, groups=groups, folds=folds, constants=found, examples=examples
        )

    @cached_property
    def _constants(self) -> pl.Series:
        """The constants of all levels, from the global one down."""
        return pl.concat([level["constant"] for level in self._levels], rechunk=True)

    def _look_up(self, keys: Sequence[pl.Series], height: int) -> tuple[pl.Series, Array]:
        """For each row of keys, its constant, and how many of its keys are known."""
        if height and not self._levels[0]["rows"].item():
            raise ValueError(f"{self.loss.name}: no rows to fit a constant on")
        names = key_names(self.by)
        new = dict(zip(names, keys, strict=True))
        fitted = {k: next(x[k] for x in self._levels if k in x.columns) for k in names}
        casts = {k: common_cast(name, fitted[k], new[k]) for k, name in names.items()}
        rows = pl.DataFrame(height=height).with_columns(**{k: casts[k](new[k]) for k in names})
        return self._matched(rows.with_row_index("row"), casts)

    def _matched(self, unplaced: pl.DataFrame, casts: Casts) -> tuple[pl.Series, Array]:
        """`_look_up` for numbered rows of keys, which the `casts` of our own keys would match."""
        height = len(unplaced)
        place, known = np.zeros(height, np.uint32), np.zeros(height, np.uint8)
        for depth in range(len(casts), 0, -1):
            level = self._levels[depth].with_row_index("place", sum(map(len, self._levels[:depth])))
            found = _joined(unplaced, level, casts, "place", "rows")
            row, at = (x.to_numpy() for x in found.filter(found["rows"] > 0).select("row", "place"))
            place[row], known[row] = at, depth
            if len(row) == len(unplaced):
                break
            unplaced = unplaced.filter(known[unplaced["row"].to_numpy()] == 0)
        return self._constants.gather(place), known

    def _predict(self, batch: pl.DataFrame, raw: bool) -> pl.Series:
        keys = [as_key(key, batch[key_name(index)]) for index, key in enumerate(self.by)]
        constants = self._look_up(keys, len(batch))[0]
        if self.offset is not None:
            total = constants.to_numpy() + self._offsets(batch["offset"])
            return pl.Series(total if raw else numeric.link_of(self.loss).inverse(total))
        if not raw or constants.dtype.is_temporal():
            return constants
        if self.loss.definition.on_labels:
            return labels.centred_logs(constants)
        return pl.Series(numeric.link_of(self.loss).apply(constants.to_numpy()))

    def _offsets(self, column: pl.Series) -> Array:
        checks.check_types(self.loss, {"y": pl.Float64(), "offset": column.dtype})
        if column.has_nulls():
            raise self.loss.error(f"every row to predict needs an offset, {self.offset!r}", "null")
        offsets = column.cast(pl.Float64).to_numpy()
        check_finite(self.loss, offsets)
        return offsets


class CrossedBaseline(Baseline):
    """A `Baseline` of `const.crossed` keys. It holds a table for each term, not for each level."""

    crossed = True

    @property
    def table(self) -> pl.DataFrame:
        """A tariff: `term`, the keys (null outside the term), `rows`, `weight` and `effect`."""
        names, table = key_names(self.by), pl.concat(self._levels, how="diagonal")
        return with_key_names(table.select("term", *names, "rows", "weight", "effect"), names)

    @property
    def priors(self) -> dict[str, float]:
        """Each term's prior: the weight at which a level keeps about half of its own effect."""
        return dict(pl.concat(x.select("term", "prior").head(1) for x in self._levels[1:]).rows())

    def _matched(self, unplaced: pl.DataFrame, casts: Casts) -> tuple[pl.Series, Array]:
        intercept, *terms = self._levels
        raw = np.full(len(unplaced), intercept["effect"][0])
        known = np.zeros(len(unplaced), np.uint8)
        for term in terms:
            found = _joined(unplaced, term, casts, "effect")
            raw[row := found["row"].to_numpy()] += found["effect"].to_numpy()
            known[row] = len(casts)
        dtype = intercept["constant"].dtype
        return as_constants(self.loss, dtype, self.offset is not None, raw), known


def _joined(rows: pl.DataFrame, table: pl.DataFrame, casts: Casts, *columns: str) -> pl.DataFrame:
    """The `row` of each of the `rows` that has its keys in a table, and those columns of it."""
    keys = {k: cast(table[k]) for k, cast in casts.items() if k in table.columns}
    groups = table.select(columns).with_columns(**keys)
    return rows.select("row", *keys).join(groups, [*keys], nulls_equal=True)


def as_key(key: FittedKey, column: pl.Series) -> pl.Series:
    """The column itself, or for bins each row's bin."""
    if isinstance(key, str):
        return column
    codes, names = key.coded(column.dtype, as_numbers(key.column, column))
    return names.gather(codes)


def check_target(base: Baseline, y: str, losses: Sequence[Loss], offset: str | None) -> None:
    """Refuse a target, a loss or an offset that a `Baseline`'s constants are not the best for."""
    fitted = "the baseline was fitted"
    if y != base.y:
        raise ValueError(f"{fitted} on {base.y!r}, so the target must have that name")
    for loss in losses:
        own = isinstance(loss, Convex) and isinstance(base.loss, Convex)
        ours, theirs = loss.definition, base.loss.definition
        if not own and (ours.solver != theirs.solver or (base.offset and ours.link != theirs.link)):
            raise ValueError(f"{fitted} under {base.loss}, so it is no rival under {loss}")
    if offset is not None and base.offset is None:
        raise ValueError(f"{fitted} with no offset; fit it with one")


def check_fitting(base: Baseline, by: By, prior: Prior, folds: Folds) -> None:
    """Refuse arguments that ask for another fit than the one that a `Baseline` holds."""
    keys, names = listed_by(by), [*map(str, base.by)]
    alike = isinstance(by, Crossed) == base.crossed and len(keys) == len(names)
    if keys and not (alike and all(map(_is_key, keys, base.by))):
        shown = Crossed(tuple(names)) if base.crossed else names
        raise ValueError(f"the baseline was fitted by {shown}; leave by out")
    if isinstance(folds, Forward):
        raise ValueError("forward refits the constants, so train must be rows, not a Baseline")
    if given_prior(prior) not in (None, base.prior):
        raise ValueError(f"the baseline was fitted with prior={base.prior}; leave prior out")


def _is_key(asked: Key, fitted: Key) -> bool:
    """Whether a Baseline's key can be the one asked for. A count of bins fits any edges."""
    if isinstance(asked, Bins) and isinstance(asked.edges, tuple):
        return FittedBins.fit(asked, pl.Null(), np.empty(0)) == fitted
    return str(asked) == str(fitted)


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
    return (CrossedBaseline if "term" in levels[0].columns else Baseline)(*settings, levels)
