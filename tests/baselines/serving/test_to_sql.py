"""`Baseline.to_sql` gives what `predict` gives, on a connection with no macros."""

import math
from dataclasses import replace
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path

import duckdb
import jinja2
import numpy as np
import polars as pl
import pytest
from polars.testing import assert_series_equal

import polars_const as const

FIXTURES = Path(__file__).parents[2] / "fixtures"
MOMENTS = pl.Series([datetime(2020, 1, 1, tzinfo=UTC), datetime(2020, 6, 1, tzinfo=UTC)])
NANOSECONDS = pl.Series([1_700_000_000_000_000_000, 1_700_000_000_000_000_001, -1])


@pytest.fixture(scope="module")
def con():
    with duckdb.connect() as connection:
        yield connection.execute("SET TimeZone = 'Asia/Tokyo'")


def served(con, base, rows):
    """The query's result in the order of the rows, after Jinja has had its text."""
    query = base.to_sql("new_rows")
    assert jinja2.Template(query).render() == query
    con.register("new_rows", rows.with_row_index("row number").to_arrow())
    result = con.sql(query).order('"row number"')
    table = result.to_arrow_table()
    assert table.column_names[-2:] == ["constant", "fallback"]
    assert table.num_columns == 1 + rows.width + 2
    ours = con.from_arrow(table.select(["constant", "fallback"]))
    if ours.types[0].id == "interval":  # Polars cannot import one
        ours = ours.select("epoch_us(constant) AS constant, fallback")
        return ours.pl().cast({"constant": pl.Duration("us")})
    return ours.pl()


def assert_equals_predict(con, base, rows):
    got = served(con, base, rows)
    want = base.predict(rows, details=True)
    assert got["fallback"].to_list() == want["fallback"].to_list()
    if want["constant"].dtype == pl.Float64:
        assert_series_equal(got["constant"], want["constant"], rel_tol=1e-15, abs_tol=0)
    else:
        assert got["constant"].to_list() == want["constant"].to_list()
    return want


def drawn(seed, groups):
    rng = np.random.default_rng(seed)
    rows = 200
    a = rng.integers(groups, size=rows)
    frame = pl.DataFrame(
        {
            "a": a,
            "b": rng.choice(["x", "y", "it's", "z"][: groups - 1], rows),
            "x": rng.normal(size=rows),
            "o": rng.normal(0, 0.3, rows),
            "y": (rng.uniform(0.1, 1, rows) + a % 2) / 2.1,
            "label": rng.choice(["no", "yes", "{{ maybe }}"], rows),
        }
    )
    return frame.with_columns(
        pl.col("a").replace(1, None),
        x=pl.when(pl.col("x") > -1.5).then("x"),
        at=(pl.col("y") * 1e12 + 1.7e15).cast(pl.Int64).cast(pl.Datetime("us")),
    )


TRAIN = drawn(0, groups=4)
NEW = drawn(1, groups=5)
BY = {
    "global": None,
    "nested": ["a", "b"],
    "binned": ["b", const.bins("x", 4)],
    "crossed": const.crossed("a", "b", const.bins("x", [0, 0.5])),
    "tariff": const.crossed("a", "b", interactions=False),
}


@pytest.mark.parametrize("by", BY)
@pytest.mark.parametrize("offset", [None, "o"])
@pytest.mark.parametrize("name", ["mae", "poisson", "log_loss", "exponential"])
def test_numbers_under_every_link(con, name, offset, by):
    base = const.fit(TRAIN, "y", name, by=BY[by], offset=offset, prior=2)
    details = assert_equals_predict(con, base, NEW)
    assert details["fallback"].any() == (by != "global")


@pytest.mark.parametrize("by", ["global", "binned"])
@pytest.mark.parametrize("name", ["accuracy", "cross_entropy"])
@pytest.mark.parametrize(
    "label",
    [
        pl.col("label"),
        pl.col("label").cast(pl.Enum(["yes", "no", "{{ maybe }}"])),
        pl.col("y") > 0.5,
        (pl.col("y") * 3).cast(pl.UInt8),
        (pl.col("y") * 3).cast(pl.Int32).cast(pl.Date),
    ],
    ids=["text", "enum", "boolean", "integer", "date"],
)
def test_labels_and_class_shares(con, label, name, by):
    base = const.fit(TRAIN.with_columns(y=label), "y", name, by=BY[by], prior=2)
    assert_equals_predict(con, base, NEW)


