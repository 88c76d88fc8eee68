"""A FILE argument: its files, and the columns that a command asks for as one scan."""

import shutil
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path

import click
import polars as pl

from polars_const.cli.output import say, working
from polars_const.cli.reading import files, text, typed
from polars_const.cli.reading.dialect import Dialect, Role
from polars_const.cli.reading.header import respelt
from polars_const.tables.frames import place_of


class Source:
    """The files of a name, glob, folder or `-`, which have one format and match by column name.

    Attributes:
        roles: The columns that were found. They are those that are `asked` for, except any
            `optional` ones that the first file lacks; with a role for the `rest`, they are all.
        rows: Those columns. Each is named by its place in `roles`, and text is as it was written.
        untyped: The columns whose text may stand for another type.
        origins: Each file that was read, with the name of its sheet if it has one.
    """

    def __init__(
        self,
        pattern: str,
        asked: Mapping[str, Role],
        dialect: Dialect,
        optional: Collection[str | None] = (),
        rest: Role | None = None,
    ) -> None:
        self.asked, self.dialect, self.optional, self.rest = asked, dialect, optional, rest
        paths = [Path("-")] if pattern == "-" else files.find(pattern)
        formats = {dialect.input_format or files.format_of(path): path for path in paths}
        if len(formats) > 1:
            listed = " and ".join(map(str, formats.values()))
            raise ValueError(f"the files must have the same format, unlike {listed}; use a glob")
        [self.format] = formats
        if self.format == "json":  # it has a null of its own, so NA is text
            self.dialect = replace(dialect, null=dialect.null or [""])
        self.roles: dict[str, Role] = {}
        self.untyped: set[str] = set()
        self.origins: set[tuple[Path, str | None]] = set()
        with working(f"Reading {pattern}"):
            self.rows = typed.stacked({path: self._scan(path) for path in paths}, [*self.roles])

    def column(self, name: str) -> pl.Expr:
        """A column of `rows`, by its place, as Polars would read some names as patterns."""
        return pl.nth([*self.roles].index(name))

    def kind(self, name: str) -> pl.DataType:
        return self.rows.select(self.column(name)).collect_schema().dtypes()[0]

    def distinct(self, name: str) -> pl.Series:
        values = self.column(name).unique(maintain_order=True)
        return self.rows.select(values).collect().to_series().drop_nulls()

    def _scan(self, path: Path) -> pl.LazyFrame:
        """The columns of one file. Any that it lacks come from the Hive keys of its path."""
        name, file, sheet = "standard input" if path == Path("-") else str(path), path, None
        if path == Path("-") or not path.is_file():  # a pipe can be read only once
            file = files.scratch_folder() / path.name
            with click.open_file(path, "rb") as pipe, file.open("wb") as copy:
                shutil.copyfileobj(pipe, copy)
        if not file.stat().st_size:
            raise ValueError(f"{name} is empty")
        keys = files.partition(path)
        if self.format in ("parquet", "arrow"):
            own, rows = typed.scan(file, name, self.format)
            places = self._places(own, keys, name)
        else:
            opened = text.opened(file, name, self.format, self.asked, self.dialect)
            own, sheet = opened.header.columns, opened.header.sheet
            places = self._places(own, keys, name)
            if opened.header.titles > 0 and self.dialect.skip is None:
                say(f"Lines skipped above the header of {name}: {opened.header.titles}.")
            rows = text.scan(opened, {at: self.roles[n] for n, at in places.items()}, self.dialect)
            self.untyped |= {*places}
        self.origins.add((path.resolve(), sheet))
        in_path = dict(zip(respelt([*keys], self.asked), keys.values(), strict=True))
        cells = {column: pl.lit(value, pl.String) for column, value in in_path.items()}
        cells |= {column: pl.col(f"at{place}") for column, place in places.items()}
        self.untyped |= in_path.keys() - places.keys()
        picked = {str(index): cells[column] for index, column in enumerate(self.roles)}
        return rows.with_columns(**picked).select(*picked)

    def _places(self, own: list[str], keys: Collection[str], name: str) -> dict[str, int]:
        """The place of each column among a file's `own`. The first file settles `roles`."""
        own = respelt(own, self.asked)
        found = own + [key for key in respelt([*keys], self.asked) if key not in own]
        if not self.roles:
            others = dict.fromkeys(filter(None, found), self.rest) if self.rest else {}
            asked = {k: v for k, v in self.asked.items() if k in found or k not in self.optional}
            self.roles = others | asked
        places = {column: place_of(column, found, f" in {name}") for column in self.roles}
        return {column: place for column, place in places.items() if place < len(own)}
