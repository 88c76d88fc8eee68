"""Sample rows, which some tests need at import."""

import numpy as np
import polars as pl


def models():
    rng, g = np.random.default_rng(0), np.arange(200) % 4
    y = 10 * g + rng.normal(size=200)
    frame = pl.DataFrame({"g": g, "y": y, "day": np.arange(200) // 10, "w": rng.uniform(1, 2, 200)})
    return frame.with_columns(
        good=(y + 10 * g) / 2, same=10 * g + rng.normal(0, 0.15, 200), bad=10.0 * g + 3
    )
