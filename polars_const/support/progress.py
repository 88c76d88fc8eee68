"""A progress bar on standard error, for long work on a terminal."""

import sys
import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")

QUIET_SECONDS = 0.5  # a loop that ends sooner shows no bar, which would only flicker


def track(items: Iterable[T], label: str, total: int | None = None) -> Iterator[T]:
    """Yield the items. Once the loop has proved slow, show a bar until it ends.

    >>> sum(track([1, 2, 3], "Adding"))
    6
    """
    remaining = iter(items)
    start = time.monotonic()
    for done, item in enumerate(remaining, 1):
        yield item
        is_slow = time.monotonic() - start > QUIET_SECONDS
        if is_slow and done != total and _has_terminal():
            yield from _with_bar(remaining, label, done=done, total=total)


def _has_terminal() -> bool:
    """Whether standard error is a terminal. A program with no console has no standard error."""
    return sys.stderr is not None and sys.stderr.isatty()


def _with_bar(items: Iterator[T], label: str, *, done: int, total: int | None) -> Iterator[T]:
    """Yield the items, under a bar that starts with `done` of `total` complete."""
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        yield from bar.track(items, total, completed=done, description=escape(label))
