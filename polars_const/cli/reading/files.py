"""Which files a name stands for, and what their paths say about them."""

import glob
import os
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal
from urllib.parse import unquote

import click

from polars_const.cli.reading.dialect import InputFormat

_FORMATS: dict[str, InputFormat] = {
    **dict.fromkeys((".json", ".jsonl", ".ndjson"), "json"),
    **dict.fromkeys((".xlsx", ".xlsm"), "xlsx"),
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
    **dict.fromkeys((".arrow", ".arrows", ".feather", ".ipc"), "arrow"),
}
Compression = Literal["gzip", "zstd"]
_COMPRESSIONS: dict[str, Compression] = {".gz": "gzip", ".gzip": "gzip", ".zst": "zstd"}


def find(pattern: str) -> list[Path]:
    """The file of that name, the files in that folder, or else those that the glob matches."""
    pattern = os.path.expanduser(pattern)
    names = [pattern] if Path(pattern).exists() else glob.glob(pattern, recursive=True)
    files = sorted({file for name in names for file in _within(Path(name))})
    if not files:
        raise ValueError(f"no file matches {pattern!r}")
    if len(files) > 1 and any((folder / "_delta_log").is_dir() for folder in files[0].parents):
        cause = "whose files may hold deleted rows"
        raise ValueError(f"{pattern} is a Delta table, {cause}: export it")
    # A partition with no rows may be a file of no bytes.
    return [file for file in files if file.stat().st_size] or files


def _within(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    # Spark and its kind keep their own records under such names: _SUCCESS, .part-0.crc
    entries = (e for e in path.iterdir() if "=" in e.name or not e.name.startswith((".", "_")))
    return [file for entry in entries for file in _within(entry)]


def compression_of(file: Path) -> Compression | None:
    """The compression that the extension names, as Arrow and DuckDB call it."""
    return _COMPRESSIONS.get(file.suffix.lower())


def format_of(file: Path) -> InputFormat:
    """The format that the extension names. Any unknown extension is delimited text."""
    extension = Path(file.stem if compression_of(file) else file).suffix.lower()
    if extension in (".zip", ".bz2", ".xz", ".7z", ".xls", ".xlsb", ".ods", ".orc", ".avro"):
        raise ValueError(f"cannot read {extension} files: save {file} as CSV, xlsx or Parquet")
    return _FORMATS.get(extension, "csv")


def partition(file: Path) -> dict[str, str | None]:
    """The Hive keys in a path.

    >>> partition(Path("sales/year=2024/shop=a%2Fb/0.csv"))
    {'year': '2024', 'shop': 'a/b'}
    """
    pairs = (map(unquote, folder.split("=", 1)) for folder in file.parent.parts if "=" in folder)
    return {name: None if text == "__HIVE_DEFAULT_PARTITION__" else text for name, text in pairs}


def scratch_folder() -> Path:
    """A new folder, which is removed when the command ends."""
    folder = TemporaryDirectory(prefix="polars-const-")
    return Path(click.get_current_context().with_resource(folder))
