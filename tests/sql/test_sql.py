"""What only the DuckDB side has: SQL contexts, name hygiene and query plans."""

import json
import math
import re
from datetime import datetime

import duckdb
import pytest

import polars_const as const

ROWS = """CREATE TEMP TABLE t AS FROM (VALUES
    ('a', 1, 1, 'x'), ('a', 2, 1, 'y'), ('a', 9, 3, 'y'), ('b', 4, 1, 'y'), ('b', 6, 1, 'x')
) v(g, y, w, label)"""


@pytest.fixture(scope="module", params=["sql", "kernels"])
def con(request):
    with duckdb.connect() as con:
        yield const.register(con, kernels=request.param == "kernels").execute(ROWS)


def rows(con, query, *parameters):
    return con.execute(query, parameters).fetchall()


def operators(con, query):
    """Each operator of the plan, as its name and its details."""
    nodes = json.loads(rows(con, f"EXPLAIN (FORMAT json) {query}")[0][1])
    for node in nodes:
        nodes.extend(node["children"])
    return [(node["name"], node["extra_info"]) for node in nodes]


def test_rollup(con):
    query = """SELECT g, const_best(y, 'mae'), const_best(y, 'mae', weight := w),
        const_best(label, 'accuracy') FROM t GROUP BY ROLLUP (g) ORDER BY g NULLS LAST"""
    assert rows(con, query) == [("a", 2, 9, "y"), ("b", 5, 5, "x"), (None, 4, 6, "y")]


@pytest.mark.parametrize(
    "call",
    [
        "const_best(y, 'mse', weight := w)",
        "const_best(y, 'huber', delta := 1, weight := w)",
        "const_score(y, 'mae', 3, weight := w)",
        "epoch(const_best(to_seconds(y), 'mae', weight := w))",
        "const_score(y % 2, 'cost', costs := MAP {0: MAP {0: 0, 1: 1}, 1: MAP {0: 9, 1: 0}})",
        "const_minimize(y, lambda y, c: (y - c) ^ 2, weight := w)",
    ],
)
def test_having_and_order_by_take_a_call_or_its_alias(con, call):
    select = f"SELECT g, {call} AS value FROM t GROUP BY ALL"
    [(_, low), (_, high)] = rows(con, f"{select} ORDER BY value DESC")[::-1]
    assert [g for g, _ in rows(con, f"{select} HAVING value > {(low + high) / 2}")] == ["a"]
    assert rows(con, f"{select} HAVING {call} > 0 ORDER BY {call} DESC")[0][0] == "a"


def test_median_and_quantile_take_over(con):
    query = """SELECT const_median(y) OVER (ORDER BY y ROWS 1 PRECEDING),
        const_quantile(y, 0.9) OVER (PARTITION BY g) FROM t ORDER BY y"""
    assert rows(con, query) == [(1, 9), (1.5, 9), (3, 6), (5, 6), (7.5, 9)]


def test_median_and_quantile_follow_the_rules(con):
    assert rows(con, "SELECT const_quantile(y, 0.28) FROM range(1, 26) r(y)") == [(7.5,)]
    days = "SELECT const_median(DATE '2024-01-01' + y::INT) FROM range(2) r(y)"
    assert rows(con, days) == [(datetime(2024, 1, 1, 12),)]
    for bad in ("nan", "inf", "-inf"):
        query = "SELECT const_median(y) FROM unnest([1, 2, 3, ?::DOUBLE]) r(y)"
        assert math.isnan(rows(con, query, bad)[0][0])
    with pytest.raises(duckdb.Error, match=r"q must be in \[0, 1\], got 1.5"):
        rows(con, "SELECT const_quantile(y, 1.5) FROM t")
    with pytest.raises(duckdb.Error, match="y must be numeric"):
        rows(con, "SELECT const_median(y::TEXT) FROM t")


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        ("const_score(y, 'mae', 4)", 2.4),
        ("const_skill(y, 'mae', 4, 0)", 1 - 2.4 / 4.4),
        ("const_intercept(y, 'mae', 1)", 3),
        ("const_best(y, 'mae', weight := g = 'b')", 5),
        ("const_best(y, 'mae', weight := w / (SELECT sum(w) FROM t))", 6),
        ("const_best(t.y + 1, 'L1', weight := {a: w}.a)", 7),
        ("const_best(COLUMNS('^y$'), 'lp', p := 'inf')", 5),
        ("const_best(y, 'mae', weight := NULL)", None),
        ("const_score(y, 'mae', pred := NULL)", None),
        ("const_best(NULL, 'mae')", None),
    ],
)
def test_forms_of_arguments(con, call, expected):
    assert rows(con, f"SELECT {call} FROM t") == [(pytest.approx(expected),)]


def test_bound_parameters(con):
    assert rows(con, "SELECT const_best(y, ?, q := ?) FROM t", "pinball", 0.9) == [(9,)]


@pytest.mark.parametrize("verb", ["best", "interval", "score", "intercept"])
@pytest.mark.parametrize("arguments", ["why, 'mae'", "y, 'mae', weight := why"])
def test_a_misspelt_column_gets_the_usual_message(con, verb, arguments):
    with pytest.raises(duckdb.BinderException, match='column "why" not found'):
        rows(con, f"SELECT const_{verb}({arguments}) FROM t")