@pytest.mark.parametrize("by", ["nested", "crossed"])
@pytest.mark.parametrize(
    "dtype",
    [
        pl.Date,
        pl.Datetime("ms"),
        pl.Datetime("ns"),
        pl.Datetime("us", "Europe/Paris"),
        pl.Datetime("ns", "UTC"),
        pl.Duration("ms"),
        pl.Duration("us"),
        pl.Duration("ns"),
    ],
    ids=str,
)
def test_times(con, dtype, by):
    target = pl.col("at") - datetime(2023, 11, 20) if dtype == pl.Duration else pl.col("at")
    base = const.fit(TRAIN.with_columns(y=target.cast(dtype)), "y", "mse", by=BY[by], prior=2)
    got = served(con, base, NEW)["constant"]
    want = base.predict(NEW)
    errors = (got.cast(want.dtype).to_physical() - want.to_physical()).abs()
    assert errors.max() <= (500 if dtype == pl.Duration("ns") else 0)  # an INTERVAL has no ns


def test_crossed_constants_stay_within_their_bounds(con):
    base = const.fit(TRAIN, "y", "poisson", by=BY["crossed"], prior=2)
    details = assert_equals_predict(con, replace(base, bounds=(0.3, 0.6)), NEW)
    assert (details["constant"].min(), details["constant"].max()) == (0.3, 0.6)


def test_constants_that_are_not_finite(con):
    train = pl.DataFrame({"k": [1, 2, 3], "y": [0.0, math.nan, 1], "o": 0.0})
    assert_equals_predict(con, const.fit(train, "y", "mse", by="k", prior=0), train)
    edges = const.fit(train.drop_nans(), "y", "log_loss", by="k", offset="o", prior=0)
    assert assert_equals_predict(con, edges, train)["constant"].to_list() == [0, 0.5, 1]


@pytest.mark.parametrize("version", [1, 2])
def test_the_files_of_earlier_releases(con, version):
    base = const.load(FIXTURES / f"baseline_format_{version}.parquet")
    rows = base.table.select(key for key in base.by if isinstance(key, str))
    rows = rows.with_columns(age=31, day=date(2020, 1, 5), **{base.offset or "o": 0.5})
    assert_equals_predict(con, base, rows)


@pytest.mark.parametrize(
    "values",
    [
        pl.Series(["b", "a", None], dtype=pl.Enum(["b", "a"])),
        pl.Series(["b", "a", None], dtype=pl.Categorical),
        pl.Series(["", "'); DROP TABLE t; --", "{% raw %}{#", "a\r\n\0\x1b", "é", "\\", "É"]),
        pl.Series([True, False, None]),
        pl.Series([0.1, math.nan, None, math.inf], dtype=pl.Float32),
        pl.Series([0.1, math.nan, 0.1 + 1e-12, -1e300, 0.0]),
        pl.Series([Decimal("1.5"), Decimal("-2.25"), None]),
        pl.Series([2**64 - 1, 2**64 - 2, 0, None], dtype=pl.UInt64),
        pl.Series([-(2**63), 2**63 - 1, None]),
        pl.Series([-128, 127, None], dtype=pl.Int8),
        pl.Series([date(2020, 1, 1), date(1, 1, 1), None]),
        MOMENTS,
        NANOSECONDS.cast(pl.Datetime("ns")),
        NANOSECONDS.cast(pl.Datetime("ns", "America/Lima")),
        pl.Series([timedelta(1), timedelta(-1, 0, 1), None]),
        pl.Series([0, 1, 10**9, None]).cast(pl.Time),
        pl.Series([b"x", b"", b"\0'", None]),
        pl.Series([[1, 2], [], [None], None]),
        pl.Series([{"a": 1, "b": "x"}, {"a": 2, "b": None}]),
    ],
    ids=lambda values: str(values.dtype)[:20],
)
@pytest.mark.parametrize("unseen", [0, 1])
def test_keys_of_every_type(con, values, unseen):
    rows = pl.DataFrame({"k": values, "y": range(len(values))})
    base = const.fit(rows[unseen:], "y", "mse", by="k", prior=0)
    details = assert_equals_predict(con, base, rows)
    assert details["fallback"].sum() == unseen


