"""A Baseline is a value: free of its source, saved and loaded, matching keys by meaning."""

import json
import math
import pickle
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pytest
from test_baselines import assert_close, every_loss, sample

import polars_const as const

SAVED = Path(__file__).parents[1] / "fixtures" / "baseline_format_1.parquet"


@pytest.mark.parametrize("name", ["mse", "mae", "zero_one"])
@pytest.mark.parametrize("prior", [0, 2, "auto"])
def test_editing_or_deleting_the_source_changes_nothing(name, prior, tmp_path):
    def frame():
        return pd.DataFrame({"k": [1, 1, 2, 2, 3] * 2, "y": [1.0, 2, 3, 4, 4] * 2})

    def fit(data):
        return const.fit(data, "y", name, by="k", prior=prior)

    source, path = frame(), tmp_path / "rows.parquet"
    source.to_parquet(path)
    arrays = {name: column.to_numpy().copy() for name, column in source.items()}
    fitted = [fit(source), fit(pl.scan_parquet(path)), fit(pl.DataFrame(arrays))]
    source.loc[0, ["k", "y"]] = 7, 1000
    arrays["y"][:], arrays["k"][:] = 1000, 7
    path.unlink()
    new, untouched = pl.DataFrame({"k": [1, 9]}), fit(frame())
    for base in fitted:
        assert base == untouched
        assert base.predict(new).equals(untouched.predict(new))


def test_a_pickle_holds_no_rows():
    row = pl.int_range(200_000)
    base = const.fit(pl.select(g=row % 3, y=row).lazy(), "y", "mae", by="g", prior="auto")
    assert len(stored := pickle.dumps(base)) < 5000
    assert pickle.loads(stored) == base


@every_loss
def test_a_saved_baseline_predicts_and_reports_the_same(loss, tmp_path):
    train, test = sample(loss), sample(loss, rows=300, seed=1)
    options = {"by": ["a", "b"], "weight": "w"}
    base = const.fit(train, "y", loss, prior="auto", **options)
    base.save(tmp_path / "base[1].parquet")
    loaded = const.load(tmp_path / "base[1].parquet")
    assert loaded.loss.name == loss.name
    assert loaded == base or loss.name == "convex"
    assert loaded.predict(test).equals(base.predict(test))
    assert_close(
        const.report(test, "y", loss, train=loaded, weight="w", segments="a"),
        const.report(test, "y", loss, train=train, segments="a", **options),
        rel_tol=1e-6 if loss.name == "convex" else 1e-9,
        abs_tol=1e-14,
    )


@pytest.mark.parametrize(
    "values",
    [
        pl.Series(["b", "a", None], dtype=pl.Enum(["b", "a"])),
        pl.Series(["b", "a", None], dtype=pl.Categorical),
        pl.Series([True, False, None]),
        pl.Series([0.1, math.nan, None], dtype=pl.Float32),
        pl.Series([Decimal("1.5"), Decimal("2.25"), None]),
        pl.Series([2**64 - 1, 0, None], dtype=pl.UInt64),
        pl.Series([-128, 127, None], dtype=pl.Int8),
        pl.Series([2**100, -5, None], dtype=pl.Int128),
        pl.Series([date(2020, 1, 1), date(1, 1, 1), None]),
        pl.Series([datetime(2020, 1, 1, tzinfo=UTC), datetime(2021, 1, 1, tzinfo=UTC), None]),
        pl.Series([timedelta(1), timedelta(-1), None]),
        pl.Series([b"x", b"", None]),
    ],
    ids=lambda values: str(values.dtype),
)
def test_keys_of_every_type_are_grouped_and_saved(values, tmp_path):
    data = pl.DataFrame({"level": values, "y": [1, 2, 6]})
    const.fit(data, "y", "mse", by="level").save(tmp_path / "base")
    base = const.load(tmp_path / "base")
    assert base.table["level"].equals(values.sort(nulls_last=True), check_dtypes=True)
    assert base.predict(data).to_list() == [1, 2, 6]


def test_a_file_of_format_1_still_loads():
    base = const.load(SAVED)
    assert (str(base.loss), base.prior, base.offset) == ("tweedie:power=1", 2, "log_years")
    assert [*map(str, base.by)] == ["area", "age"]
    assert base.table.select("area", "age", "rows").rows() == [
        ("north", "(-inf, 30]", 1),
        ("north", "(30, inf)", 1),
        (None, "(30, inf)", 2),
    ]
    new = pl.DataFrame({"area": ["north", None, "east"], "age": [25, 20, 50], "log_years": 0.0})
    # The rates are 1 overall, 3/2 and 1/2 per area, and 3 for the young in the north.
    assert base.predict(new).to_list() == pytest.approx([(3 + 2 * 1.25) / 3, 0.75, 1])


def test_polars_and_duckdb_can_query_the_file():
    query = 'SELECT area, "rows", round(exp(constant), 9) FROM read_parquet(?) WHERE level = 1'
    assert duckdb.execute(query, [str(SAVED)]).fetchall() == [("north", 2, 1.25), (None, 2, 0.75)]
    assert json.loads(pl.read_parquet_metadata(SAVED)["polars_const"])["format"] == 1


def test_other_files_are_refused(tmp_path):
    path, table = tmp_path / "base.parquet", pl.read_parquet(SAVED)
    described = json.loads(pl.read_parquet_metadata(SAVED)["polars_const"])
    for frame, metadata, message in [
        (table, {}, "is not a saved baseline"),
        (table, {"polars_const": json.dumps(described | {"format": 2})}, "of format 2"),
        (table.drop("score"), {"polars_const": json.dumps(described)}, "damaged"),
    ]:
        frame.write_parquet(path, metadata=metadata)
        with pytest.raises(ValueError, match=message):
            const.load(path)
    path.write_text("a,b\n1,2\n")
    with pytest.raises(ValueError, match="is not a saved baseline"):
        const.load(path)


def test_infinite_settings_are_saved(tmp_path):
    base = const.fit(
        pl.DataFrame({"g": [1, 2], "y": [1, 3]}), "y", "lp", p=math.inf, by="g", prior=math.inf
    )
    base.save(tmp_path / "base")
    assert const.load(tmp_path / "base") == base
    assert [path.name for path in tmp_path.iterdir()] == ["base"]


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
    assert const.fit(train, "y", "mse", by="k").predict(test).to_list() == [2, 15]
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
        const.fit(train, "y", "mse", by="k").predict(test)
    with pytest.raises(ValueError, match=message):
        const.report(test, "y", "mse", by="k", train=train)


def test_a_column_that_is_all_missing_takes_the_null_group():
    base = const.fit(pl.DataFrame({"k": ["a", None], "y": [2, 15]}), "y", "mse", by="k")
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
