"""A progress bar on standard error, for long work on a terminal."""

import sys
import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")

QUIET_SECONDS = 0.5


def track(items: Iterable[T], label: str, total: int | None = None) -> Iterator[T]:
    """Yield the items. Once the loop has proved slow, show a bar until it ends.

    >>> sum(track([1, 2, 3], "Adding"))
    6
    """
    remaining, start = iter(items), time.monotonic()
    for done, item in enumerate(remaining, 1):
        yield item
        slow = time.monotonic() - start > QUIET_SECONDS
        if slow and done != total and sys.stderr and sys.stderr.isatty():
            yield from _shown(remaining, label, done, total)


def _shown(items: Iterator[T], label: str, done: int, total: int | None) -> Iterator[T]:
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        yield from bar.track(items, total, completed=done, description=escape(label))
