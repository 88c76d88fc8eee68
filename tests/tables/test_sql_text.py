"""A literal equals its value, and no other, in DuckDB and through `pl.sql_expr`."""

from datetime import date, datetime, time, timedelta
from decimal import Decimal

import duckdb
import polars as pl
import pytest

from polars_const.tables import sql_text

NAME = 'a "b"; --'
MOMENTS = pl.Series([datetime(2024, 3, 31, 1), datetime(1969, 1, 1, 0, 0, 0, 5), None])
NANOSECONDS = pl.Series([1, 2, 1000, None])
TEXTS = ["", "it's", "a\\'; --", "a\0b\n", "\x1b[2J", "{{ x }} {% y %} {# z", "é\u2028", None]

IN_BOTH = {
    "text": pl.Series(TEXTS),
    "enum": pl.Series(["b", "a'", None], dtype=pl.Enum(["b", "a'"])),
    "boolean": pl.Series([True, False, None]),
    "integer": pl.Series([-(2**63), 2**53, 2**53 + 1]),
    "unsigned": pl.Series([2**64 - 1, 2**64 - 2], dtype=pl.UInt64),
    "double": pl.Series([0.3, 0.1 + 0.2, -5e-324, 1e300, float("nan"), float("-inf"), None]),
    "single": pl.Series([0.1, 1e-7, float("nan"), float("inf")], dtype=pl.Float32),
    "decimal": pl.Series([Decimal("12345678901234567890.01"), Decimal("12345678901234567890.02")]),
    "binary": pl.Series([b"", b"'\xff"]),
    "date": pl.Series([date(1, 1, 1), date(2024, 2, 29)]),
    "datetime": MOMENTS,
    "utc": MOMENTS.dt.replace_time_zone("UTC"),
    "time": pl.Series([time(0), time(23, 59, 59, 5)]),
    "duration": pl.Series([timedelta(0), timedelta(400), timedelta(microseconds=-5)]),
}
IN_DUCKDB = {
    "zoned": MOMENTS.dt.replace_time_zone("Europe/Berlin"),
    "nanoseconds": NANOSECONDS.cast(pl.Datetime("ns")),
    "zoned nanoseconds": NANOSECONDS.cast(pl.Datetime("ns", "Asia/Tokyo")),
    "time nanoseconds": NANOSECONDS.cast(pl.Time),
    "far dates": pl.Series([-800_000, 3_000_000]).cast(pl.Date),
    "list": pl.Series([["a'"], [], ["a'", None]]),
    "struct": pl.Series([{'a"': 1, "b": "x"}, {'a"': 1, "b": "y"}]),
}


def conditions(values):
    column = sql_text.identifier(NAME)
    return [f"{column} IS NOT DISTINCT FROM {literal}" for literal in sql_text.literals(values)]


@pytest.mark.parametrize("kind", IN_BOTH | IN_DUCKDB)
def test_a_literal_selects_its_own_row_in_duckdb(kind):
    values = (IN_BOTH | IN_DUCKDB)[kind]
    with duckdb.connect() as connection:
        connection.register("source", values.alias(NAME).to_frame().with_row_index().to_arrow())
        for row, condition in enumerate(conditions(values)):
            found = connection.sql(f"SELECT index FROM source WHERE {condition}").fetchall()
            assert found == [(row,)], condition


@pytest.mark.parametrize("kind", IN_BOTH)
def test_a_literal_selects_its_own_row_in_polars(kind):
    frame = IN_BOTH[kind].alias(NAME).to_frame().with_row_index()
    for row, condition in enumerate(conditions(IN_BOTH[kind])):
        assert frame.filter(pl.sql_expr(condition))["index"].to_list() == [row], condition


def test_text_is_safe_to_print_and_to_put_in_a_template():
    written = " ".join(sql_text.literals(pl.Series(TEXTS)))
    assert written.isprintable()
    assert not any(mark in written for mark in ("{{", "{%", "{#"))


def test_a_duration_that_sql_cannot_hold_is_refused():
    with pytest.raises(ValueError, match="whole microseconds"):
        sql_text.literals(NANOSECONDS.cast(pl.Duration("ns")))
