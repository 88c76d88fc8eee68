"""Results to standard output or a file, and messages to standard error."""

import json
import math
import shutil
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from datetime import date, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal

import polars as pl
from rich.cells import cell_len

Format = Literal["table", "json", "csv", "parquet"]

_BY_EXTENSION: dict[str, Format] = {".json": "json", ".csv": "csv", ".parquet": "parquet"}


def inert(text: str) -> str:
    """Text with its control characters spelt out, so that a terminal shows and never obeys them."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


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
    return format or _BY_EXTENSION.get(output.suffix.lower() if output else "", "table")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A path to write to, which takes the place of `path` only once it is complete."""
    if path.exists() and not path.is_file():  # a pipe or a device
        yield path
        return
    target = path.resolve()
    with TemporaryDirectory(prefix=".polars-const-", dir=target.parent) as folder:
        draft = Path(folder, path.name)
        yield draft
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)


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
    if format == "csv":
        native = (pl.String, pl.Boolean)
        flat = [c if c.dtype.is_numeric() or c.dtype in native else as_text(c) for c in frame]
        return pl.DataFrame(flat).write_csv()
    if format == "json":
        records = (json.dumps(_plain(row), ensure_ascii=False) for row in frame.to_dicts())
        return "[\n" + ",\n".join(records) + "\n]\n"
    columns = [_column(column, rounded=index >= keys) for index, column in enumerate(frame)]
    return "".join("  ".join(line).rstrip() + "\n" for line in zip(*columns, strict=True))


def as_text(column: pl.Series) -> pl.Series:
    """A column of any type as text, with JSON for maps and lists."""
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


def _column(column: pl.Series, rounded: bool) -> list[str]:
    cells = [_cell(value, rounded) for value in (column.name, *column.to_list())]
    width = max(map(cell_len, cells))
    cells.insert(1, "-" * width)
    pad = str.rjust if column.dtype.is_numeric() else str.ljust
    return [pad(cell, width + len(cell) - cell_len(cell)) for cell in cells]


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