@pytest.mark.parametrize(
    ("fitted", "given"),
    [
        (pl.Series([0.1, 0.2], dtype=pl.Float32), [0.1, 0.2]),
        (pl.Series([0.1, 1e-6], dtype=pl.Float16), [0.1, 1e-6]),
        ([0.1, 1 / 3], pl.Series([0.1, 1 / 3], dtype=pl.Float32)),
        (pl.Series([1e12, 1 / 3], dtype=pl.Float32), [1e12, 1 / 3]),
        ([Decimal("0.10"), Decimal("0.70")], [0.1, 0.7]),
        ([0.1, 0.7], [Decimal("0.10"), Decimal("0.70")]),
        ([Decimal("1.0"), Decimal("2.0")], [1, 2]),
        ([10**18 + 1, 10**18 + 2], pl.Series([10**18 + 1, 10**18 + 2], dtype=pl.UInt64)),
        (pl.Series([2**100, 5], dtype=pl.Int128), [Decimal(2**100), Decimal(5)]),
        ([-0.0, 1.0], [0, 1]),
        ([1, None], [1.0, math.nan]),
        ([1.0, math.nan], [1, None]),
        (MOMENTS, MOMENTS.dt.convert_time_zone("Asia/Tokyo").dt.cast_time_unit("ns")),
        (MOMENTS.dt.date(), MOMENTS.dt.replace_time_zone(None)),
        (pl.Series([1, 2], dtype=pl.Duration("ms")), pl.Series([1000, 2000]).cast(pl.Duration)),
    ],
)
def test_keys_match_by_what_they_mean(con, fitted, given):
    base = const.fit(pl.DataFrame({"k": fitted, "y": [2, 15]}), "y", "mse", by="k", prior=0)
    details = assert_equals_predict(con, base, pl.DataFrame({"k": given}))
    assert details.rows() == [(2, False), (15, False)]


@pytest.mark.parametrize(
    ("fitted", "given"),
    [(["a", None], [math.nan]), ([1, None], [None]), ([None, None], ["a", None])],
)
def test_a_column_that_is_all_missing_has_any_type(con, fitted, given):
    base = const.fit(pl.DataFrame({"k": fitted, "y": [2, 15]}), "y", "mse", by="k", prior=0)
    assert_equals_predict(con, base, pl.DataFrame({"k": given}))


@pytest.mark.parametrize(
    ("fitted", "given", "message"),
    [
        ([10**18 + 1, 10**18 + 2], [1e18], "cannot tell"),
        ([1e18, 0.0], [10**18 + 1], "cannot tell"),
        ([0.1, 0.1 + 1e-12], pl.Series([0.1], dtype=pl.Float32), "cannot tell"),
        (pl.Series([0, 2**24], dtype=pl.Float32), [2.0**24 + 1], "cannot tell"),
        (MOMENTS, MOMENTS.dt.replace_time_zone(None), "needs a TIMESTAMPTZ in 'k', got TIMESTAMP"),
        (["01", "02"], [1], "needs text in 'k', got BIGINT"),
        ([1, 2], ["1"], "needs a number in 'k', got VARCHAR"),
    ],
)
def test_a_match_that_would_be_a_guess_fails(con, fitted, given, message):
    base = const.fit(pl.DataFrame({"k": fitted, "y": [2, 15]}), "y", "mse", by="k", prior=0)
    with pytest.raises(duckdb.Error, match=message):
        served(con, base, pl.DataFrame({"k": given}))


def test_types_that_only_duckdb_has(con):
    train = pl.DataFrame({"t": ["a", "A"], "e": ["p", "q"], "y": [2, 15]})
    base = const.fit(train, "y", "mse", by=["t", "e"], prior=0)
    con.execute("CREATE TEMP TABLE own (t VARCHAR COLLATE NOCASE, e ENUM('q', 'r'))")
    con.execute("INSERT INTO own VALUES ('A', 'q'), ('a', 'q')")
    result = con.sql(base.to_sql("own")).order("constant").fetchall()
    assert result == [("a", "q", 2, True), ("A", "q", 15, False)]


@pytest.mark.parametrize(
    ("values", "edges"),
    [
        (pl.Series([0.1, 0.7, math.nan, None, math.inf, -math.inf]), [0.1, 0.5]),
        (pl.Series([0.1, 1 / 3, 0.7], dtype=pl.Float32), [0.1, 1 / 3]),
        (pl.Series([Decimal("0.10"), Decimal("0.11")]), [0.1]),
        (pl.Series([0, 1, 2]), [0.5, 1]),
        (pl.Series([7, 7]), 3),
        (MOMENTS, 2),
        (MOMENTS.dt.date(), 2),
        (pl.Series([999, 1000, -1]).cast(pl.Datetime("ns")), 3),
        (pl.Series([999, 1000, -1]).cast(pl.Datetime("ns", "UTC")), 3),
        (pl.Series([time(1), time(2), None]), [time(1)]),
        (pl.Series([timedelta(1), timedelta(40)]), 2),
    ],
)
def test_bins_of_every_kind(con, values, edges):
    rows = pl.DataFrame({"x": values, "y": range(len(values))})
    base = const.fit(rows, "y", "mse", by=const.bins("x", edges), prior=0)
    assert not assert_equals_predict(con, base, rows)["fallback"].any()


