"""Stand-ins from the parts of a table blend to the constants of the whole. This needs no Java."""

from datetime import timedelta

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import polars_const as const
from polars_const.tables.rows import read

stand_ins = pytest.importorskip("polars_const.spark.stand_ins")

BY = ["h", "g"]
COSTS = {a: {b: float(a != b) * (1 + (a == "z")) for b in "xyz"} for a in "xyz"}
CASES = [
    *(("y", name, None) for name in ("mse", "mae", "max_error", "mape", "msle", "gamma")),
    ("y", const.loss("huber", delta=0.5), "x"),
    ("y", const.loss("winsorized", trim=0.1), "x"),
    ("y", const.convex(lambda y, c: (y - c - 1) ** 2), None),
    *(("y", name, "x") for name in ("mse", "poisson", "gamma")),
    *(("event", "log_loss", offset) for offset in (None, "x")),
    *(("spoilt", name, None) for name in ("mse", "mae")),
    *(("time", name, None) for name in ("mse", "mae")),
    *(("label", x, None) for x in ("accuracy", "cross_entropy", const.loss("cost", costs=COSTS))),
]


def blended(frame, y, loss, offset, prior):
    def of(part, by):
        return stand_ins.of(loss, by, read(part, y, [loss], weight="w", offset=offset, keys=by))

    if stand_ins.merges(loss, read(frame, y, [loss], weight="w", offset=offset)):
        parts = [frame.filter(w=0), *frame.filter(pl.col("w") > 0).iter_slices(500)]
        tables = [stand_ins.merged(loss, pl.concat(of(part, BY) for part in parts))]
    else:
        tables = [of(frame, BY[:depth]).reverse() for depth in range(len(BY) + 1)]
    return stand_ins.blended(loss, tables, prior)


@pytest.mark.parametrize("prior", [0, 3])
@pytest.mark.parametrize(("y", "loss", "offset"), CASES)
def test_every_level_is_that_of_a_local_fit(awkward, y, loss, offset, prior):
    frame = awkward(0).with_columns(
        event=pl.col("y") > 2.5,
        spoilt=pl.when(g=5).then(float("nan")).otherwise("y"),
        time=(pl.col("y") * 1e10 + 1.7e15).cast(pl.Int64).cast(pl.Datetime("us")),
    )
    base = const.fit(frame, y, loss, by=BY, weight="w", offset=offset, prior=prior)
    for got, want in zip(blended(frame, y, base.loss, offset, prior), base.tables, strict=True):
        if y == "time":  # a stand-in is itself rounded to a tick
            assert (got["constant"] - want["constant"]).abs().max() <= timedelta(microseconds=1)
            got = got.with_columns(want["constant"])
        if loss == "cross_entropy":  # maps would be compared exactly
            got, want = (x.with_columns(pl.col("constant").map.entries()) for x in (got, want))
        assert_frame_equal(got.drop("score"), want.drop("score"), rel_tol=1e-9, abs_tol=1e-12)


@pytest.mark.parametrize(("y", "loss"), [("y", "mse"), ("y", "mae"), ("label", "gini")])
def test_with_no_rows_that_count_the_constants_are_null(awkward, y, loss):
    frame = awkward(0).with_columns(w=0)
    base = const.fit(frame, y, loss, by=BY, weight="w", prior=3)
    for got, want in zip(blended(frame, y, base.loss, None, 3), base.tables, strict=True):
        assert_frame_equal(got, want)
