"""The DuckDB macros, beside the best query that a user could write, and beside `list`.

The time to plan our query is subtracted, and has its own cases.
"""

from collections.abc import Iterator
from functools import lru_cache, partial
from itertools import product

import duckdb

import polars_const as const
from benchmarks.harness import ALLOWANCE, GROUP_COUNTS, Case, Job, Jobs, Settings, table
from benchmarks.survey import calls, in_catalogue

COSTS = "MAP(range(10), [MAP(range(10), [abs(a - b) FOR b IN range(10)]) FOR a IN range(10)])"
PLANNING_LIMIT = 0.025
ENGINES = {False: "pure", True: "kernels"}

COLUMNS = """*, pred / (1 + pred) AS chance, (label + event::INT) % 10 AS guess,
    MAP([label, (label + 1) % 10], [chance, 1 - chance]) AS shares"""
SHAPES = {
    "1,000 rows": "SELECT * REPLACE (g % 10 AS g) FROM source LIMIT 1000",
    "skewed sizes": "SELECT * REPLACE (1000 // (g + 1) AS g) FROM source",
    "string keys": "SELECT * REPLACE ('key ' || g AS g) FROM source",
    "two keys": "SELECT * REPLACE ({a: g // 30, b: g % 30} AS g) FROM source",
    "sorted": "FROM source ORDER BY y",
    "tied": "SELECT * REPLACE (floor(y) AS y) FROM source",
    "negative": "SELECT * REPLACE (ln(y) AS y) FROM source",
    "offset 1e9": "SELECT * REPLACE (y + 1e9 AS y) FROM source",
    "half null": "SELECT * REPLACE (if(w > 1.05, y, NULL) AS y) FROM source",
    "10,000 labels": "SELECT * REPLACE ((hash(w) % 10000)::BIGINT AS label) FROM source",
}

MEDIAN_AND_JOIN = """
    SELECT avg(abs(y - m)) FROM t JOIN (SELECT g, median(y) AS m FROM t GROUP BY g) USING (g)
    GROUP BY g"""
CUMULATIVE_SUM = """
    SELECT min(y) FILTER (reached >= {q} * total) FROM (
      SELECT g, y, sum(w) OVER (PARTITION BY g ORDER BY y ROWS UNBOUNDED PRECEDING) AS reached,
        sum(w) OVER (PARTITION BY g) AS total
      FROM t)
    GROUP BY g"""
BISECTION = """
    WITH RECURSIVE bracket(g, low, high, round) AS (
      SELECT g, min(y), max(y), 0 FROM t GROUP BY g
      UNION ALL
      SELECT g, if(pull > 0, c, low), if(pull > 0, high, c), round + 1 FROM (
        SELECT g, any_value(low) AS low, any_value(high) AS high, any_value(round) AS round,
          any_value(c) AS c, sum({pull}) AS pull
        FROM t JOIN (SELECT *, (low + high) / 2 AS c FROM bracket WHERE round < 50) USING (g)
        GROUP BY g))
    SELECT low FROM bracket WHERE round = 50"""
TWO_LEVELS = """
    SELECT arg_max(label, total) FROM (SELECT g, label, sum(w) AS total FROM t GROUP BY g, label)
    GROUP BY g"""
PULLS = {
    "huber": "greatest(-1, least(1, y - c))",
    "expectile": "(y - c) * if(y > c, 0.9::DOUBLE, 0.1::DOUBLE)",
    "lp": "sign(y - c) * pow(abs(y - c), 0.5)",
}


@lru_cache(maxsize=1)
def database(settings: Settings, groups: int, rows: str) -> dict[bool, duckdb.DuckDBPyConnection]:
    """Connections with kernels and without, to a table `t` made from the shared data."""
    con = duckdb.connect()
    con.register("source", table(settings, groups).to_arrow())
    con.execute(f"CREATE TABLE t AS {rows}").fetchall()
    return {True: const.register(con), False: const.register(con.cursor(), kernels=False)}


def running(con: duckdb.DuckDBPyConnection, query: str) -> Job:
    """A job that computes every value of a one-column query, and fetches none of them."""
    return lambda: con.execute(f"SELECT bit_xor(hash(v)) FROM ({query}) result(v)").fetchall()


def planning(con: duckdb.DuckDBPyConnection, query: str) -> Job:
    return lambda: con.execute(f"PREPARE plan AS {query}").fetchall()


def grouped(aggregate: str) -> str:
    return f"SELECT {aggregate} FROM t GROUP BY g"


def jobs(data: tuple, kernels: bool, ours: str, peer: str | None, columns: list[str]) -> Jobs:
    con = database(*data)[kernels]
    grouping = grouped(" + ".join(f"len(list({column}))" for column in columns))
    return Jobs(
        running(con, ours),
        running(con, peer) if peer else None,
        None if peer else running(con, grouping),
        planning=planning(con, ours),
    )


def call(verb: str, target: str, loss: str, **columns: str) -> str:
    named = columns | in_catalogue(loss).params | ({"costs": COSTS} if loss == "cost" else {})
    tail = "".join(f', "{key}" := {value}' for key, value in named.items())
    return grouped(f"const_{verb}({target}, '{loss}'{tail})")


