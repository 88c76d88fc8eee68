"""const_median and const_quantile with a weight and OVER, against the reference on each window."""

import math
from datetime import datetime

import duckdb
import numpy as np
import polars as pl
import pytest
from engine_support import REFERENCE, close

pytestmark = pytest.mark.slow

SIZE = 90
RNG = np.random.default_rng(0)
WEIGHTS = {
    "whole, with ties": RNG.choice([None, 0, 1, 1, 2, 3], SIZE).tolist(),
    "equal fractions": [0.7] * SIZE,
    "far apart": (10.0 ** RNG.integers(-150, 150, SIZE)).tolist(),
}
TARGETS = RNG.choice([None, *range(-4, 9)], SIZE).tolist()


@pytest.fixture(params=["macros", "kernels"])
def con(request):
    return request.getfixturevalue(request.param)


@pytest.mark.parametrize("window", [2, 6, 80])  # the longest is searched, and not just sorted
@pytest.mark.parametrize("weights", WEIGHTS)
def test_each_window_has_the_references_answer(con, weights, window):
    rows = pl.DataFrame({"y": TARGETS, "weight": WEIGHTS[weights]}).with_row_index("place")
    con.register("series", rows.to_arrow())
    answers = con.sql(f"""
        SELECT const_median(y, weight := weight) OVER recent,
          const_quantile(y, 0.25, weight := weight) OVER recent,
          const_quantile(y, [0, 1], weight) OVER recent
        FROM series WINDOW recent AS (ORDER BY place ROWS {window - 1} PRECEDING) ORDER BY place""")
    medians, quartiles, extremes = zip(*answers.fetchall(), strict=True)
    windows = pl.concat(
        rows.head(end + 1).tail(window).drop("place").with_columns(group=end) for end in range(SIZE)
    )
    assert [*medians] == close(REFERENCE.groups("best", "mae", windows))
    assert [*quartiles] == close(REFERENCE.groups("best", "pinball", windows, q=0.25))
    least, greatest = (REFERENCE.groups("best", "pinball", windows, q=q) for q in (0, 1))
    pairs = zip(least, greatest, strict=True)
    assert [*extremes] == [None if low is None else [low, high] for low, high in pairs]


def test_a_value_that_is_not_finite_spoils_only_its_windows(con):
    query = """SELECT const_median(y, w) OVER (ORDER BY place ROWS 1 PRECEDING)
        FROM (VALUES (0, 1, 1), (1, 'inf'::DOUBLE, 1), (2, 3, 1), (3, 'nan', 0), (4, 5, 1))
        rows(place, y, w) ORDER BY place"""
    assert [best for (best,) in con.sql(query).fetchall()] == close([1, math.nan, math.nan, 3, 5])


def test_times_conditions_and_groups(con):
    query = """SELECT const_median(DATE '2024-01-01' + y::INT, weight := y < 2),
        const_median(y, weight := y), const_median(y, weight := NULL) FROM range(5) r(y)"""
    assert con.sql(query).fetchall() == [(datetime(2024, 1, 1, 12), 3, None)]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("const_median(y, weight := -y)", "mae: weights must be finite and >= 0, got -1"),
        ("const_median(y, weight := 'heavy')", "mae: weights must be numeric"),
        ("const_median(y::TEXT, weight := y)", "mae: y must be numeric"),
        ("const_quantile(y, 1.5, weight := y)", r"pinball: q must be in \[0, 1\], got 1.5"),
    ],
)
def test_bad_input(con, call, message):
    with pytest.raises(duckdb.Error, match=message):
        con.sql(f"SELECT {call} OVER (ORDER BY y) FROM range(5) r(y)").fetchall()
