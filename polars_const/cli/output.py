"""Results to standard output or a file, and messages to standard error."""

import io
import json
import math
import sys
from contextlib import AbstractContextManager, nullcontext
from datetime import date, timedelta
from pathlib import Path
from typing import Any, Literal

import polars as pl

from polars_const.files import replacing
from polars_const.printable import inert

Format = Literal["table", "json", "jsonl", "csv", "parquet"]

_BY_EXTENSION: dict[str, Format] = {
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
_NOT_WRITTEN = (".gz", ".zst", ".zip", ".bz2", ".xz", ".xlsx", ".xls", ".arrow", ".feather")


def say(message: str) -> None:
    """One line on standard error."""
    print(inert(message), file=sys.stderr)


def working(label: str) -> AbstractContextManager[object]:
    """A spinner on standard error, if that is a terminal."""
    if not sys.stderr.isatty():
        return nullcontext()
    from rich.console import Console
    from rich.text import Text

    return Console(stderr=True).status(Text(inert(label)))


def choose_format(format: Format | None, output: Path | None) -> Format:
    """The format asked for, or else the one that the output file's extension names."""
    if format == "parquet" and output is None:
        raise ValueError("--format parquet needs --output")
    extension = output.suffix.lower() if output else ""
    if extension in _NOT_WRITTEN or (format is None and extension not in _BY_EXTENSION):
        other = "" if extension in _NOT_WRITTEN else ", or give --format"
        known = ", ".join(filter(None, _BY_EXTENSION))
        raise ValueError(f"cannot write {output}: end its name with one of {known}{other}")
    return format or _BY_EXTENSION[extension]


def write(frame: pl.DataFrame, format: Format, output: Path | None, keys: int = 0) -> None:
    """Print or save a result. A table rounds its numbers, except in the first `keys` columns."""
    if output is not None:
        with replacing(output) as draft, draft.open("wb") as file:
            if format == "parquet":
                frame.write_parquet(file)
            else:
                file.write(_render(frame, format, keys).encode())
    elif sys.stdout.isatty():
        print("\n".join(map(inert, _render(frame, format, keys).split("\n"))), end="")
    else:
        sys.stdout.buffer.write(_render(frame, format, keys).encode())
    sys.stdout.flush()


def _render(frame: pl.DataFrame, format: Format, keys: int) -> str:
    if format == "table":
        return _table(frame, keys)
    if format == "csv":
        return _csv(frame)
    records = [json.dumps(_plain(row), ensure_ascii=False) for row in frame.to_dicts()]
    if format == "jsonl":
        return "".join(f"{record}\n" for record in records)
    return "[\n" + ",\n".join(records) + "\n]\n"


def _csv(frame: pl.DataFrame) -> str:
    plain = (c if c.dtype.is_numeric() or c.dtype == pl.Boolean else _no_formula(c) for c in frame)
    header = pl.DataFrame([[*_no_formula(pl.Series(frame.columns))]], orient="row")
    return "".join(part.write_csv(include_header=False) for part in (header, pl.DataFrame(plain)))


def _no_formula(column: pl.Series) -> pl.Series:
    """Text with an apostrophe before whatever a spreadsheet would run. It does not run -1.5."""
    text = as_text(column)
    runs = text.str.contains(r"^(\s*[=+@-]|[\t\r])") & text.cast(float, strict=False).is_null()
    return ("'" + text).zip_with(runs.fill_null(False), text).alias(column.name)


def as_text(column: pl.Series) -> pl.Series:
    """A column of any type as text, with JSON for maps and lists."""
    if isinstance(column.dtype, pl.String | pl.Categorical | pl.Enum):
        return column.cast(pl.String)
    values = map(_plain, column.to_list())
    texts = [v if isinstance(v, str | None) else json.dumps(v, ensure_ascii=False) for v in values]
    return pl.Series(column.name, texts, pl.String)


def _plain(value: Any) -> Any:
    """A value as JSON can hold it. NaN and infinities become text, as null means "no rows"."""
    if isinstance(value, dict):
        return {_plain(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_plain(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else json.dumps(value)
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, date):
        return value.isoformat()
    return value if isinstance(value, str | int | None) else str(value)


def _table(frame: pl.DataFrame, keys: int) -> str:
    from rich import box
    from rich.cells import cell_len
    from rich.console import Console
    from rich.segment import Segment, Segments
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    bodies = []
    for index, column in enumerate(frame):
        name, *cells = (_cell(value, index >= keys) for value in (column.name, *column.to_list()))
        width, is_number = max(map(cell_len, [name, *cells])), column.dtype.is_numeric()
        table.add_column(Text(name), width=width, justify="right" if is_number else "left")
        # One tall cell for each column: Rich lays out separate rows twenty times more slowly.
        lines = (Segment(cell.rjust(width) if is_number else cell) for cell in cells)
        bodies.append(Segments(lines, new_lines=True))
    if len(frame):
        table.add_row(*bodies)
    text = io.StringIO()
    Console(file=text, width=10**6, height=1, color_system=None, force_jupyter=False).print(table)
    return "".join(line.rstrip() + "\n" for line in text.getvalue().splitlines())


def _cell(value: Any, rounded: bool) -> str:
    if isinstance(value, float) and rounded:
        return f"{value:.0f}" if 1e5 <= abs(value) < 1e15 else f"{value:.6g}"
    if isinstance(value, dict):
        return ", ".join(f"{_cell(k, False)}: {_cell(v, rounded)}" for k, v in value.items())
    if isinstance(value, list):
        return ", ".join(_cell(item, rounded) for item in value)
    if isinstance(value, str):
        is_clear = value.isprintable() and value == value.strip() and value not in ("", "null")
        return value if is_clear else repr(value)
    return "null" if value is None else inert(str(value))
