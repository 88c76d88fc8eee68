"""const_predict against Baseline.predict."""

from datetime import date

import duckdb
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import polars_const as const

TRAIN = pl.DataFrame(
    {
        "shop": ["a", "a", "a", "b", "b", None, "c"],
        "till": [1, 2, None, 1, 1, 1, 1],
        "day": [date(2024, 1, 1 + i % 2) for i in range(7)],
        "y": [1.0, 4, 9, 16, 25, 36, None],
        "o": [0.0] * 7,
    }
)
# Seen and unseen groups, null keys, a group with no target, and other types than train's.
NEW = pl.DataFrame(
    {
        "till": pl.Series([1, 3, None, None, 1, 2, 1, 1, 1], dtype=pl.Int8),
        "day": [date(2024, 1, 1 + i % 3) for i in range(9)],
        "shop": pl.Series([*"aaab", None, None, *"cza"], dtype=pl.Categorical),
    }
)


@pytest.fixture
def serve(macros, tmp_path):
    def serve(base, keys, data=NEW):
        path = tmp_path / "day=1" / "base.parquet"
        path.parent.mkdir(exist_ok=True)
        base.write_parquet(path) if isinstance(base, pl.DataFrame) else base.save(path)
        macros.register("unserved", data.to_arrow())
        return macros.sql(f"FROM const_predict('unserved', '{path}', {keys})").pl()

    return serve


@pytest.mark.parametrize("by", [[], ["shop"], ["shop", "till"], ["till", "day", "shop"]])
def test_the_constants_are_pythons(serve, by):
    base = const.fit(TRAIN, "y", "mae", by=by, prior=1)
    expected = NEW.with_columns(base.predict(NEW), pl.col("shop").cast(pl.String))
    assert_frame_equal(serve(base, by), expected, check_row_order=False, check_dtypes=False)
    assert serve(base, by, NEW.clear()).columns == expected.columns


@pytest.mark.parametrize(
    ("options", "keys", "message"),
    [
        ({"by": ["shop", "till"]}, ["till", "shop"], r"has the keys \[shop, till\]"),
        ({"by": ["shop", "till"]}, ["shop"], "has the keys"),
        ({"by": "shop"}, "NULL", "has the keys"),
        ({"by": "shop"}, "upper(shop)", "has the keys"),
        ({"by": "shop"}, ["day"], '"day"'),
        ({"by": const.bins("till", 2)}, ["till"], "has binned keys"),
        ({"by": const.crossed("shop", "till"), "prior": 1}, ["shop", "till"], "is of format 2"),
        ({"offset": "o"}, [], "fitted with an offset"),
        ({"loss": "accuracy"}, [], "holds labels"),
    ],
)
def test_another_baseline_is_refused(serve, options, keys, message):
    with pytest.raises(duckdb.Error, match=message):
        serve(const.fit(TRAIN, "y", **{"loss": "mae", "prior": 0} | options), keys)


def test_what_would_be_a_guess_is_refused(serve):
    base = const.fit(TRAIN, "y", "mae", by="till", prior=0)
    for arguments, message in [
        ((TRAIN, "till"), "is not one saved baseline"),
        ((const.fit(TRAIN.clear(), "y", "mae"), []), "fitted on no rows"),
        ((base, "till", NEW.cast({"till": pl.String})), "cannot match"),
        ((base, "till", NEW.with_columns(constant=1)), "its own column constant"),
    ]:
        with pytest.raises(duckdb.Error, match=message):
            serve(*arguments)