def targets(groups: int) -> Iterator[tuple]:
    """Name, whether with kernels, our query, the peer and its name, and the ratios to it."""
    many = groups >= 100_000
    yield "mse best", False, call("best", "y", "mse"), grouped("favg(y)"), "favg", 1.5, 1.1
    ours, peer = call("best", "y", "pinball"), grouped("quantile_cont(y, 0.9)")
    yield "pinball best", False, ours, peer, "quantile_cont", 1.5, 1.1
    for kernels in (False, True):
        yield (
            "mae score",
            kernels,
            call("score", "y", "mae"),
            MEDIAN_AND_JOIN,
            "median, join",
            1.5,
            0.5,
        )
    ours, window = call("best", "y", "pinball", weight="w"), CUMULATIVE_SUM.format(q=0.9)
    yield "weighted quantile", False, ours, window, "window", 2.5 if many else 1.5, None
    yield "weighted quantile", True, ours, window, "window", 1.5 if many else 1 / 2.5, 1 / 4
    ours = "SELECT best FROM const_best_by('t', y, 'pinball', g, q := 0.9, weight := w)"
    yield "best_by weighted quantile", False, ours, window, "window", 1.75 if many else 1 / 2, 1 / 5
    for loss, pull in PULLS.items():
        search = call("best", "y", loss), BISECTION.format(pull=pull), "50 bisections"
        yield f"{loss} best", False, *search, 1 / 4, None
        yield f"{loss} best", True, *search, 1 / 7 if many else 1 / 15, 1 / 30
    ours = "SELECT best FROM const_best_by('t', label, 'accuracy', g, weight := w)"
    yield "best_by weighted mode", False, ours, TWO_LEVELS, "two GROUP BYs", None, 1


def survey() -> Iterator[tuple[str, str, list[str]]]:
    """Every loss and verb, weighted and not, with the columns that it reads."""
    for title, verb, target, loss, columns in calls():
        yield title, call(verb, target, loss, **columns), [target, *columns.values()]
    yield "minimize", grouped("const_minimize(y, lambda y, c: (y - c) * (y - c))"), ["y"]
    yield "median", grouped("const_median(y)"), ["y"]


def planning_alone(kernels: bool, query: str) -> Jobs:
    con = database(Settings(100, 0), 1, f"SELECT {COLUMNS} FROM source")[kernels]
    return Jobs(planning(con, query), planning(con, grouped("avg(y)")))


def spilling(settings: Settings, groups: int) -> Jobs:
    """The weighted median of ten times the usual rows, in 200 MB."""
    con = const.register(duckdb.connect(config={"memory_limit": "200MB"}))
    con.execute(
        f"""CREATE VIEW t AS SELECT hash(i) % {groups} AS g, hash(i, 1) / 1e19 AS y,
        hash(i, 2) / 1e19 AS w FROM range({10 * settings.rows}) numbers(i)"""
    )
    ours = "SELECT best FROM const_best_by('t', y, 'mae', g, weight := w)"
    return Jobs(running(con, ours), running(con, CUMULATIVE_SUM.format(q=0.5)))


def target_cases(
    settings: Settings, groups: int, rows: str, title: str, wide: bool
) -> Iterator[Case]:
    for name, kernels, ours, peer, peer_name, must, aim in targets(groups):
        prepare = partial(jobs, (settings, groups, rows), kernels, ours, peer, [])
        name = f"sql {ENGINES[kernels]} {name}, {title}"
        yield Case(name, prepare, peer_name, must, aim, allowance=ALLOWANCE, wide=wide)


def cases(settings: Settings) -> Iterator[Case]:
    for groups in (*GROUP_COUNTS, 1_000_000):
        size = f"{groups:,} groups"
        yield from target_cases(settings, groups, "FROM source", size, groups not in GROUP_COUNTS)
        for (name, ours, columns), kernels in product(survey(), ENGINES):
            data = (settings, groups, f"SELECT {COLUMNS} FROM source")
            prepare = partial(jobs, data, kernels, ours, None, columns)
            yield Case(f"sql survey {ENGINES[kernels]} {name}, {size}", prepare, wide=True)
        prepare = partial(spilling, settings, groups)
        yield Case(f"sql best_by spilling, {size}", prepare, "window", wide=True)

    for shape, rows in SHAPES.items():
        yield from target_cases(settings, 1000, rows, f"shape {shape}", wide=True)

    # The lightest call, a common one and the heaviest.
    usual = ("mse best", "weighted mae score", "weighted trimmed skill of pred")
    for (name, ours, _), kernels in product(survey(), ENGINES):
        prepare = partial(planning_alone, kernels, ours)
        limit = {"must": 1, "allowance": PLANNING_LIMIT, "wide": name not in usual}
        yield Case(f"sql planning {ENGINES[kernels]} {name}", prepare, "avg", **limit)
    yield Case("sql register", lambda: Jobs(lambda: const.register(duckdb.connect())))
