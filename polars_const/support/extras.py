"""Say which extra to install, where an optional library is missing."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def needing(extra: str) -> Iterator[None]:
    """Within this block, the error for a module that is not installed names the extra."""
    try:
        yield
    except ModuleNotFoundError as error:
        way_on = f'run pip install ".[{extra}]" in the project folder'
        raise ModuleNotFoundError(f"this needs {error.name}: {way_on}", name=error.name) from None
