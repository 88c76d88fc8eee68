"""A fitted Baseline on new rows: `predict` beside a Polars join, and `to_sql` beside DuckDB's.

Each peer joins the table of the finest groups, so it has no fallback and checks no type.
"""

from collections.abc import Iterator
from functools import partial

import duckdb
import polars as pl

import polars_const as const
from benchmarks.harness import ALLOWANCE, Case, Jobs, Settings, keyed


def fitted(settings: Settings, groups: int, kind: str) -> tuple[const.Baseline, pl.DataFrame]:
    """A Baseline of two keys of this kind, and rows that hold only those keys."""
    data, by = keyed(settings, groups, "two keys")
    if kind == "text":
        data = data.with_columns(pl.format("key {}", name).alias(name) for name in by)
    return const.fit(data, "y", "mse", by=by, prior=1), data.select(by)


def predict(settings: Settings, groups: int, kind: str) -> Jobs:
    base, rows = fitted(settings, groups, kind)
    table = base.table.select(*rows.columns, "constant")

    def join() -> pl.Series:
        return rows.join(table, rows.columns, "left", maintain_order="left")["constant"]

    assert base.predict(rows).equals(join())
    return Jobs(partial(base.predict, rows), join)


def query(settings: Settings, groups: int, kind: str) -> Jobs:
    """The query's time includes parsing and planning its constants."""
    base, rows = fitted(settings, groups, kind)
    con = duckdb.connect()
    con.from_arrow(rows.to_arrow()).create("new_rows")
    con.from_arrow(base.table.to_arrow()).create("constants")
    ours = f"SELECT sum(constant) FROM ({base.to_sql('new_rows')})"
    join = "SELECT sum(constant) FROM new_rows LEFT JOIN constants USING (g, h)"
    return Jobs(lambda: con.execute(ours).fetchall(), lambda: con.execute(join).fetchall())


def cases(settings: Settings) -> Iterator[Case]:
    for groups in (1_000, 100_000):
        for kind in ("integer", "text"):
            size = f"{groups:,} groups, two {kind} keys"
            job = partial(predict, settings, groups, kind)
            yield Case(f"predict, {size}", job, "a Polars join", must=1, allowance=ALLOWANCE)
            job = partial(query, settings, groups, kind)
            yield Case(f"to_sql, {size}", job, "a join with a stored table")
