"""A fitted baseline: the constants of every level, and nothing else."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar, Literal, overload

import numpy as np
import polars as pl

from polars_const.baselines.held_out import Constants, Folding, HeldOut, KeyExample
from polars_const.baselines.learner import Prior, given_prior
from polars_const.baselines.serving import lookup, saving, sql_query
from polars_const.baselines.serving.lookup import Found, NewGroups
from polars_const.baselines.serving.saving import Settings
from polars_const.catalogue import Convex, Loss
from polars_const.groups.columns import ByRow, looked_up, stored
from polars_const.groups.keys import Keys, key_name, key_names
from polars_const.per_group import checks, labels, numeric
from polars_const.splits.folds import one_fold
from polars_const.splits.forward import Forward
from polars_const.splits.scheme import Folds
from polars_const.support.files import replacing
from polars_const.tables.bins import Bins, FittedBins
from polars_const.tables.crossed import Crossed
from polars_const.tables.frames import Data, is_spark, pick, with_key_names
from polars_const.tables.reading import batches
from polars_const.tables.rows import By, FittedKey, Key, Rows, check_finite, coded_key, listed_by


@dataclass(frozen=True, eq=False, kw_only=True)
class Baseline:
    """Constants per group, from `fit` or `load`. It holds no rows, and never reads its source.

    Attributes:
        y: The target column.
        loss: The loss that the constants are best for.
        prior: The prior in use, also where it was chosen. For crossed keys, it stays "auto" where
            each term has its own, which `priors` gives.
        by: The keys: column names, or fitted bins.
        offset: The column of offsets, if the constants are intercepts.
        tables: A table for each level of the keys, from the global constant down. That of level d
            has the first d keys (named `key0`, `key1` and so on), `rows`, `weight`, `constant`
            and `score`. Crossed keys have a table for each term, from the intercept on.
        bounds: For crossed keys, the least and the greatest constant that a row may get: the range
            of the training targets. A time is given in seconds since 1970.
        crossed: Whether the keys cross, rather than nest.
    """

    y: str
    loss: Loss
    prior: Prior
    by: tuple[FittedKey, ...]
    offset: str | None
    tables: tuple[pl.DataFrame, ...] = field(repr=False)
    bounds: tuple[float, float] | None = field(default=None, repr=False)

    crossed: ClassVar[bool] = False

    @property
    def table(self) -> pl.DataFrame:
        """A row per group, in key order: the keys, `rows`, `weight`, `constant` and its `score`."""
        return with_key_names(self.tables[-1], key_names(self.by))

    @overload
    def predict(
        self, data: Data, *, raw: bool = False, details: Literal[False] = False
    ) -> pl.Series: ...

    @overload
    def predict(self, data: Data, *, raw: bool = False, details: Literal[True]) -> pl.DataFrame: ...

    def predict(self, data: Data, *, raw: bool = False, details: bool = False) -> Data:
        """Each row's constant, in row order. An unseen group takes its nearest known parent's.

        With an offset, the prediction is the inverse link of the row's offset plus its intercept.
        A Spark DataFrame comes back as one, with the new columns added.

        Args:
            data: A table with the key columns, and the offset if there is one.
            raw: Give the link scale, offset included, as `init_score` and `base_margin` take it.
            details: Give a frame of `constant` and `fallback`, in place of a Series. A row is a
                fallback if its group had no training rows, or with crossed keys if one of its
                values had none.
        """
        if raw:
            checks.check_link(self.loss, "raw prediction", offset=False)
        columns = key_names(self.by)
        if self.offset is not None:
            columns["offset"] = self.offset
        if is_spark(data):
            from polars_const.tables.spark_columns import with_results

            predict = partial(self._predictions, columns=columns, raw=raw, details=details)
            return with_results(data, columns.values(), predict)
        predictions = self._predictions(data, columns=columns, raw=raw, details=details)
        return predictions if details else predictions["constant"]

    def to_sql(self, source: str) -> str:
        """One DuckDB SELECT that gives the rows of `source` with `constant` and `fallback`.

        The query holds the constants themselves, so it needs no macro and no file. It holds up to
        500,000 keys and constants.

        Args:
            source: The name of a table or a view, such as `orders` or `shop.orders`. For a dbt
                model, it may be `{{ ref('orders') }}` or `{{ source('shop', 'orders') }}`.

        >>> import duckdb, polars_const as const
        >>> train = pl.DataFrame({"shop": ["a", "a", "b"], "sales": [1, 3, 8]})
        >>> base = const.fit(train, "sales", "mse", by="shop", prior=0)
        >>> con = duckdb.connect().execute("CREATE TABLE orders AS SELECT 'a' AS shop")
        >>> con.sql(base.to_sql("orders")).fetchall()
        [('a', 2.0, False)]
        """
        self._require_constants()
        return sql_query.query(self._settings, self.tables, source)

    def save(self, path: str | PathLike[str]) -> None:
        """Write one Parquet file, which `const.load` reads and Polars and DuckDB can query.

        If the writing fails, an earlier file of that name is left as it was.
        """
        target = Path(path).expanduser()
        if not target.parent.is_dir():
            raise FileNotFoundError(f"cannot write {path}: there is no folder {target.parent}")
        content = saving.to_bytes(self._settings, self.tables)
        with replacing(target) as draft:
            draft.write_bytes(content)

    def held_out(self, loss: Loss, rows: Rows) -> HeldOut:
        """The constants of other rows, in the record that `report` judges models against."""
        groups = rows.keys(self.by)
        if groups.count:
            self._require_constants()
        found = self._found(groups)
        overall = self.tables[0]
        prior = np.nan if self.prior == "auto" else self.prior
        constants = Constants(
            cell=groups.codes,
            values=found.values,
            is_fallback=found.is_fallback,
            key_is_known=found.key_is_known,
            overall=overall["constant"],
            priors=np.array([prior]),
        )
        fitted_rows = overall["rows"].cast(pl.Float64).to_numpy()
        return HeldOut(
            loss=loss,
            rows=rows,
            groups=groups,
            folds=Folding(of_row=one_fold(rows.height), fitted_rows=fitted_rows),
            constants=constants,
            examples=self._examples(),
        )

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Baseline) or self._settings != other._settings:
            return False
        if len(self.tables) != len(other.tables):
            return False
        return all(map(pl.DataFrame.equals, self.tables, other.tables))

    def __hash__(self) -> int:
        return hash(self._settings)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle as a call of `polars_const.load`, on the bytes that `save` would write.

        The loss goes beside them, since a file holds a user's own convex loss by name only.
        """
        return load, (saving.to_bytes(self._settings, self.tables),), {"loss": self.loss}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Take the fields in a pickle. Releases 0.2.0 and 0.3.0 called the tables `_levels`."""
        if "_levels" in state:
            state = {**state, "tables": state["_levels"]}
        own_names = {own.name for own in fields(self)}
        vars(self).update((name, state[name]) for name in own_names & state.keys())

    @property
    def _settings(self) -> Settings:
        return Settings(
            y=self.y,
            loss=self.loss,
            prior=self.prior,
            by=self.by,
            offset=self.offset,
            crossed=self.crossed,
            bounds=self.bounds,
        )

    def _require_constants(self) -> None:
        if not self.tables[0]["rows"].item():
            raise ValueError(f"{self.loss.name}: the baseline had no rows to fit a constant on")

    def _examples(self) -> list[KeyExample]:
        """A value of each key that had training rows, or none if no row was fitted on."""
        examples = []
        for name, key in zip(key_names(self.by), self.by, strict=True):
            table = lookup.table_of_key(self.tables, name)
            seen = table[name].filter(table["rows"] > 0)
            if len(seen):
                examples.append(KeyExample(name=str(key), value=seen[0]))
        return examples

    def _found(self, groups: Keys) -> Found:
        """The constant of each of some new groups. With an offset, it is an intercept."""
        return lookup.nearest_constants(NewGroups.of(groups, self.by, self.tables), self.tables)

    def _predictions(
        self, data: Data, *, columns: dict[str, str], raw: bool, details: bool
    ) -> pl.DataFrame:
        """The frame of `constant`, and with `details` of `fallback`, for a table's `columns`."""
        parts = []
        for batch in batches(data, pick(data, columns), columns):
            if len(batch):
                self._require_constants()
            parts.append(self._of_batch(batch, raw=raw, details=details))
        return pl.concat(parts)

    def _of_batch(self, batch: pl.DataFrame, *, raw: bool, details: bool) -> pl.DataFrame:
        keys = [coded_key(key, batch[key_name(place)]) for place, key in enumerate(self.by)]
        groups = Keys.of(keys, len(batch))
        found = self._found(groups)
        if self.offset is None:
            values = self._on_link_scale(found.values) if raw else found.values
            constants = values.gather(groups.codes)
        else:
            intercepts = stored(looked_up(found.values.to_numpy(), groups.codes))
            total = intercepts + self._offsets(batch["offset"])
            constants = pl.Series(total if raw else numeric.link_of(self.loss).inverse(total))
        results = {"constant": constants}
        if details:
            results["fallback"] = pl.Series(found.is_fallback).gather(groups.codes)
        return pl.DataFrame(results)

    def _on_link_scale(self, constants: pl.Series) -> pl.Series:
        if constants.dtype.is_temporal():
            return constants
        if self.loss.definition.on_labels:
            return labels.centred_logs(constants)
        return pl.Series(numeric.link_of(self.loss).apply(constants.to_numpy()))

    def _offsets(self, column: pl.Series) -> ByRow:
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
        names = key_names(self.by)
        stacked = pl.concat(self.tables, how="diagonal")
        return with_key_names(stacked.select("term", *names, "rows", "weight", "effect"), names)

    @property
    def priors(self) -> dict[str, float]:
        """Each term's prior: the weight at which a level keeps about half of its own effect."""
        terms = [table for table in self.tables[1:] if len(table)]
        return {table["term"][0]: table["prior"][0] for table in terms}

    def _found(self, groups: Keys) -> Found:
        found = lookup.summed_effects(NewGroups.of(groups, self.by, self.tables), self.tables)
        constants = lookup.constants_of(
            found.values.to_numpy(),
            loss=self.loss,
            dtype=self.tables[0]["constant"].dtype,
            has_offset=self.offset is not None,
            bounds=self.bounds,
        )
        return replace(found, values=constants)


