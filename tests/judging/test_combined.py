"""The sums of the parts of a table combine to those of the whole, as they must on a cluster."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import polars_const as const
from polars_const.judging.comparison import Comparison
from polars_const.judging.pooling import combined, totals_as_frame


def first_pass(comparison):
    """The sums of a report's first pass, but for the oracle's, which needs whole groups."""
    tables = []
    for block in comparison.blocks():
        sums = totals_as_frame(comparison.totals(block)).hstack(comparison.segment_keys(block))
        tables.append(sums.with_columns(pooled=block.pooled))
    return pl.concat(tables).drop("oracle_score")


@pytest.mark.parametrize(
    "loss",
    [
        *map(const.loss, ["mae", "rmse", "poisson", "max_error"]),
        const.loss("lp", p=3),
        const.convex(lambda y, c: (y - c) ** 2 - 100),
    ],
)
def test_the_totals_of_parts_combine_to_those_of_the_whole(loss, monkeypatch):
    rng, rows = np.random.default_rng(0), 600
    data = pl.DataFrame(
        {
            "g": rng.integers(5, size=rows),
            "s": rng.choice([1.0, 2.0, np.nan], rows),
            "y": rng.lognormal(size=rows),
            "pred": rng.lognormal(size=rows),
            "w": rng.integers(3, size=rows),
        }
    ).with_columns(pl.col("s").replace(2, None), pred=pl.when(pl.col("g") > 0).then("pred"))
    base = const.fit(data, "y", loss, by="g", prior=1)
    monkeypatch.setattr(Comparison, "table", first_pass)

    def totals(part):
        return const.report(part, "y", loss, pred="pred", weight="w", segments="s", train=base)

    # One part has no rows that count, and the others each lack a segment.
    counted, null = data.filter(pl.col("w") > 0), pl.col("s").is_null()
    parts = [data.filter(w=0), counted[:99].filter(null), counted[:99].filter(~null), counted[99:]]
    got = combined(loss, pl.concat(map(totals, parts)), ["pooled", "s"])
    assert_frame_equal(got, totals(data).sort("pooled", "s", nulls_last=True), rel_tol=1e-12)
