"""Numba takes as long to load as a large file takes to read, so the two are done together."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from importlib import import_module


@contextmanager
def loading_kernels() -> Iterator[None]:
    """Load Numba on another thread, while the block runs."""
    import_module(
        "polars_const.baselines.best_by"
    )  # first, lest two threads import the same modules
    with ThreadPoolExecutor(1) as pool:
        loaded = pool.submit(_load)
        yield
    loaded.result()


def _load() -> None:
    import polars as pl

    import polars_const as const

    const.best_by(pl.DataFrame({"y": [0.0], "g": [0]}), "y", "mse", by="g")