def load(path: str | PathLike[str] | bytes) -> Baseline:
    """Read a `Baseline` that `save` wrote. No code runs, and a damaged file is refused.

    Args:
        path: The file's path, or its content as bytes.

    >>> import tempfile
    >>> import polars_const as const
    >>> base = const.fit(pl.DataFrame({"y": [1, 2, 9]}), "y", "mae")
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     base.save(f"{folder}/base.parquet")
    ...     const.load(f"{folder}/base.parquet") == base
    True
    """
    if isinstance(path, bytes):
        settings, tables = saving.from_bytes(path, "the content")
    else:
        settings, tables = saving.from_bytes(Path(path).expanduser().read_bytes(), str(path))
    kind = CrossedBaseline if settings.crossed else Baseline
    return kind(
        y=settings.y,
        loss=settings.loss,
        prior=settings.prior,
        by=settings.by,
        offset=settings.offset,
        tables=tables,
        bounds=settings.bounds,
    )


# A pickle names a function by its module. With this, it holds only the public name.
load.__module__ = "polars_const"
__test__ = {"load": load}  # or doctest would take the function for another module's


def check_target(base: Baseline, y: str, losses: Sequence[Loss], offset: str | None) -> None:
    """Refuse a target, a loss or an offset that a `Baseline`'s constants are not the best for."""
    if y != base.y:
        raise ValueError(
            f"the baseline was fitted on {base.y!r}, so the target must have that name"
        )
    for loss in losses:
        if not _has_same_constants(base, loss):
            raise ValueError(
                f"the baseline was fitted under {base.loss}, so it is no rival under {loss}"
            )
    if offset is not None and base.offset is None:
        raise ValueError("the baseline was fitted with no offset; fit it with one")


