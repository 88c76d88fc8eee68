"""Batches of text to one typed frame, which moves to disk if it grows large."""

from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import TypeVar

import polars as pl

from polars_const.cli.reading import doubts, values
from polars_const.cli.reading.dialect import Dialect, InputFormat, Role
from polars_const.cli.reading.text import Batch, TextFile

T = TypeVar("T")

MAX_HELD_BYTES = 512 << 20


class Parser:
    """Numbers are converted as they come. Other columns become codes, and their meanings are
    settled at the end, when every spelling is known."""

    def __init__(
        self, roles: Mapping[str, Role], format: InputFormat, dialect: Dialect, folder: Path
    ) -> None:
        self.roles, self.format, self.dialect, self.folder = roles, format, dialect, folder
        self.spellings = {n: pl.Categories.random() for n in roles if roles[n] != Role.NUMBER}
        kinds = [pl.Categorical(self.spellings[n]) if n in self.spellings else None for n in roles]
        # Categories forget their values unless a column of theirs is alive.
        self.anchors = [pl.Series(dtype=kind) for kind in kinds if kind]
        schema = {str(i): pl.UInt32 if kind else pl.Float64 for i, kind in enumerate(kinds)}
        self.held, self.held_bytes = [pl.DataFrame(schema=schema)], 0
        self.spilled: list[Path] = []

    def add(self, file: TextFile, partition: Mapping[str, str | None]) -> None:
        """Take in a file. A column that it lacks comes from the Hive keys of its path."""
        own = [name for name in self.roles if name in file.columns]
        first = own[0] if self.format == "json" and own else file.columns[0]
        is_unused = first not in self.roles  # but it is where a row of totals says so
        last_row, is_labelled = "", True
        seen = {
            name: doubts.Numbers(name, self.format == "csv" and not self.dialect.decimal_comma)
            for name in own
            if name not in self.spellings
        }
        for batch in _ahead(file.batches([*dict.fromkeys([first, *own])])):
            leading = batch.cells[first]
            if is_unused and (row := doubts.find_total(leading)) is not None:
                doubts.about_total(batch.where(row), leading[row], self.dialect)
            for name in self.roles.keys() - own:
                batch.cells[name] = pl.repeat(
                    partition[name], len(leading), dtype=pl.String, eager=True
                )
            frame = pl.DataFrame(
                self._column(batch, name, seen.get(name)).alias(str(i))
                for i, name in enumerate(self.roles)
            )
            last = len(frame) - 1
            if leading.has_nulls():
                cells = [batch.cells[name].alias(str(i)) for i, name in enumerate([first, *own])]
                filled = pl.DataFrame(cells).select(pl.any_horizontal(pl.all().is_not_null()))
                rows = filled.to_series().arg_true()
                frame, last = frame[rows], rows[-1] if len(rows) else -1
            if len(frame):
                last_row, is_labelled = batch.where(last), leading[last] is not None
                for name, column in zip(self.roles, frame, strict=True):
                    if name in seen:
                        seen[name].add(column)
                self._hold(frame)
        if self.format != "json":
            for column_seen in seen.values():
                column_seen.conclude(last_row, is_labelled, self.dialect)

    def _column(self, batch: Batch, name: str, seen: doubts.Numbers | None) -> pl.Series:
        text = batch.cells[name]
        if name in self.spellings:
            return text.cast(pl.Categorical(self.spellings[name])).to_physical()
        dialect = self.dialect
        if self.format == "json" and not dialect.null:  # it has a null of its own
            dialect = Dialect(null=[""], decimal_comma=dialect.decimal_comma)
        numbers, wrong = values.numbers(text, dialect)
        if wrong is not None:
            raise ValueError(f"{batch.where(wrong)}: {values.not_a_number(name, text[wrong])}")
        if seen and seen.may_be_grouped:
            row = seen.find_grouped(text.set(numbers.is_null(), None))
            if row is not None and seen.grouped is None:
                seen.grouped = f"{batch.where(row)}: {text[row]!r}"
        return numbers

    def _hold(self, frame: pl.DataFrame) -> None:
        self.held.append(frame)
        self.held_bytes += int(frame.estimated_size())
        if self.held_bytes > MAX_HELD_BYTES:
            self.spilled.append(self.folder / f"rows-{len(self.spilled)}.parquet")
            pl.concat(self.held).write_parquet(self.spilled[-1], compression="lz4")
            self.held, self.held_bytes = [frame.clear()], 0

    def result(self) -> pl.DataFrame | pl.LazyFrame:
        """The rows of all the files, in order."""
        if all(n in self.spellings and n in self.spellings[n].to_series() for n in self.roles):
            self.dialect.doubt("the header seems to come again among the rows", "Remove it")
        columns = []
        for index, name in enumerate(self.roles):
            column = pl.nth(index)
            if name in self.spellings:
                found = self._meanings(name)
                gather = partial(pl.Series.gather, found)
                column = column.map_batches(gather, found.dtype, is_elementwise=True)
            columns.append(column.alias(name))
        held = pl.concat(self.held)
        if not self.spilled:
            return held.select(columns)
        return pl.concat([pl.scan_parquet(self.spilled, glob=False), held.lazy()]).select(columns)

    def _meanings(self, name: str) -> pl.Series:
        text, role = self.spellings[name].to_series(), self.roles[name]
        if self.format != "json":
            if (row := doubts.find_total(text)) is not None:
                doubts.about_total(f"column {name!r}", text[row], self.dialect)
            if role == Role.LABEL:
                doubts.about_na(name, text, self.dialect)
        return values.meanings(name, role, text, self.dialect)


def _ahead(items: Iterator[T]) -> Iterator[T]:
    """The items, each made on another thread while the one before it is in use."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = pool.submit(next, items, None)
            yield item