@pytest.mark.parametrize(
    "setting",
    [
        "default_order = 'desc'",
        "default_null_order = 'nulls_first'",
        "integer_division = true",
        "ieee_floating_point_ops = false",
        "preserve_insertion_order = false",
    ],
)
def test_settings_change_nothing(con, setting):
    query = """SELECT const_best(y, 'pinball', q := 0.3, weight := w), const_best(y, 'accuracy'),
        const_best(y, 'gini')::TEXT, const_score(label, 'zero_one', weight := w),
        const_best(y, 'huber', delta := 0.1, weight := w), const_score(y, 'poisson', 0),
        const_intercept(0 * y, 'poisson'), const_score(y > 2, 'log_loss', 1),
        const_best(y, 'max_error'), const_score(y, 'fair', delta := 3) FROM t"""
    table = "FROM const_best_by('t', y, 'pinball', g, q := 0.3, weight := w) ORDER BY g ASC"
    usual = rows(con, query), rows(con, table)
    con.execute(f"SET {setting}")
    try:
        assert (rows(con, query), rows(con, table)) == usual
    finally:
        con.execute(f"RESET {setting.split()[0]}")


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        ("const_best(y, 'mse')", {"favg", "any_value"}),
        ("const_best(y, 'poisson', weight := w)", {"fsum", "any_value"}),
        ("const_best(y, 'pinball', q := 0.9)", {"quantile_disc", "count"}),
        ("const_best(y, 'max_error', weight := w)", {"min", "max", "count"}),
        ("const_score(y, 'huber', w, delta := 1)", {"favg", "bool_or", "count"}),
        ("const_score(y, 'mae')", {"list", "count"}),
    ],
)
def test_a_call_runs_only_the_aggregates_of_its_own_solver(con, call, expected):
    plan = operators(con, f"SELECT {call} FROM t GROUP BY g")
    assert not any("JOIN" in name for name, _ in plan)
    [aggregates] = [details["Aggregates"] for _, details in plan if "Aggregates" in details]
    assert set(re.findall(r"(\w+)\(#", str(aggregates))) == expected


@pytest.mark.parametrize("order", ["i", "-i", "abs(i - 2500)", "i % 79", "hash(i)"])
def test_weighted_selection_in_any_row_order(con, order):
    """Weights of 0.1 are equal weights, so the native quantile has the answer, tie included."""
    query = f"""SELECT const_interval(y, 'pinball', q := 0.3, weight := 0.1),
        const_interval(y, 'pinball', q := 0.3)
        FROM (SELECT i // size AS y FROM range(5000) r(i), unnest([1, 1000]) s(size)
              WHERE size = ? ORDER BY {order})"""
    for size in (1, 1000):
        [(weighted, native)] = rows(con, query, size)
        assert weighted == native


@pytest.mark.parametrize("loss", ["'mae'", "'accuracy'", "'gini'", "'huber'"])
@pytest.mark.parametrize(
    ("keys", "columns"),
    [
        ("g", "g"),
        ("'g'", "g"),
        ("['g', 'odd \"*']", 'g, "odd ""*"'),
        ("COLUMNS(['g', 'odd \"*'])", 'g, "odd ""*"'),
    ],
)
def test_best_by_equals_the_aggregate(con, loss, keys, columns):
    source = """WITH s AS (SELECT *, y % 2 AS "odd ""*" FROM (FROM t UNION ALL VALUES
        (NULL, 3, 1, 'x'), (NULL, 5, 1, 'x'), ('no weight', 1, 0, 'x'), ('no y', NULL, 1, 'x')))"""
    rest = "weight := w" + ", delta := 1" * (loss == "'huber'")
    ours = con.sql(f"{source} FROM const_best_by('s', y, {loss}, {keys}, {rest}) ORDER BY ALL")
    aggregate = f"SELECT {columns}, const_best(y, {loss}, {rest}) AS best FROM s GROUP BY ALL"
    expected = con.sql(f"{source} {aggregate} ORDER BY ALL")
    assert (ours.columns, ours.fetchall()) == (expected.columns, expected.fetchall())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("y, 'mae', g, weight := -w", "mae: weights must be"),
        ("y, 'accuracy', g, weight := -w", "accuracy: weights must be"),
        ("label, 'mae', g", "mae: y must be numeric"),
        ("y, 'pinball', g", "pinball: needs the parameter q"),
        ("y, 'median', g", "unknown loss"),
        ("y, ['mae', 'mse'], g", "a call takes one loss, got the list"),
        ("'nan'::DOUBLE, 'zero_one', g", "zero_one: y must be a label"),
        ("y, 'mae', g, weight := 1e308", "mae: the total weight must be finite"),
    ],
)
def test_best_by_refuses_bad_input(con, arguments, message):
    with pytest.raises(duckdb.Error, match=message):
        rows(con, f"FROM const_best_by('t', {arguments})")


def test_best_by_spills_where_the_aggregate_runs_out_of_memory(tmp_path):
    settings = {"memory_limit": "60MB", "threads": 1, "temp_directory": str(tmp_path)}
    with duckdb.connect(config=settings) as con:
        const.register(con).execute(
            """CREATE VIEW big AS SELECT 1 AS g, i * 7 % 3000000 AS y, 0.1::DOUBLE AS w
            FROM range(3000000) r(i)"""
        )
        with pytest.raises(duckdb.OutOfMemoryException):
            rows(con, "SELECT const_best(y, 'mae', weight := w) FROM big GROUP BY g")
        assert rows(con, "FROM const_best_by('big', y, 'mae', g, weight := w)") == [(1, 1499999.5)]
