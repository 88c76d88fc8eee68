"""A Baseline is a value: free of its source, saved and loaded."""

import json
import math
import pickle
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from pathlib import Path

import duckdb
import pandas as pd
import polars as pl
import pytest

import polars_const as const

SAVED = Path(__file__).parents[2] / "fixtures" / "baseline_format_1.parquet"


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


def test_a_saved_baseline_predicts_and_reports_the_same(loss, tmp_path, sample, assert_close):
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
    const.fit(data, "y", "mse", by="level", prior=0).save(tmp_path / "base")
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
        (table, {"polars_const": json.dumps(described | {"format": 99})}, "of format 99"),
        (table, {"polars_const": json.dumps(described).replace("[30.0]", '["30; --"]')}, "damaged"),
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


def test_a_file_with_any_bit_flipped_is_refused_or_means_the_same(tmp_path):
    base, path = const.load(SAVED), tmp_path / "base.parquet"
    base.save(path)
    content, refused = path.read_bytes(), 0
    for place in range(0, len(content), 3):
        changed = bytearray(content)
        changed[place] ^= 1 << place % 8
        path.write_bytes(changed)
        try:
            assert const.load(path) == base
        except ValueError:
            refused += 1
    assert refused > 0.99 * len(content) / 3


def test_a_file_that_holds_a_group_twice_is_refused(tmp_path):
    table, metadata = pl.read_parquet(SAVED), pl.read_parquet_metadata(SAVED)["polars_const"]
    pl.concat([table, table[-1]]).write_parquet(tmp_path / "b", metadata={"polars_const": metadata})
    with pytest.raises(ValueError, match="holds a group twice"):
        const.load(tmp_path / "b")


def test_saving_keeps_the_mode_of_a_file(tmp_path):
    (path := tmp_path / "base.parquet").touch(0o600)
    const.load(SAVED).save(path)
    assert path.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    "labels",
    [
        [date(2020, 1, 1), date(2021, 1, 1)],
        [Decimal("1.5"), Decimal("2.5")],
        [datetime(2020, 1, 1, tzinfo=UTC), datetime(2021, 1, 1, tzinfo=UTC)],
        [False, True],
    ],
    ids=str,
)
def test_the_labels_of_a_cost_matrix_keep_their_type(labels, tmp_path):
    costs = {a: {b: float(a != b) for b in labels} for a in labels}
    base = const.fit(pl.DataFrame({"y": labels}), "y", "cost", costs=costs)
    base.save(tmp_path / "base")
    assert const.load(tmp_path / "base") == base


def test_details_mark_the_rows_whose_group_had_no_training_rows():
    train = pl.DataFrame({"a": [*"ppqq"], "b": [*"xyxz"], "y": [1, 3, 8, None]})
    new = pl.DataFrame({"a": [*"pqqpr"], "b": [*"xyzwx"]})
    nested = const.fit(train, "y", "mse", by=["a", "b"], prior=0)
    want = [(1, False), (8, True), (8, True), (2, True), (4, True)]
    assert nested.predict(new, details=True).rows() == want
    schema = {"constant": pl.Float64, "fallback": pl.Boolean}
    assert nested.predict(new.clear(), details=True).schema == schema
    # With crossed keys, a new combination of known values is no fallback.
    crossed = const.fit(train.drop_nulls(), "y", "mse", by=const.crossed("a", "b"), prior=1)
    details = crossed.predict(new.lazy(), details=True)
    assert details["fallback"].to_list() == [False, False, True, True, True]
    assert details["constant"].equals(crossed.predict(new))


def test_bounds_are_saved_and_a_key_may_have_their_name(tmp_path):
    train = pl.DataFrame({"lowest": [*"ppq"], "highest": [*"xyx"], "y": [3, 5, 5]})
    base = const.fit(train, "y", "mse", by=const.crossed("lowest", "highest"), prior=0.01)
    base = replace(base, bounds=(3.5, 4.5))
    base.save(tmp_path / "base")
    assert const.load(tmp_path / "base") == base != replace(base, bounds=None)
    loaded = const.load((tmp_path / "base").read_bytes())
    assert loaded.predict(train).to_list() == [3.5, 4.5, 4.5]
