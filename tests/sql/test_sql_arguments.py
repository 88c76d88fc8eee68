"""Arguments that only SQL can get wrong: volatile, collated, quoted, or a grouping column."""

import re

import duckdb
import numpy as np
import polars as pl
import pytest
from engine_support import close
from polars.testing import assert_frame_equal

import polars_const as const
from polars_const.macros.install import script

ROWS = """CREATE OR REPLACE TEMP VIEW s AS FROM (VALUES
    (0.25, 1, 1), (0.25, 2, 1), (0.25, 9, 3), (1, 4, 1), (1, 6, 1), (0.5, 3, 2), (0.5, 7, 2)
) v(level, y, w)"""


@pytest.fixture(params=["macros", "kernels"])
def con(request):
    con = request.getfixturevalue(request.param)
    con.execute(ROWS).fetchall()
    return con


def rows(con, query):
    return con.execute(query).fetchall()


@pytest.mark.parametrize("weight", ["true", "w"])
@pytest.mark.parametrize(
    "call",
    [
        "const_best(y, 'pinball', q := {x}, weight := {w})",
        "const_score(y, 'pinball', 4, q := {x}, weight := {w})",
        "const_skill(y, 'expectile', 4, q := {x}, weight := {w})",
        "const_intercept(y, 'huber', w, delta := {x}, weight := {w})",
        "const_score(y, 'trimmed', trim := {x} / 3, weight := {w})",
        "const_best(y, 'lp', p := 4 * {x}, weight := {w})",
    ],
)
def test_a_parameter_may_be_a_grouping_column(con, call, weight):
    query = f"SELECT level, {call.format(x='level', w=weight)} FROM s GROUP BY level"
    for level, value in rows(con, query):
        alone = f"SELECT {call.format(x=level, w=weight)} FROM s WHERE level = {level}"
        assert value == close(rows(con, alone)[0][0], rel=1e-10)


def test_lists_of_levels(con):
    query = """SELECT const_quantile(y, [1, 0.5, 0]), const_best(y, 'pinball', q := [1, 0.5, 0]),
        const_best(y, 'pinball', q := [1, 0.5, 0], weight := w) FROM s WHERE level = 0.25"""
    assert rows(con, query) == [([9, 2, 1], [9, 2, 1], [9, 9, 1])]
    windowed = "SELECT const_quantile(y, [0, 1]) OVER (ORDER BY y ROWS 1 PRECEDING) FROM s LIMIT 2"
    assert rows(con, windowed) == [([1, 1],), ([1, 2],)]
    table = "FROM const_best_by('s', y, 'pinball', NULL, q := [0, 1])"
    assert rows(con, table) == [(None, [1, 9])]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("const_best(y, 'mse', weight := -ln(random()))", "mse: .*compute it in a subquery"),
        ("const_score(random(), 'mse', 0.5)", "compute it in a subquery"),
        ("const_skill(y, 'mae', 1, random())", "compute it in a subquery"),
        ("const_intercept(y, 'mae', random())", "compute it in a subquery"),
        ("const_minimize(random(), lambda y, c: abs(y - c))", "compute it in a subquery"),
        ('const_best(y, "mae")', 'column "mae" not found'),
        ("const_best(y, level::TEXT)", "the loss must be a constant"),
        ("const_best(y, ['mae', 'mse'])", "a call takes one loss"),
        ("const_best(y, NULL)", "unknown loss"),
        ("const_best(sum(y), 'mae')", "cannot be nested"),
        ("const_best(y, 'huber', delta := INTERVAL 1 HOUR)", "huber: delta must be a number"),
        ("const_best(y, 'mae', q := [0.5])", "mae: has no parameter q"),
        ("const_best(y, 'pinball', q := [0.5, 2])", r"q must be in \[0, 1\], got 2"),
        ("const_best(y, 'pinball', q := [0.5, NULL])", "q must be a list of numbers"),
        ("const_score(y, 'pinball', q := [0.5])", "q may be a list only for the best"),
        ("const_best('infinity'::DATE + y, 'mae')", "mae: a time must be finite"),
        ("const_score(now(), 'mae', now()::TIMESTAMP)", "must both have a time zone"),
    ],
)
def test_a_mistake_gets_a_short_message(con, call, message):
    with pytest.raises(duckdb.Error, match=message) as caught:
        rows(con, f"SELECT {call} FROM s")
    assert not re.search(r"const_\d", str(caught.value))
    assert "convert" not in str(caught.value)


def test_a_grouping_column_out_of_range_is_refused(con):
    with pytest.raises(duckdb.Error, match=r"q must be in \[0, 1\], got 2"):
        rows(
            con,
            "SELECT const_best(y, 'pinball', q := level * 2, weight := w) FROM s GROUP BY level",
        )


def test_random_arguments_are_read_once_where_they_are_accepted(macros):
    source = "WITH s AS (SELECT 10 + 10 * (i % 2) AS y FROM range(1000) r(i))"
    for loss in ("mse", "mae"):
        table = f"FROM const_best_by('s', y, '{loss}', NULL, weight := -ln(random()))"
        assert 10 <= rows(macros, f"{source} {table}")[0][1] <= 20
    coin = "SELECT const_median(CASE WHEN random() < 0.5 THEN 7 END) FROM range(1000)"
    assert rows(macros, coin) == [(7,)]