@pytest.mark.parametrize(
    "name",
    ['a "b" c', "it's", "{{ 1 + 1 }}", "a\r\nb", "*", "^k$", "key0", "checked", "Constant", "rows"],
)
def test_any_name_stays_a_name(con, name):
    rows = pl.DataFrame({name: [1, 2], "level_1": [{"constant": 0}] * 2, "y": [2, 15]})
    for key in (name, const.bins(name, [1])):
        base = const.fit(rows, "y", "mse", by=key, prior=0)
        assert assert_equals_predict(con, base, rows)["constant"].to_list() == [2, 15]


BASE = const.fit(pl.DataFrame({"k": [1, 2], "y": [2, 15]}), "y", "mse", by="k", prior=0)


@pytest.mark.parametrize("table", ["checked", "joined", "my orders", "a'; DROP TABLE b; --"])
def test_the_source_is_any_table_and_the_query_can_be_a_view(table):
    con = duckdb.connect().execute(f'CREATE TABLE "{table}" AS SELECT 2 AS k')
    for source in (table, f"memory.main.{table}"):
        con.execute(f"CREATE OR REPLACE VIEW served AS ({BASE.to_sql(source)})")
        assert con.sql("FROM served").fetchall() == [(2, 15, False)]


def test_a_view_of_the_query_survives_a_backup(tmp_path):
    rows = NEW.rename({"b": "{{ b }}"})
    by = ["{{ b }}", "o", const.bins("x", 3)]
    base = const.fit(rows, "y", "poisson", by=by, offset="o", prior=2)
    with duckdb.connect(tmp_path / "shop.db") as con:
        con.from_arrow(rows.to_arrow()).create("orders")
        con.execute(f"CREATE VIEW served AS {base.to_sql('orders')}")
    with duckdb.connect(tmp_path / "shop.db") as con:
        con.execute(f"EXPORT DATABASE '{tmp_path / 'backup'}' (FORMAT parquet)")
    with duckdb.connect() as con:
        con.execute(f"IMPORT DATABASE '{tmp_path / 'backup'}'")
        [(total,)] = con.sql("SELECT sum(constant) FROM served").fetchall()
    assert total == pytest.approx(base.predict(rows).sum(), rel=1e-12)


def test_the_most_keys_and_the_most_bins(con):
    rng = np.random.default_rng(0)
    rows = pl.DataFrame({f"k{place}": rng.integers(2, size=20) for place in range(32)})
    base = const.fit(rows.with_row_index("y"), "y", "mse", by=rows.columns, prior=1)
    assert_equals_predict(con, base, rows.with_columns(pl.col("k30").reverse()))
    base = const.fit(TRAIN, "y", "mse", by=const.bins("x", np.linspace(-3, 3, 999)), prior=1)
    assert_equals_predict(con, base, NEW)


@pytest.mark.parametrize("source", ["{{ ref('orders') }}", '{{source("shop", "orders")}}'])
def test_dbt_fills_in_the_source(source):
    con = duckdb.connect().execute("CREATE TABLE orders AS SELECT 2 AS k")

    def relation(*names):
        return f'"memory"."main"."{names[-1]}"'

    query = jinja2.Template(BASE.to_sql(source)).render(ref=relation, source=relation)
    assert con.sql(query).fetchall() == [(2, 15, False)]
    other = BASE.to_sql("{{ run_query('DROP TABLE orders') }}")
    assert jinja2.Template(other).render() == other


def test_rows_that_cannot_be_served_fail_the_query(con):
    for name in ("constant", "Fallback", "polars_const key0"):
        with pytest.raises(duckdb.Error, match=f"has a column {name} already"):
            served(con, BASE, pl.DataFrame({"k": [1], name: 0}))
    base = const.fit(TRAIN, "y", "poisson", offset="o")
    for offset in (None, math.nan, -math.inf):
        with pytest.raises(duckdb.Error, match="needs a finite offset, 'o'"):
            served(con, base, pl.DataFrame({"o": [0.0, offset]}))


def test_baselines_that_cannot_be_written_are_refused():
    large = pl.select(k=pl.int_range(250_000), y=0.0)
    with pytest.raises(ValueError, match=r"up to 500,000 keys and constants, .* has 500,001"):
        const.fit(large, "y", "mse", by="k", prior=0).to_sql("t")
    with pytest.raises(ValueError, match="no rows to fit a constant on"):
        const.fit(large.clear(), "y", "mse").to_sql("t")
    alike = pl.DataFrame({"k": [1], "K": 1, "y": 1})
    with pytest.raises(ValueError, match="ignores letter case"):
        const.fit(alike, "y", "mse", by=["k", "K"], prior=0).to_sql("t")
