"""Print a result or save it, in one of the output formats."""

import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import polars as pl

from polars_const.cli import formulas, json_cells
from polars_const.cli.table import Table
from polars_const.cli.writing import screen
from polars_const.cli.writing.cells import as_records, as_text
from polars_const.support.files import replacing
from polars_const.support.printable import inert

Format = Literal["table", "json", "jsonl", "csv", "parquet"]

_FORMAT_BY_EXTENSION: dict[str, Format] = {
    "": "table",
    ".txt": "table",
    ".json": "json",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".csv": "csv",
    ".parquet": "parquet",
    ".pq": "parquet",
}
# No format of ours would make a file that opens under these names.
_NEVER_WRITTEN = (".gz", ".zst", ".zip", ".bz2", ".xz", ".xlsx", ".xls", ".arrow", ".feather")


@dataclass(frozen=True, kw_only=True)
class Destination:
    """Where a result goes, and in which format. With no `path`, it goes to standard output."""

    format: Format
    path: Path | None

    @staticmethod
    def choose(format: Format | None, path: Path | None) -> "Destination":
        """The destination in the format asked for, or else in the one that the extension names."""
        if format == "parquet" and path is None:
            raise ValueError("--format parquet needs --output, to name the file")
        extension = path.suffix.lower() if path else ""
        known = ", ".join(filter(None, _FORMAT_BY_EXTENSION))
        refusal = f"cannot write {path}: end its name with one of {known}"
        if extension in _NEVER_WRITTEN:
            raise ValueError(refusal)
        if format is None:
            if extension not in _FORMAT_BY_EXTENSION:
                raise ValueError(f"{refusal}, or give --format")
            format = _FORMAT_BY_EXTENSION[extension]
        return Destination(format=format, path=path)

    def write(self, result: Table | pl.DataFrame, *, exact_columns: int = 0) -> None:
        """Write a result. A table for the screen rounds all but its first `exact_columns`."""
        table = Table.of(result) if isinstance(result, pl.DataFrame) else result
        match self.format:
            case "table":
                write_text([screen.lay_out(table, exact_columns)], self.path)
            case "csv":
                write_text(_csv(table), self.path)
            case "jsonl":
                write_text(_json_lines(table), self.path)
            case "json":
                write_text(_json_list(table), self.path)
            case "parquet":
                assert self.path is not None
                _write_parquet(table, self.path)


def write_text(pieces: Iterable[str], path: Path | None) -> None:
    """Write text as UTF-8 to a file, or else to standard output."""
    if path is not None:
        with replacing(path) as draft, draft.open("wb") as file:
            file.writelines(map(str.encode, pieces))
        return
    for piece in pieces:
        if sys.stdout.isatty():
            safe_lines = map(inert, piece.split("\n"))
            print("\n".join(safe_lines), end="")
        else:
            sys.stdout.buffer.write(piece.encode())
    sys.stdout.flush()


def _csv(table: Table) -> Iterator[str]:
    header = pl.DataFrame([table.names], orient="row")
    yield _csv_lines(header)
    yield from map(_csv_lines, table.rows.collect_batches())


def _csv_lines(rows: pl.DataFrame) -> str:
    columns = []
    for column in rows:
        if column.dtype.is_numeric() or column.dtype == pl.Boolean:
            columns.append(column)
        else:
            text = formulas.escaped(as_text(column))
            columns.append(text.alias(column.name))
    return pl.DataFrame(columns).write_csv(include_header=False)


def _json_lines(table: Table) -> Iterator[str]:
    _check_distinct(table, "JSON")
    for rows in table.rows.collect_batches():
        lines = as_records(table.names, rows) + "\n"
        yield lines.str.join().item()


def _json_list(table: Table) -> Iterator[str]:
    _check_distinct(table, "JSON")
    yield "["
    separator = "\n"
    for rows in filter(len, table.rows.collect_batches()):
        records = as_records(table.names, rows)
        yield separator + records.str.join(",\n").item()
        separator = ",\n"
    yield "\n]\n"


def _write_parquet(table: Table, path: Path) -> None:
    _check_distinct(table, "Parquet")
    typed = replace(table, rows=json_cells.with_own_types(table.rows))
    with replacing(path) as draft, draft.open("wb") as file:
        typed.named().sink_parquet(file)


def _check_distinct(table: Table, format_name: str) -> None:
    for name, count in Counter(table.names).items():
        if count > 1:
            raise ValueError(
                f"there are {count} columns named {name!r}, which {format_name} cannot hold. "
                "Rename them, or write CSV"
            )
