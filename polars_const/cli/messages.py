"""Messages and progress, which go to standard error so that results can be piped."""

import sys
from contextlib import AbstractContextManager, nullcontext

from polars_const.support.printable import inert


def say(message: str) -> None:
    """Print one line on standard error."""
    print(inert(message), file=sys.stderr)


def working(label: str) -> AbstractContextManager[object]:
    """Show a spinner for the length of a `with` block, if standard error is a terminal."""
    if not sys.stderr.isatty():
        return nullcontext()
    from rich.console import Console
    from rich.text import Text

    console = Console(stderr=True)
    return console.status(Text(inert(label)))
