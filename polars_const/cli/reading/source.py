"""A FILE argument: its files, their columns, and those columns as one frame."""

import shutil
import sys
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeAlias

import polars as pl

from polars_const.cli.output import working
from polars_const.cli.reading import values
from polars_const.cli.reading.dialect import Dialect, Role
from polars_const.cli.reading.files import find, format_of, partition
from polars_const.cli.reading.parsing import Parser
from polars_const.cli.reading.text import TextFile
from polars_const.frames import nearest

Frame: TypeAlias = pl.DataFrame | pl.LazyFrame


@contextmanager
def opened(pattern: str, known: Collection[str], dialect: Dialect) -> Iterator["Source"]:
    """The files of a name, glob, folder or `-`. The `known` columns tell which line is a header."""
    with TemporaryDirectory(prefix="polars-const-") as folder:
        yield Source(pattern, known, dialect, Path(folder))


class Source:
    """Files of one format, matched by column name."""

    def __init__(self, pattern: str, known: Collection[str], dialect: Dialect, folder: Path):
        self.pattern, self.dialect, self.folder = pattern, dialect, folder
        self.paths = [Path("standard input")] if pattern == "-" else find(pattern)
        self.format = dialect.input_format or format_of(self.paths)
        self.scans: dict[Path, pl.LazyFrame] = {}
        self.texts: dict[Path, TextFile] = {}
        for index, path in enumerate(self.paths):
            self._open(path, folder / str(index), known)

    def _open(self, path: Path, copy: Path, known: Collection[str]) -> None:
        name, file = str(path), path
        if self.pattern == "-" or not path.is_file():  # a pipe can be read only once
            file = copy.with_suffix(".pipe")
            with file.open("wb") as saved:
                pipe = sys.stdin.buffer if self.pattern == "-" else path.open("rb")
                with pipe:
                    shutil.copyfileobj(pipe, saved)
        if not file.stat().st_size:
            raise ValueError(f"{name} is empty")
        # Each reader is imported when it is needed, as start-up is much of a command's time.
        match self.format:
            case "parquet":
                self.scans[path] = pl.scan_parquet(file, glob=False, hive_partitioning=False)
            case "arrow":
                self.scans[path] = pl.scan_ipc(file, glob=False, hive_partitioning=False)
            case "json":
                from polars_const.cli.reading.records import Records

                self.texts[path] = Records(file, name)
            case "csv":
                from polars_const.cli.reading.delimited import Delimited

                self.texts[path] = Delimited(file, name, known, self.dialect)
            case "xlsx":
                from polars_const.cli.reading.delimited import Delimited
                from polars_const.cli.reading.workbook import save_as_csv

                save_as_csv(file, name, self.dialect.sheet, copy)
                as_saved = replace(self.dialect, encoding="utf-8", no_quotes=False)
                self.texts[path] = Delimited(copy, name, known, as_saved)

    def columns(self, path: Path | None = None) -> list[str]:
        """The columns of a file, by default the first, and then the Hive keys of its path."""
        path = path or self.paths[0]
        own = self.texts[path].columns if self.texts else self.schema(path).names()
        return own + [name for name in partition(path) if name not in own]

    def schema(self, path: Path) -> pl.Schema:
        try:
            return self.scans[path].collect_schema()
        except pl.exceptions.PolarsError as error:
            cause = str(error).splitlines()[0]
            raise ValueError(f"cannot read {path} as {self.format}: {cause}") from None

    def read(self, roles: Mapping[str, Role]) -> Frame:
        """The named columns. Typed files stay on disk, as does text that is too much to hold."""
        for path in self.paths:
            _check_names(roles, self.columns(path), path, self.format in ("csv", "xlsx"))
        if self.scans:
            return self._scan(roles)
        parser = Parser(roles, self.format, self.dialect, self.folder)
        with working(f"Reading {self.pattern}"):
            for path, file in self.texts.items():
                parser.add(file, partition(path))
            return parser.result()

    def _scan(self, roles: Mapping[str, Role]) -> pl.LazyFrame:
        picked: dict[Path, list[pl.Expr]] = {path: [] for path in self.paths}
        for index, (name, role) in enumerate(roles.items()):
            holders = {p: self.schema(p) for p in self.paths if name in self.schema(p)}
            keys = {p: partition(p)[name] for p in self.paths if p not in holders}
            spellings = pl.Series([*{*keys.values()}], dtype=pl.String)
            meanings = values.meanings(name, role, spellings, self.dialect)
            meaning = dict(zip(spellings, meanings, strict=True))
            kinds = {schema[name]: path for path, schema in holders.items()}
            _check_types(
                name, kinds | dict.fromkeys([meanings.dtype] * bool(keys), "a folder name")
            )
            for path, schema in holders.items():
                picked[path].append(pl.nth(schema.names().index(name)).alias(str(index)))
            for path, key in keys.items():
                picked[path].append(pl.lit(meaning[key], meanings.dtype).alias(str(index)))
        places = [str(index) for index in range(len(roles))]
        parts = (self.scans[path].select(columns) for path, columns in picked.items())
        rows = pl.concat(parts, how="vertical_relaxed")
        return rows.select(
            self._typed(rows, place, name, role).alias(name)
            for place, (name, role) in zip(places, roles.items(), strict=True)
        )

    def _typed(self, rows: pl.LazyFrame, place: str, name: str, role: Role) -> pl.Expr:
        """A typed file may still hold its times as text."""
        if role != Role.TIME or not isinstance(
            rows.collect_schema()[place], pl.String | pl.Categorical
        ):
            return pl.col(place)
        text = pl.col(place).cast(pl.String)
        spellings = rows.select(text.unique().drop_nulls()).collect().to_series()
        return text.replace_strict(spellings, values.meanings(name, role, spellings, self.dialect))


def _check_names(wanted: Collection[str], found: Sequence[str], path: Path, is_text: bool) -> None:
    for name in wanted:
        if found.count(name) > 1:
            raise ValueError(f"{path} has {found.count(name)} columns named {name!r}")
        if name not in found:
            advice = ". If that is not the header, --skip the lines above it" if is_text else ""
            hint = nearest(name, found) or advice
            listed = ", ".join(repr(column[:80]) for column in found)
            raise ValueError(f"no column {name!r} in {path}; the columns are {listed}{hint}")


def _check_types(name: str, kinds: Mapping[pl.DataType, Path | str]) -> None:
    """Files may differ in a number's width or a time's unit, but not in what a column is."""

    def family(kind: pl.DataType) -> object:
        is_text = isinstance(kind, pl.String | pl.Categorical | pl.Enum)
        return "number" if kind.is_numeric() else "text" if is_text else kind.base_type()

    examples = {family(k): f"{k} in {where}" for k, where in kinds.items() if k != pl.Null}
    if len(examples) > 1:
        raise ValueError(f"column {name!r} is {' but '.join(examples.values())}")
