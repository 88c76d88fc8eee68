"""Say which extra to install, where an optional library is missing."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def needing(extra: str) -> Iterator[None]:
    """Within this block, the error for a module that is not installed names the extra."""
    try:
        yield
    except ModuleNotFoundError as error:
        advice = f'run pip install ".[{extra}]" in the project folder'
        message = f"this feature needs {error.name}, which is not installed: {advice}"
        raise ModuleNotFoundError(message, name=error.name) from None
