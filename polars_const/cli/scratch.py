"""Temporary files, which let a command work on more rows than fit in memory."""

from pathlib import Path
from tempfile import TemporaryDirectory

import click
import polars as pl


def scratch_folder() -> Path:
    """A new folder, which is removed when the command ends."""
    folder = TemporaryDirectory(prefix="polars-const-")
    context = click.get_current_context()
    return Path(context.with_resource(folder))


def scratch_categories() -> pl.DataType:
    """A new Categorical type, whose codes keep their meaning until the command ends.

    Polars forgets the codes once no series of the type is left, so the command holds on to one.
    """
    dtype = pl.Categorical(pl.Categories.random())
    context = click.get_current_context()
    context.meta.setdefault("categories", []).append(pl.Series(dtype=dtype))
    return dtype


class Spool:
    """Batches of rows on disk. Several threads may add batches, in any order."""

    def __init__(self) -> None:
        self._folder = scratch_folder()

    def add(self, number: int, rows: pl.DataFrame) -> None:
        """Store a batch. Its `number` gives its place among the others."""
        rows.write_ipc(self._folder / f"{number:09}.arrow")

    def scan(self) -> pl.LazyFrame:
        """The rows of all batches, in order. There must be at least one batch."""
        files = sorted(self._folder.iterdir())
        return pl.scan_ipc(files, glob=False, hive_partitioning=False)
