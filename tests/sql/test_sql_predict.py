"""const_predict against Baseline.predict."""

import contextlib
import json
import math
from datetime import date, datetime, timedelta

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
    def serve(base, keys, data=NEW, details=False, name="base.parquet"):
        path = tmp_path / "day=1" / name
        path.parent.mkdir(exist_ok=True)
        base.write_parquet(path) if isinstance(base, pl.DataFrame) else base.save(path)
        macros.register("unserved", data.to_arrow())
        query = f"FROM const_predict('unserved', '{path}', {keys}, details := {details})"
        return macros.sql(query).pl()

    return serve


@pytest.mark.parametrize("by", [[], ["shop"], ["shop", "till"], ["till", "day", "shop"]])
def test_the_constants_are_pythons(serve, by):
    base = const.fit(TRAIN, "y", "mae", by=by, prior=1)
    expected = NEW.with_columns(base.predict(NEW), pl.col("shop").cast(pl.String))
    assert_frame_equal(serve(base, by), expected, check_row_order=False, check_dtypes=False)
    assert serve(base, by, NEW.clear()).columns == expected.columns
    expected = expected.with_columns(base.predict(NEW, details=True))
    served = serve(base, by, details=True)
    assert_frame_equal(served, expected, check_row_order=False, check_dtypes=False)


@pytest.mark.parametrize(
    ("options", "keys", "message"),
    [
        ({"by": ["shop", "till"]}, ["till", "shop"], r"has the keys \[shop, till\]"),
        ({"by": ["shop", "till"]}, ["shop"], "has the keys"),
        ({"by": "shop"}, "NULL", "has the keys"),
        ({"by": "shop"}, "upper(shop)", "has the keys"),
        ({"by": "shop"}, ["day"], "has the keys"),
        ({"by": "shop"}, ["shop", "till", "day"], "has the keys"),
        ({"by": const.bins("till", 2)}, ["till"], "has binned keys.*to_sql"),
        (
            {"by": const.crossed("shop", "till"), "prior": 1},
            ["shop", "till"],
            "crossed keys.*to_sql",
        ),
        ({"offset": "o"}, [], "fitted with an offset.*to_sql"),
        ({"loss": "accuracy"}, [], "holds labels.*to_sql"),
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
        ((base, "till", NEW.with_columns(fallback=1), True), "its own column fallback"),
    ]:
        with pytest.raises(duckdb.Error, match=message):
            serve(*arguments)


def test_times_are_served_and_durations_are_refused(serve):
    times = pl.DataFrame({"y": [datetime(2024, 1, 1), datetime(2024, 1, 3)]})
    assert serve(const.fit(times, "y", "mse"), [])["constant"][0] == datetime(2024, 1, 2)
    durations = pl.DataFrame({"y": [timedelta(minutes=1), timedelta(minutes=3)]})
    with pytest.raises(duckdb.Error, match=r"holds durations.*to_sql"):
        serve(const.fit(durations, "y", "mse"), [])


def test_a_changed_file_never_gives_other_constants(macros, tmp_path):
    path = tmp_path / "base.parquet"
    const.fit(TRAIN, "y", "mae", by="shop", prior=0).save(path)
    macros.register("unserved", NEW.to_arrow())
    query = f"FROM const_predict('unserved', '{path}', shop) ORDER BY ALL"
    saved, expected = path.read_bytes(), macros.sql(query).fetchall()
    metadata = {"polars_const": pl.read_parquet_metadata(saved)["polars_const"]}
    pl.read_parquet(saved).with_columns(constant=1.0).write_parquet(path, metadata=metadata)
    with pytest.raises(duckdb.Error, match="has changed since it was saved"):
        macros.sql(query).fetchall()
    for place in range(4, len(saved), len(saved) // 25):
        path.write_bytes(saved[:place] + bytes([saved[place] ^ 1]) + saved[place + 1 :])
        with contextlib.suppress(duckdb.Error):
            assert macros.sql(query).fetchall() == expected


def test_a_file_with_no_checksum_is_served(macros, tmp_path):
    """Release 0.2.0 wrote none."""
    path = tmp_path / "base.parquet"
    const.fit(TRAIN, "y", "mae").save(path)
    described = json.loads(pl.read_parquet_metadata(path)["polars_const"])
    del described["sha256"]
    metadata = {"polars_const": json.dumps(described)}
    pl.read_parquet(path.read_bytes()).write_parquet(path, metadata=metadata)
    query = "WITH t AS (SELECT 1) SELECT constant FROM const_predict('t', ?)"
    assert macros.sql(query, params=[str(path)]).fetchall() == [(12.5,)]


@pytest.mark.parametrize("name", ["b[1].parquet", "b?.parquet", "b*.parquet"])
def test_a_path_is_no_pattern(serve, name):
    serve(const.fit(TRAIN, "y", "mae"), [], name="b1.parquet")
    assert serve(const.fit(TRAIN, "o", "mae"), [], name=name)["constant"][0] == 0


@pytest.mark.parametrize("by", [["Level", "Score"], ["Weight", "Rows"], ["level_key", "level"]])
def test_keys_may_be_named_like_the_files_columns(serve, by):
    names = dict(zip(["shop", "till"], by, strict=True))
    base = const.fit(TRAIN.rename(names), "y", "mae", by=by, prior=1)
    new = NEW.rename(names).cast({by[0]: pl.String})
    expected = new.with_columns(base.predict(new))
    assert_frame_equal(serve(base, by, new), expected, check_row_order=False)


@pytest.mark.parametrize("missing", [[None], [math.nan], [None, math.nan]], ids=str)
def test_nan_matches_null_unless_the_baseline_holds_both(serve, missing):
    keys = [1.0, *missing]
    train = pl.DataFrame({"k": keys, "j": 0, "y": [1.0, 9, 20][: len(keys)]})
    base = const.fit(train, "y", "mae", by=["j", "k"], prior=0)
    new = pl.DataFrame({"k": [1.0, None, math.nan], "j": 0})
    served = serve(base, ["j", "k"], new).sort("k", nulls_last=True)
    assert served["constant"].to_list() == base.predict(served).to_list()
    assert served["constant"][2] == 9
