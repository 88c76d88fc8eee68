"""Keys and targets of two tables match by what they mean."""

from datetime import UTC, datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest

import polars_const as const

MOMENTS = pl.Series([datetime(2020, 1, 1, tzinfo=UTC), datetime(2020, 6, 1, tzinfo=UTC)])


def own_dictionary(values):
    return pl.Series(values, dtype=pl.Categorical(pl.Categories.random()))


@pytest.mark.parametrize(
    ("fitted", "given"),
    [
        (pl.Series([0.1, 0.2], dtype=pl.Float32), pl.Series([0.1, 0.2])),
        (pl.Series([0.1, 1 / 3]), pl.Series([0.1, 1 / 3], dtype=pl.Float32)),
        (pl.Series([1e12, 1 / 3], dtype=pl.Float32), pl.Series([1e12, 1 / 3])),
        (
            pl.Series([0.1, 0.2], dtype=pl.Float32),
            pl.Series([0.1, 0.2], dtype=pl.Float32).cast(float),
        ),
        (pl.Series([Decimal("0.10"), Decimal("0.70")]), pl.Series([0.1, 0.7])),
        (pl.Series([Decimal("1.0"), Decimal("2.0")]), pl.Series([1, 2])),
        (pl.Series([10**18 + 1, 10**18 + 2]), pl.Series([10**18 + 1, 10**18 + 2], dtype=pl.UInt64)),
        (pl.Series([-0.0, 1.0]), pl.Series([0, 1])),
        (own_dictionary(["a", "b"]), own_dictionary(["b", "a"]).reverse()),
        (MOMENTS, MOMENTS.dt.convert_time_zone("Asia/Tokyo").dt.cast_time_unit("ns")),
        (MOMENTS.dt.date(), MOMENTS.dt.replace_time_zone(None)),
        (
            pl.Series([1, 2], dtype=pl.Duration("ms")),
            pl.Series([1000, 2000], dtype=pl.Duration("us")),
        ),
    ],
    ids=lambda keys: str(keys.dtype)[:12],
)
def test_keys_match_by_what_they_mean(fitted, given):
    train, test = (pl.DataFrame({"k": keys, "y": [2, 15]}) for keys in (fitted, given))
    assert const.fit(train, "y", "mse", by="k", prior=0).predict(test).to_list() == [2, 15]
    assert const.report(test, "y", "mse", by="k", train=train, prior=0)["score"].item() == 0


@pytest.mark.parametrize(
    ("fitted", "given", "message"),
    [
        ([10**18 + 1, 10**18 + 2], [1e18], "cannot tell 1000000000000000001 from its neighbours"),
        ([2**24, 2**24 + 1], pl.Series([2.0**24], dtype=pl.Float32), "cannot tell 16777216"),
        (MOMENTS, MOMENTS.dt.replace_time_zone(None), "cannot match"),
        ([0.1, 0.1 + 1e-12], pl.Series([0.1], dtype=pl.Float32), "cannot tell the fitted"),
        (pl.Series([0, 2**24], dtype=pl.Float32), [2.0**24 + 1], "cannot tell 16777217"),
        (["1", "2"], [1], "cannot match"),
    ],
)
def test_a_match_that_would_be_a_guess_is_refused(fitted, given, message):
    train, test = pl.DataFrame({"k": fitted, "y": [2, 15]}), pl.DataFrame({"k": given, "y": 1})
    with pytest.raises(ValueError, match=message):
        const.fit(train, "y", "mse", by="k", prior=0).predict(test)
    with pytest.raises(ValueError, match=message):
        const.report(test, "y", "mse", by="k", train=train, prior=0)


def test_a_column_that_is_all_missing_takes_the_null_group():
    base = const.fit(pl.DataFrame({"k": ["a", None], "y": [2, 15]}), "y", "mse", by="k", prior=0)
    assert base.predict(pd.DataFrame({"k": [np.nan]})).to_list() == [15]


def test_pandas_types_keep_their_meaning():
    data = pd.DataFrame(
        {
            "size": pd.Categorical(["small", "large"], ["small", "large"], ordered=True),
            "month": pd.period_range("2020-01", periods=2, freq="M"),
            "sparse": pd.arrays.SparseArray([0.0, 3.0]),
            "range": pd.cut([5, 50], [0, 9, 100]),
            "mixed": [1, "a"],
        }
    )
    assert const.fit(data, "size", "accuracy").table["constant"].item() == "small"
    table = const.best_by(data, "sparse", "mse", by=["range", "month"])
    assert table.select("range", "month", "best").rows() == [
        ("(0, 9]", datetime(2020, 1, 1), 0),
        ("(9, 100]", datetime(2020, 2, 1), 3),
    ]
    with pytest.raises(ValueError, match=r"'mixed' must hold .* got int, str"):
        const.fit(data, "sparse", "mse", by="mixed")


def every_way(test, train, loss, **options):
    """The report with `train` as rows, as a Baseline, and as the past of one block of time."""
    test, options = test.with_columns(t=1), {"prior": 0} | options
    base = const.fit(train, "y", loss, by=options.get("by"), prior=0)
    for how in ({"train": train}, {"train": base}, {"train": train, "folds": const.forward("t")}):
        yield const.report(test, "y", loss, **options, **how)


def test_targets_in_other_time_units_are_not_rounded():
    train = pl.DataFrame({"y": [0]}).cast(pl.Duration("ms"))
    test = pl.DataFrame({"y": [1900], "p": [700]}).cast(pl.Duration("us"))
    for table in every_way(test, train, "mae", pred="p"):
        assert table["skill"].item() == pytest.approx(7 / 19)


def test_a_time_that_the_unit_of_train_cannot_hold_is_scored():
    train = pl.DataFrame({"y": [datetime(2020, 1, 1)]}).cast(pl.Datetime("ns"))
    test = pl.DataFrame({"y": [datetime(9999, 1, 1)], "p": [datetime(2020, 1, 1)]})
    for table in every_way(test, train, "mae", pred="p"):
        assert table["skill"].item() == pytest.approx(0, abs=1e-12)


def test_the_declared_order_of_train_settles_a_tie():
    train = pl.DataFrame({"y": pl.Series(["z", "a"], dtype=pl.Enum(["z", "a"]))})
    for table in every_way(pl.DataFrame({"y": ["z", "new"]}), train, "zero_one"):
        assert table["score"].item() == 0.5


@pytest.mark.parametrize(("fitted", "given"), [(None, np.nan), (np.nan, None)])
def test_nan_and_null_are_one_missing_key_unless_train_has_both(fitted, given):
    train = pl.DataFrame({"k": [1.0, 1, fitted, fitted], "y": [1, 3, 10, 30]})
    test = pl.DataFrame({"k": [1.0, given], "y": [2, 20]})
    assert const.fit(train, "y", "mse", by="k", prior=0).predict(test).to_list() == [2, 20]
    assert [table["score"].item() for table in every_way(test, train, "mse", by="k")] == [0] * 3


@pytest.mark.parametrize("fitted", [pl.Float16, pl.Float32, pl.Float64])
@pytest.mark.parametrize("given", [pl.Float16, pl.Float32, pl.Float64])
def test_floats_match_at_the_narrower_width(fitted, given):
    data = pl.DataFrame({"k": [0.1, 0.5], "y": [0, 10]})
    base = const.fit(data.cast({"k": fitted}), "y", "mse", by="k", prior=0)
    assert base.predict(data.cast({"k": given})).to_list() == [0, 10]
