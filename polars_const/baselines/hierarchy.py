"""The best constants of groups, of their parents and so on up to the global constant.

A level has a cell for each group and fold, fitted on the group's rows outside that fold. One more
fold, the last, holds no rows out. A level is fitted only when something first needs it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile

import polars as pl

from polars_const.baselines.blending import blend
from polars_const.baselines.columns import sizes, weight_of
from polars_const.baselines.rows import Rows, aggregate, join
from polars_const.baselines.summaries import by_mean, summarise
from polars_const.catalogue import Loss
from polars_const.verbs import best, score


@dataclass(frozen=True)
class Level:
    """The groups of some keys, and those of their cells that have rows."""

    groups: pl.DataFrame  # the keys, and a number from 0 called `group`
    cells: pl.DataFrame  # group, fold, rows, weight, constant; and label and share lists
    places: pl.Series  # the row of `cells`, or null, for each group and fold in turn


class Hierarchy:
    """The levels of one set of rows. Level 0 has all the keys, and each next one drops the last."""

    def __init__(
        self, rows: Rows, loss: Loss, keys: Sequence[str], folds: int = 0, scored: bool = False
    ) -> None:
        self.loss, self.keys, self.folds = loss, [*keys], folds
        self._held_out = ["fold"] if folds else []
        self.summary = summarise(rows, loss, self.keys + self._held_out)
        # Cells can have their scores in the same pass, unless means have replaced the rows.
        self.scored = scored and (self.summary is rows or not by_mean(loss))
        self._levels: dict[int, Level] = {}
        self._blends: dict[tuple[int, float], pl.DataFrame] = {}

    def level(self, up: int) -> Level:
        if up not in self._levels:
            self._levels[up] = self._fit(self.keys[: len(self.keys) - up])
        return self._levels[up]

    @property
    def top(self) -> int:
        """The level of the global constant."""
        return len(self.keys)

    @property
    def width(self) -> int:
        """How many numbers a constant can hold: one, or a share for every label."""
        if self.loss.definition.target != "shares":
            return 1
        return max(self.level(self.top).cells["constant"].map.len(), default=1)

    def locate(
        self, batch: pl.LazyFrame, held_out: bool, up: int, fall_back: bool = True
    ) -> pl.Series:
        """For each row, the place of its nearest cell among those of level `up` and above.

        The cell is that of the row's `fold` if `held_out`, and else the one fitted on all rows.
        Without `fall_back` no parent is fitted, and a row whose own cell is empty gets null.
        """
        level, keys = self.level(up), self.keys[: self.top - up]
        fold = pl.col("fold") if held_out else pl.lit(self.folds)
        cell = pl.col("group").cast(pl.Int64) * (self.folds + 1) + fold
        found = join(*_comparable(batch, level.groups, keys), keys)
        places = found.select(pl.lit(level.places).gather(cell)).collect().to_series()
        if not (fall_back and places.has_nulls()):
            return places
        if not keys:
            where = " outside a fold; the rows must span two folds or more" if held_out else ""
            raise ValueError(f"{self.loss.name}: no rows to fit a constant on{where}")
        strays = places.is_null()
        further = self.locate(batch.collect().filter(strays).lazy(), held_out, up + 1)
        return places.scatter(strays.arg_true(), further + level.cells.height)

    def attach(
        self,
        batch: pl.LazyFrame,
        priors: dict[str, float],
        held_out: bool = False,
        up: int = 0,
        fall_back: bool = True,
    ) -> pl.LazyFrame:
        """Add each row's `place`, whether it is a `fallback`, and its constant for each prior."""
        batch = batch.with_columns(place=self.locate(batch, held_out, up, fall_back))
        fallback = pl.col("place") >= self.level(up).cells.height
        return self.attach_more(batch.with_columns(fallback=fallback), priors, up)

    def attach_more(
        self, batch: pl.LazyFrame, priors: dict[str, float], up: int = 0
    ) -> pl.LazyFrame:
        """Add constants to rows that have a place."""
        # No place lies beyond the levels that `locate` had to fit.
        levels = [*takewhile(self._levels.__contains__, range(up, self.top + 1))]
        for name, prior in priors.items():
            constants = pl.concat(
                [self.blended(n, prior)["constant"] for n in levels], rechunk=True
            )
            batch = batch.with_columns(pl.lit(constants).gather("place").alias(name))
        return batch

    def blended(self, up: int, prior: float) -> pl.DataFrame:
        """The cells of a level, each pulled toward its parent's blended cell."""
        level = self.level(up)
        if prior == 0 or up == self.top:
            return level.cells
        if (up, prior) not in self._blends:
            owners = level.groups[level.cells["group"]].with_columns(level.cells["fold"])
            parent = self.locate(owners.drop("group").lazy(), held_out=True, up=up + 1)
            cells = level.cells.with_columns(parent=parent)
            cells = blend(cells, self.blended(up + 1, prior), self.loss, prior)
            # Only a parent has to keep its shares.
            self._blends[up, prior] = cells if up else cells.select("constant")
        return self._blends[up, prior]

    def forget_blends(self) -> None:
        self._blends.clear()

    def _fit(self, keys: list[str]) -> Level:
        values = [name for name in ("y", "w", "rows") if name in self.summary.schema]
        values += self._held_out
        rows = self.summary.map(lambda batch: batch.select(*keys, *values))
        groups, cells, count = [], [], 0
        for bucket in rows.buckets(keys, "Fitting"):
            if keys:
                # Group once, and lay the groups end to end: each fold then costs no hashing.
                lists = bucket.group_by(keys).agg(values).with_row_index("group", count).collect()
                bucket = lists.select("group", *values).explode(values).lazy().set_sorted("group")
                groups.append(lists.select("group", *keys))
            else:
                groups.append(pl.DataFrame({"group": [0]}, {"group": pl.UInt32}))
            count += groups[-1].height
            cells += [self._cells(bucket, fold, bool(keys)) for fold in range(self.folds + 1)]
        used = pl.concat(cells).filter(pl.col("rows") > 0).rechunk()
        places = pl.repeat(None, count * (self.folds + 1), dtype=pl.UInt32, eager=True)
        cell = used["group"].cast(pl.Int64) * (self.folds + 1) + used["fold"]
        places = places.scatter(cell, pl.int_range(len(used), dtype=pl.UInt32, eager=True))
        return Level(pl.concat(groups, rechunk=True), used, places)

    def _cells(self, rows: pl.LazyFrame, fold: int, grouped: bool) -> pl.DataFrame:
        keys, weight = ["group"] if grouped else [], weight_of(rows)
        if fold < self.folds:
            rows = rows.filter(pl.col("fold") != fold)
        wanted = [*sizes(rows), best("y", self.loss, weight=weight).alias("constant")]
        if self.scored:
            wanted.append(score("y", self.loss, weight=weight).alias("score"))
        if self.loss.definition.on_labels:
            share = pl.col("w") / pl.col("w").sum()
            wanted += [pl.col("y").implode().alias("label"), share.implode().alias("share")]
        group = pl.col("group") if grouped else pl.lit(0, pl.UInt32)
        cells = aggregate(rows, keys, *wanted)
        cells = cells.with_columns(group=group, fold=pl.lit(fold, pl.UInt8))
        # This engine takes sorted groups as slices, with no copy.
        return cells.collect(engine="in-memory")


def _comparable(
    batch: pl.LazyFrame, groups: pl.DataFrame, keys: list[str]
) -> tuple[pl.LazyFrame, pl.DataFrame]:
    """Both sides with the same types of key: two files seldom agree on widths or categories."""
    types = {}
    for key in keys:
        new, known = batch.collect_schema()[key], groups.schema[key]
        if new == known:
            continue
        if len({_kind(new), _kind(known)} - {pl.Null}) > 1:
            raise ValueError(f"a key of type {new} cannot match the fitted one of type {known}")
        sides = [pl.DataFrame(schema={key: dtype}) for dtype in (new, known)]
        text = pl.String in (_kind(new), _kind(known))
        types[key] = pl.String() if text else pl.concat(sides, how="vertical_relaxed").dtypes[0]
    casts = [pl.col(key).cast(dtype) for key, dtype in types.items()]
    return batch.with_columns(casts), groups.with_columns(casts)


def _kind(dtype: pl.DataType) -> object:
    if dtype in (pl.Categorical, pl.Enum):
        return pl.String
    return pl.Float64 if dtype.is_numeric() else dtype.base_type()
