"""What the readers of text formats have in common."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol, TypeVar

import polars as pl

if TYPE_CHECKING:
    import pyarrow as pa

A = TypeVar("A")
B = TypeVar("B")


@dataclass(frozen=True)
class Batch:
    """Consecutive rows, as text. An empty cell is null."""

    names: Sequence[str]
    rows: "pa.RecordBatch | pa.Table"
    place: str  # such as "a.csv, line"
    start: int  # the number of the first row's line or record

    def cells(self) -> dict[str, pl.Series]:
        return dict(zip(self.names, pl.DataFrame(self.rows), strict=True))

    def where(self, row: int) -> str:
        return f"{self.place} {self.start + row:d}"


class TextFile(Protocol):
    """A file whose values have no types that can be trusted."""

    columns: list[str]

    def batches(self, names: Sequence[str]) -> Iterator[Batch]:
        """Every row of the named columns, in order."""


def in_order(function: Callable[[A], B], items: Iterable[A]) -> Iterator[B]:
    """Map on several threads. `Executor.map` would first read every item into memory."""
    threads = pl.thread_pool_size()
    running: deque[Future[B]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for item in items:
            running.append(pool.submit(function, item))
            if len(running) > 2 * threads:
                yield running.popleft().result()
        yield from (future.result() for future in running)