@pytest.mark.parametrize("weight", ["true", "1"])
def test_labels_follow_their_collation(macros, weight):
    source = (
        "WITH s AS (SELECT l COLLATE nocase AS y FROM unnest(string_split('aaAAbbb', '')) v(l))"
    )
    costs = "MAP {'a': MAP {'a': 0, 'b': 1}, 'b': MAP {'a': 1, 'b': 0}}"
    calls = {
        "const_best(y, 'accuracy'": "A",
        "const_score(y, 'accuracy'": 4 / 7,
        "const_score(y, 'accuracy', 'A'": 4 / 7,
        "const_score(y, 'gini'": 24 / 49,
        "const_score(y, 'cross_entropy', MAP {'a': 0.5, 'B': 0.5}": np.log(2),
        f"const_score(y, 'cost', 'A', costs := {costs}": 3 / 7,
        f"const_score(y, 'cost', costs := {costs}": 3 / 7,
    }
    select = ", ".join(f"{call}, weight := {weight})" for call in calls)
    [(label, *scores)] = rows(macros, f"{source} SELECT {select} FROM s")
    assert [label.upper(), *scores] == close([*calls.values()])  # either spelling will do
    table = f"SELECT lower(best) FROM const_best_by('s', y, 'accuracy', NULL, weight := {weight})"
    assert rows(macros, f"{source} {table}") == [("a",)]


def test_best_by_refuses_a_quoted_column(con):
    with pytest.raises(duckdb.Error, match="y is the text 'w'; name a column without"):
        rows(con, "FROM const_best_by('s', 'w', 'accuracy', 'level')")


def test_best_by_refuses_a_key_named_like_a_result(con):
    query = (
        "WITH n AS (SELECT y, w AS {0} FROM s) SELECT best FROM const_best_by('n', y, 'mse', {1})"
    )
    for name, rest in (("score", "score, details := true"), ("Best", "'best'")):
        with pytest.raises(duckdb.Error, match=f"its own column {name.lower()}"):
            rows(con, query.format(name, rest))
    assert len(rows(con, query.format("score", "score"))) == 3


SHAPES = {
    "negative": lambda x, g: x - 3,
    "tied": lambda x, g: np.floor(x),
    "far apart": lambda x, g: 1e9 * (g + 1) + x,
    "huge": lambda x, g: np.where(x > 1, 1e308, -1e308) * (1 + np.minimum(x, 9) / 20),
    "spoilt": lambda x, g: np.where((g == 1) & (x > 20), -np.inf, x),
}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("q", [0, 0.3, 0.5, 1])
def test_best_by_narrows_large_groups_to_the_same_quantile(macros, shape, q):
    rng = np.random.default_rng(0)
    g = np.arange(6000) % 3
    weight = np.where(g == 0, 0.1, rng.integers(0, 3, 6000) * rng.choice([1, 1e-20], 6000))
    data = pl.DataFrame({"g": g, "y": SHAPES[shape](rng.lognormal(size=6000), g), "w": weight})
    data = data.with_columns(pl.col("g").replace(2, None), h=pl.lit("x"))
    macros.register("shaped", data.to_arrow())
    expected = const.best_by(data, "y", "pinball", by="g", weight="w", q=q)["best"].to_list()
    for keys in ("g", "['g', 'h']"):
        query = f"const_best_by('shaped', y, 'pinball', {keys}, weight := w, q := {q})"
        found = rows(macros, f"SELECT best FROM {query} ORDER BY g NULLS LAST")
        assert [best for (best,) in found] == close(expected, rel=0)


@pytest.mark.parametrize("loss", ["mse", "mae", "log_cosh", "accuracy", "zero_one"])
def test_best_by_gives_details(con, loss):
    data = pl.DataFrame(
        {
            "g": [1, 1, 1, 1, 2, None, None],
            "y": [1, 2, 2, 9, 5, None, 4],
            "w": [4, 1, 2, 0, 0, 1, 3],
        }
    )
    con.register("detailed", data.to_arrow())
    query = (
        f"FROM const_best_by('detailed', y, '{loss}', g, weight := w, details := true) ORDER BY g"
    )
    expected = const.best_by(data, "y", loss, by="g", weight="w").drop("loss")
    assert_frame_equal(con.sql(query).pl(), expected, check_dtypes=False, rel_tol=1e-12)


def test_a_loss_without_its_row_loss_or_pull_is_an_error():
    line = "[log_cosh]               |     |real    |smooth   |mean   |identity   |by search\n"
    assert line in script()
    with duckdb.connect() as con:
        con.execute(script().replace(line, line + line.replace("log_cosh", "newcomer")))
        for call in ("const_score(1, 'newcomer', 3)", "const_best(1, 'newcomer')"):
            with pytest.raises(duckdb.BinderException, match="does not support"):
                rows(con, f"SELECT {call}")