def _has_same_constants(base: Baseline, loss: Loss) -> bool:
    """Whether a fit under this loss would give the `Baseline`'s constants."""
    if isinstance(loss, Convex) and isinstance(base.loss, Convex):
        return True  # two expressions cannot be compared, so the user's word is taken
    asked = loss.definition
    fitted = base.loss.definition
    if base.offset is not None and asked.link != fitted.link:
        return False
    return asked.solver == fitted.solver


def check_fitting(base: Baseline, by: By, prior: Prior, folds: Folds) -> None:
    """Refuse arguments that ask for another fit than the one that a `Baseline` holds."""
    if listed_by(by) and not _has_same_keys(base, by):
        names = [str(key) for key in base.by]
        shown = Crossed(tuple(names)) if base.crossed else names
        raise ValueError(f"the baseline was fitted by {shown}; leave by out")
    if isinstance(folds, Forward):
        raise ValueError("forward refits the constants, so train must be rows, not a Baseline")
    if given_prior(prior) not in (None, base.prior):
        raise ValueError(f"the baseline was fitted with prior={base.prior}; leave prior out")


def _has_same_keys(base: Baseline, by: By) -> bool:
    keys = listed_by(by)
    if isinstance(by, Crossed) != base.crossed or len(keys) != len(base.by):
        return False
    if isinstance(by, Crossed) and not by.interactions and len(base.tables) > 1 + len(keys):
        return False  # beside the intercept and each key's own term, it has one of several keys
    return all(map(_is_same_key, keys, base.by))


def _is_same_key(asked: Key, fitted: FittedKey) -> bool:
    """Whether a Baseline's key can be the one asked for. A count of bins fits any edges."""
    if isinstance(asked, Bins) and isinstance(asked.edges, tuple):
        return FittedBins.fit(asked, pl.Null(), np.empty(0)) == fitted
    return str(asked) == str(fitted)
