"""Results to standard output or a file, and messages to standard error."""

import json
import math
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from datetime import date, timedelta
from importlib import import_module
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import polars as pl

from polars_const.support.files import replacing
from polars_const.support.printable import inert

if TYPE_CHECKING:
    from polars_const import Verdict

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


def check_chart(path: Path) -> None:
    """Refuse a chart that could not be saved, for its name or for lack of the extra `plot`."""
    if path.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise ValueError(f"--plot needs a .png, .svg or .pdf file, got {path}")
    import_module("polars_const.plot")


def save_chart(chart: Any, path: Path) -> None:
    with replacing(path) as draft:
        chart.save(draft, format=path.suffix.lower()[1:], scale_factor=2)


def save_summary(verdict: "Verdict", path: Path) -> None:
    """Save a verdict as JSON if the name ends in .json, and otherwise as Markdown."""
    is_json = path.suffix.lower() == ".json"
    text = json.dumps(verdict.to_dict(), indent=2) if is_json else verdict.to_markdown()
    with replacing(path) as draft:
        draft.write_text(text.rstrip() + "\n", "utf-8")


def write(
    frame: pl.DataFrame | pl.LazyFrame, format: Format, output: Path | None, keys: int = 0
) -> None:
    """Print or save a result. A table rounds its numbers, except in the first `keys` columns."""
    if output is not None:
        with replacing(output) as draft, draft.open("wb") as file:
            if format == "parquet":
                frame.lazy().sink_parquet(file)
            else:
                file.writelines(map(str.encode, _render(frame.lazy(), format, keys)))
        return
    for text in _render(frame.lazy(), format, keys):
        if sys.stdout.isatty():
            print("\n".join(map(inert, text.split("\n"))), end="")
        else:
            sys.stdout.buffer.write(text.encode())
    sys.stdout.flush()


def _render(frame: pl.LazyFrame, format: Format, keys: int) -> Iterator[str]:
    """The text of a result, in pieces. CSV and JSON Lines need not be held whole."""
    if format == "table":
        yield _table(frame.collect(), keys)
    elif format == "json":
        yield "[\n" + ",\n".join(_records(frame.collect())) + "\n]\n"
    elif format == "jsonl":
        yield from (f"{row}\n" for rows in frame.collect_batches() for row in _records(rows))
    else:
        header = pl.DataFrame([frame.collect_schema().names()], orient="row")
        for rows in chain([header], frame.collect_batches()):
            yield pl.DataFrame([*map(_no_formula, rows)]).write_csv(include_header=False)


def _records(frame: pl.DataFrame) -> Iterator[str]:
    return (json.dumps(_plain(row), ensure_ascii=False) for row in frame.iter_rows(named=True))


def _no_formula(column: pl.Series) -> pl.Series:
    """Text with an apostrophe before whatever a spreadsheet would run. It does not run -1.5."""
    if column.dtype.is_numeric() or column.dtype == pl.Boolean:
        return column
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
    from rich.cells import cell_len  # a Chinese character takes two places

    columns = []
    for index, column in enumerate(frame):
        cells = [_cell(value, index >= keys) for value in (column.name, *column.to_list())]
        width = max(map(cell_len, cells))
        justify = str.rjust if column.dtype.is_numeric() else str.ljust
        columns.append([justify(cell, width + len(cell) - cell_len(cell)) for cell in cells])
    header, *lines = map("  ".join, zip(*columns, strict=True))
    return "".join(f"{line.rstrip()}\n" for line in (header, "─" * cell_len(header), *lines))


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
