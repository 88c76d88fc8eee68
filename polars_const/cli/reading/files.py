"""Which files a name stands for, and what their paths say about them."""

import glob
import os
from pathlib import Path
from urllib.parse import unquote

from polars_const.cli.reading.dialect import InputFormat

_BY_EXTENSION: dict[str, InputFormat] = {
    **dict.fromkeys((".json", ".jsonl", ".ndjson"), "json"),
    **dict.fromkeys((".xlsx", ".xlsm"), "xlsx"),
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
    **dict.fromkeys((".arrow", ".feather", ".ipc"), "arrow"),
}


def find(pattern: str) -> list[Path]:
    """The file of that name, the files in that folder, or else those that the glob matches."""
    pattern = os.path.expanduser(pattern)
    names = [pattern] if Path(pattern).exists() else glob.glob(pattern, recursive=True)
    files = sorted({file for name in names for file in _within(Path(name))})
    if not files:
        raise ValueError(f"no file matches {pattern!r}")
    return files


def _within(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    # Spark and its kind keep their own records under such names: _SUCCESS, .part-0.crc
    entries = (e for e in path.iterdir() if "=" in e.name or not e.name.startswith((".", "_")))
    return [file for entry in entries for file in _within(entry)]


def format_of(files: list[Path]) -> InputFormat:
    """The one format that the extensions name. Any unknown extension is delimited text."""
    examples: dict[InputFormat, Path] = {}
    for file in files:
        name = file.name.lower().removesuffix(".gz").removesuffix(".zst")
        examples.setdefault(_BY_EXTENSION.get(Path(name).suffix, "csv"), file)
    if len(examples) > 1:
        listed = " and ".join(map(str, examples.values()))
        raise ValueError(f"the files must all have the same format, unlike {listed}; use a glob")
    return next(iter(examples))


def partition(file: Path) -> dict[str, str | None]:
    """The Hive keys in a path.

    >>> partition(Path("sales/year=2024/shop=a%2Fb/0.csv"))
    {'year': '2024', 'shop': 'a/b'}
    """
    pairs = (folder.split("=", 1) for folder in file.parent.parts if "=" in folder)
    return {
        unquote(name): None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
        for name, value in pairs
    }
