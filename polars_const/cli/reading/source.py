"""A FILE argument: its files, and the columns that a command needs from them, as one scan."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl

from polars_const.cli.messages import say, working
from polars_const.cli.reading import files, numbers, text
from polars_const.cli.reading.dialect import Dialect, InputFormat, Role
from polars_const.cli.reading.header import respelt
from polars_const.cli.reading.stacking import stacked
from polars_const.cli.reading.typed import TypedFile
from polars_const.cli.scratch import scratch_categories
from polars_const.cli.table import Table
from polars_const.tables.frames import place_of


@dataclass(frozen=True, kw_only=True)
class Request:
    """The columns that a command needs.

    Attributes:
        roles: The columns that it uses, by the user's names for them.
        optional: Those of them that the files may lack.
        role_of_others: A role for all the other columns, if it uses those too.
        carry: Whether it also needs every column as it came, to hand on.
    """

    roles: Mapping[str, Role]
    optional: Collection[str | None] = ()
    role_of_others: Role | None = None
    carry: bool = False


@dataclass(frozen=True, kw_only=True)
class Origin:
    """A file that was read, with its sheet if it is a workbook."""

    path: Path
    sheet: str | None


@dataclass(frozen=True, kw_only=True)
class _Part:
    """One file's rows, and the expressions that give its own columns.

    Attributes:
        names: The file's own column names, as they are written.
        used: The used columns, by the user's name.
        carried: Each of the file's own columns as it came, if they are carried.
    """

    rows: pl.LazyFrame
    names: Sequence[str]
    used: dict[str, pl.Expr]
    carried: list[pl.Expr]
    sheet: str | None = None


class Source:
    """The files of a name, a glob, a folder or `-`. They have one format, and match by column name.

    Attributes:
        roles: The used columns that were found. The first file settles which those are.
        rows: The used and the carried columns, under names of our own. Text is as it was written.
        untyped: The used columns whose text may stand for another type, such as numbers.
        origins: The files that were read.
    """

    def __init__(self, pattern: str, request: Request, dialect: Dialect) -> None:
        paths = files.find(pattern)
        self._request = request
        self._format = dialect.input_format or _one_format(paths)
        if self._format == "json" and not dialect.null:  # JSON has its own null, so NA is text
            dialect = replace(dialect, null=[""])
        self.dialect = dialect
        self.roles: dict[str, Role] = {}
        self.untyped: set[str] = set()
        self.origins: set[Origin] = set()
        self._coded_type = scratch_categories()
        self._signs: dict[str, numbers.Signs] = {}
        self._carried_names: dict[str, str] = {}  # as first written, by our name for the column
        with working(f"Reading {pattern}"):
            parts = {str(path): self._read(path) for path in paths}
            used_names = {_used_column(name): name for name in self.roles}
            self.rows = stacked(parts, used_names | self._carried_names)
        for signs in self._signs.values():
            numbers.check_signs(signs)

    def column(self, name: str) -> pl.Expr:
        """The expression for a used column of `rows`."""
        return pl.col(_used_column(name))

    def dtype(self, name: str) -> pl.DataType:
        """The type of a used column."""
        return self.rows.collect_schema()[_used_column(name)]

    def is_empty(self) -> bool:
        """Whether the files have no rows."""
        return self.rows.head(1).collect().is_empty()

    def distinct(self, name: str) -> pl.Series:
        """The distinct values of a used column, in order of appearance and without null."""
        distinct = self.column(name).unique(maintain_order=True)
        frame = self.rows.select(distinct).collect()
        return frame.to_series().drop_nulls()

    def carried(self) -> Table:
        """Every column of the files, with the names and the values that it came with."""
        rows = self.rows.select(list(self._carried_names))
        return Table(names=list(self._carried_names.values()), rows=rows)

    def _read(self, path: Path) -> pl.LazyFrame:
        """The columns of one file. Any that it lacks may come from the folders of its path."""
        file = files.File.at(path)
        hive_keys = files.hive_keys(path)
        if self._format in ("parquet", "arrow"):
            part = self._read_typed(file, TypedFile(file, self._format), hive_keys)
        else:
            part = self._read_text(file, hive_keys)
        self.origins.add(Origin(path=path.resolve(), sheet=part.sheet))

        written = list(part.names)
        own_names = self._respelt(part.names)
        for key, name in zip(hive_keys, self._respelt(list(hive_keys)), strict=True):
            if name in own_names:
                continue
            value = pl.lit(hive_keys[key], pl.String)
            written.append(key)
            part.carried.append(value)
            if name in self.roles:
                part.used[name] = value
                self.untyped.add(name)

        columns = {_used_column(name): column for name, column in part.used.items()}
        if self._request.carry:
            columns |= zip(self._name_carried(written), part.carried, strict=True)
        # A literal is as long as the other columns only in `with_columns`.
        return part.rows.with_columns(**columns).select(list(columns))

    def _read_typed(self, file: files.File, reader: TypedFile, hive_keys: Collection[str]) -> _Part:
        places = self._find_columns(file, reader.names, hive_keys)
        carried = self._carried_places(reader.names)
        rows = reader.columns({*places.values(), *carried})
        return _Part(
            rows=rows,
            names=reader.names,
            used={name: pl.col(str(place)) for name, place in places.items()},
            carried=[pl.col(str(place)) for place in carried],
        )

    def _read_text(self, file: files.File, hive_keys: Collection[str]) -> _Part:
        reader = text.opened(file, self._format, self._request.roles, self.dialect)
        header = reader.header
        places = self._find_columns(file, header.names, hive_keys)
        if header.title_lines and self.dialect.skip is None:
            say(f"Lines skipped above the header of {file.name}: {header.title_lines}.")
        roles = {place: self.roles[name] for name, place in places.items()}
        carried = self._carried_places(header.names)
        copier = text.Copier(
            file=reader,
            roles=roles,
            carried=carried,
            dialect=self.dialect,
            coded_type=self._coded_type,
        )
        rows = copier.scan()
        for name, place in places.items():
            self.untyped.add(name)
            self._signs[name] = copier.signs.get(place, {}) | self._signs.get(name, {})
        used = {name: pl.col(text.used_column(place)) for name, place in places.items()}
        as_they_came = [pl.col(text.carried_column(place)) for place in carried]
        return _Part(
            rows=rows, names=header.names, used=used, carried=as_they_came, sheet=header.sheet
        )

    def _find_columns(
        self, file: files.File, names: Sequence[str], hive_keys: Collection[str]
    ) -> dict[str, int]:
        """The place of each used column among a file's `names`. Hive keys have no place there."""
        own_names = self._respelt(names)
        in_path = [key for key in self._respelt(list(hive_keys)) if key not in own_names]
        available = own_names + in_path
        if not self.origins:  # this is the first file
            self.roles = self._settle_roles(available)
        places = {name: place_of(name, available, f" in {file.name}") for name in self.roles}
        return {name: place for name, place in places.items() if name not in in_path}

    def _settle_roles(self, available: Sequence[str]) -> dict[str, Role]:
        roles = {}
        if self._request.role_of_others:
            named = filter(None, available)
            roles = dict.fromkeys(named, self._request.role_of_others)
        for name, role in self._request.roles.items():
            if name in available or name not in self._request.optional:
                roles[name] = role
        return roles

    def _respelt(self, names: Sequence[str]) -> list[str]:
        return respelt(names, self._request.roles)

    def _carried_places(self, names: Sequence[str]) -> range:
        return range(len(names) if self._request.carry else 0)

    def _name_carried(self, written: Sequence[str]) -> list[str]:
        """Our name for each of a file's columns, which the same column has in every file."""
        occurrences: Counter[str] = Counter()
        columns = []
        for as_written, name in zip(written, self._respelt(written), strict=True):
            occurrences[name] += 1
            column = f"carried {name!r} {occurrences[name]}"
            self._carried_names.setdefault(column, as_written)
            columns.append(column)
        return columns


def _used_column(name: str) -> str:
    """Our name for a used column. Polars would read some of the user's names as patterns."""
    return f"used {name!r}"


def _one_format(paths: Sequence[Path]) -> InputFormat:
    examples = {files.format_of(path): str(path) for path in paths}
    if len(examples) > 1:
        listed = " and ".join(examples.values())
        raise ValueError(f"the files must have the same format, unlike {listed}. Use a glob")
    [format] = examples
    return format
