"""What the readers of text formats have in common."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

import polars as pl


@dataclass(frozen=True)
class Batch:
    """Consecutive rows, as text. An empty cell is null."""

    cells: dict[str, pl.Series]
    place: str  # such as "a.csv, line"
    start: int  # the number of the first row's line or record

    def where(self, row: int) -> str:
        return f"{self.place} {self.start + row:d}"


class TextFile(Protocol):
    """A file whose values have no types that can be trusted."""

    columns: list[str]

    def batches(self, names: Sequence[str]) -> Iterator[Batch]:
        """Every row of the named columns, in order."""
