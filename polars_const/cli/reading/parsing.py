"""Batches of text to one typed frame, which moves to disk if it grows large."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

import polars as pl

from polars_const.cli.reading import doubts, values
from polars_const.cli.reading.dialect import Dialect, InputFormat, Role
from polars_const.cli.reading.text import Batch, TextFile, in_order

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
        # A row of totals says so in the first column, even if that is not otherwise used.
        names = own if self.format == "json" and own else [*dict.fromkeys([file.columns[0], *own])]
        may_be_grouped = self.format == "csv" and not self.dialect.decimal_comma
        seen = {n: doubts.Numbers(n, may_be_grouped) for n in own if n not in self.spellings}
        last_row, is_labelled = "", True
        for batch, cells, frame in in_order(partial(self._convert, partition), file.batches(names)):
            leading, end = cells[names[0]], len(frame)
            columns = dict(zip(self.roles, frame, strict=True))
            if leading.has_nulls():
                is_filled = pl.any_horizontal(cells[name].is_not_null() for name in names)
                places = pl.select(is_filled).to_series().arg_true()
                frame, end = frame[places], places[-1] + 1 if len(places) else 0
            if not end:
                continue
            last_row, is_labelled = batch.where(end - 1), leading[end - 1] is not None
            for name, numbers in seen.items():
                numbers.add(columns[name][:end], cells[name][:end], batch)
            self._hold(frame)
        if self.format != "json":
            for numbers in seen.values():
                numbers.conclude(last_row, is_labelled, self.dialect)

    def _convert(
        self, partition: Mapping[str, str | None], batch: Batch
    ) -> tuple[Batch, dict[str, pl.Series], pl.DataFrame]:
        cells, first = batch.cells(), batch.names[0]
        if first not in self.roles and (row := doubts.find_total(cells[first])) is not None:
            doubts.about_total(batch.where(row), cells[first][row], self.dialect)
        for name in self.roles.keys() - cells.keys():
            cells[name] = pl.repeat(partition[name], len(batch.rows), dtype=pl.String, eager=True)
        columns = {str(i): self._column(n, cells[n], batch) for i, n in enumerate(self.roles)}
        return batch, cells, pl.DataFrame(columns)

    def _column(self, name: str, text: pl.Series, batch: Batch) -> pl.Series:
        if name in self.spellings:
            return text.cast(pl.Categorical(self.spellings[name])).to_physical()
        dialect = self.dialect
        if self.format == "json" and not dialect.null:  # it has a null of its own
            dialect = replace(dialect, null=[""])
        numbers, wrong = values.numbers(text, dialect)
        if wrong is not None:
            raise ValueError(f"{batch.where(wrong)}: {values.not_a_number(name, text[wrong])}")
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
