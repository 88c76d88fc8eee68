import numpy as np
import polars as pl
import pytest


@pytest.fixture(scope="session")
def awkward():
    """Makes a table from a seed: null, NaN and text keys, skew, and rows that do not count."""

    def make(seed, rows=2000):
        rng = np.random.default_rng(seed)
        g = np.minimum(rng.zipf(1.5, rows), 30 + seed)
        frame = pl.DataFrame(
            {
                "id": np.arange(rows),
                "g": g * 1.0,
                "h": rng.choice(["a", "b", ""], rows),
                "y": rng.lognormal(size=rows) + g % 3,
                "w": rng.integers(4, size=rows) / 2,
                "x": rng.normal(size=rows),
                "day": rng.integers(50, size=rows),
                "label": rng.choice(["x", "y", "z"], rows),
            }
        )
        return frame.with_columns(
            pl.col("g").replace({2: None, 3: np.nan}),
            pl.col("h").replace("b", None),
            y=pl.when(pl.col("y") > 0.2, pl.col("g") != 7).then("y"),
            p=pl.when(pl.col("day") > 3).then(pl.col("y") / 2 + 1),
            rival=pl.when(pl.col("day") < 40).then(2.0),
        )

    return make
