"""Which files a name stands for, what their paths say about them, and how to get at their text."""

import codecs
import glob
import io
import os
import shutil
from dataclasses import dataclass, replace
from fnmatch import fnmatch
from pathlib import Path
from urllib.parse import unquote

import click

from polars_const.cli.reading.dialect import InputFormat
from polars_const.cli.scratch import scratch_folder

STANDARD_INPUT = "-"

_FORMAT_BY_EXTENSION: dict[str, InputFormat] = {
    ".json": "json",
    ".jsonl": "json",
    ".ndjson": "json",
    ".xlsx": "xlsx",
    ".xlsm": "xlsx",
    ".parquet": "parquet",
    ".pq": "parquet",
    ".arrow": "arrow",
    ".arrows": "arrow",
    ".feather": "arrow",
    ".ipc": "arrow",
}
_NEVER_READ = (".zip", ".bz2", ".xz", ".7z", ".xls", ".xlsb", ".ods", ".orc", ".avro")
_COMPRESSION_BY_EXTENSION = {".gz": "gzip", ".gzip": "gzip", ".zst": "zstd"}


def find(pattern: str) -> list[Path]:
    """The file of that name, the files in that folder, or else the files that the glob matches."""
    if not pattern:  # as from a shell variable that is not set; Path would take it for "."
        raise ValueError("the name of the file is empty")
    given = Path(os.path.expanduser(pattern))
    if pattern == STANDARD_INPUT or (given.exists() and not given.is_dir()):
        return [given]
    matches = [given] if given.is_dir() else _matches(given)
    files = sorted({file for match in matches for file in _within(match)})
    if not files:
        raise ValueError(f"no file matches {pattern!r}")
    folders = {folder for file in files for folder in file.absolute().parents}
    if any((folder / "_delta_log").is_dir() for folder in folders):
        raise ValueError(
            f"{pattern} is a Delta table, whose files may hold deleted rows. "
            "Export the table to Parquet first"
        )
    with_bytes = [file for file in files if file.stat().st_size]  # an empty partition has none
    return with_bytes or files


def _is_bookkeeping(name: str) -> bool:
    """Whether Spark and its kind keep their own records under this name, such as _SUCCESS."""
    return name.startswith((".", "_")) and "=" not in name


def _matches(pattern: Path) -> list[Path]:
    """The paths that a glob matches. A bookkeeping name counts only if the glob spells it out."""
    spelt_out = [part for part in pattern.parts if _is_bookkeeping(part)]

    def is_wanted(name: str) -> bool:
        return not _is_bookkeeping(name) or any(fnmatch(name, part) for part in spelt_out)

    matches = map(Path, glob.glob(str(pattern), recursive=True))
    return [match for match in matches if all(map(is_wanted, match.parts))]


def _within(path: Path) -> list[Path]:
    """The path itself if it is a file, or else the data files at any depth below it."""
    if not path.is_dir():
        return [path]
    entries = [entry for entry in path.iterdir() if not _is_bookkeeping(entry.name)]
    return [file for entry in entries for file in _within(entry)]


def _compression_of(path: Path) -> str | None:
    return _COMPRESSION_BY_EXTENSION.get(path.suffix.lower())


def format_of(path: Path) -> InputFormat:
    """The format that a file's extension names. Any unknown extension is delimited text."""
    uncompressed = path.with_suffix("") if _compression_of(path) else path
    extension = uncompressed.suffix.lower()
    if extension in _NEVER_READ:
        raise ValueError(f"cannot read {extension} files: save {path} as CSV, xlsx or Parquet")
    return _FORMAT_BY_EXTENSION.get(extension, "csv")


def hive_keys(path: Path) -> dict[str, str | None]:
    """The columns that the folders of a path give, as Hive and Spark write them.

    >>> hive_keys(Path("sales/year=2024/shop=a%2Fb/0.csv"))
    {'year': '2024', 'shop': 'a/b'}
    """
    keys: dict[str, str | None] = {}
    for folder in path.parent.parts:
        name, equals_sign, value = folder.partition("=")
        if equals_sign:
            is_null = value == "__HIVE_DEFAULT_PARTITION__"
            keys[unquote(name)] = None if is_null else unquote(value)
    return keys


@dataclass(frozen=True, kw_only=True)
class File:
    """A file that can be read more than once.

    Attributes:
        name: What messages call the file.
        path: Where its bytes are, which may be a temporary copy.
    """

    name: str
    path: Path

    @staticmethod
    def at(path: Path) -> "File":
        """The file at a path. A pipe can be read only once, so it is copied."""
        is_standard_input = path == Path(STANDARD_INPUT)
        name = "standard input" if is_standard_input else str(path)
        if is_standard_input or not path.is_file():
            copy = scratch_folder() / path.name
            with click.open_file(path, "rb") as pipe, copy.open("wb") as file:
                shutil.copyfileobj(pipe, file)
            path = copy
        if not path.stat().st_size:
            raise ValueError(f"{name} is empty")
        return File(name=name, path=path)

    def as_utf8(self, encoding: str) -> "File":
        """This file as plain UTF-8 text: the file itself, or a decompressed and decoded copy.

        Arrow decompresses every format, since it notices a stream that is damaged or cut short.
        """
        import pyarrow as pa

        compression = _compression_of(self.path)
        needs_decoding = codecs.lookup(encoding).name != "utf-8"
        if not compression and not needs_decoding:
            return self
        copy = scratch_folder() / "utf-8"
        try:
            with pa.input_stream(self.path, compression) as stream, copy.open("wb") as file:
                if needs_decoding:
                    text = io.TextIOWrapper(stream, encoding, newline="")
                    shutil.copyfileobj(text, codecs.getwriter("utf-8")(file))
                else:
                    shutil.copyfileobj(stream, file)
        except UnicodeError:
            raise self.wrong_encoding(encoding) from None
        except OSError as error:
            raise ValueError(f"cannot read all of {self.name}: {error}") from None
        return replace(self, path=copy)

    def wrong_encoding(self, encoding: str) -> ValueError:
        """The error for bytes that are not text in this encoding."""
        return ValueError(
            f"{self.name} is not {encoding} text. Give its encoding, such as "
            "--encoding cp1252 or --encoding utf-16; or its format, with --input-format"
        )

    def head(self, length: int) -> bytes:
        """The first bytes of the file."""
        with self.path.open("rb") as file:
            return file.read(length)

    def tail(self, length: int) -> bytes:
        """The last bytes of the file."""
        size = self.path.stat().st_size
        with self.path.open("rb") as file:
            file.seek(max(size - length, 0))
            return file.read()
