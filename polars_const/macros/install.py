"""Load the SQL macros into DuckDB, or write the scripts that do."""

import re
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_FOLDER = Path(__file__).parents[1] / "sql"
_MACROS = "[1-8]*.sql"
_STORED = "01_*", "02_*", _MACROS


def script(temp: bool = False) -> str:
    """SQL for the `duckdb` shell that installs the macros: all of them, or none.

    Args:
        temp: Make them temporary. Otherwise they are stored in the database.

    >>> "MACRO const_best(" in script()
    True
    """
    macros = _temporary(_text(_MACROS)) if temp else _text(*_STORED)
    return _text("00_*") + _batch(macros) + _text("99_*")


def removal_script() -> str:
    """SQL that drops the stored macros of any release, unless a view or macro still calls them."""
    return "BEGIN;\n" + _batch(_text("remove/*.sql", "02_*") + _drops("main")) + _text("99_*")


def register(
    con: "DuckDBPyConnection", persist: bool = False, *, kernels: bool = True
) -> "DuckDBPyConnection":
    """Add the `const_*` macros to a connection, and return it. If that fails, none are added.

    Args:
        con: A DuckDB connection. It may be read-only unless `persist` is set.
        persist: Store the macros in the database, for every later connection and for cursors.
            Otherwise they are temporary, and only this connection sees them.
        kernels: Let temporary macros hand each group to the compiled solvers, which is faster.
            Stored macros are always pure SQL.

    >>> import duckdb
    >>> con = register(duckdb.connect())
    >>> con.sql("SELECT const_best(y, 'mae') FROM (VALUES (1), (2), (9)) t(y)").fetchall()
    [(2.0,)]
    """
    con.execute(_text("00_*").replace("BEGIN;", "")).fetchall()
    if persist:
        # Temporary macros would hide the stored ones.
        _atomically(con, _drops("temp.main") + _text(*_STORED))
        return con
    sql = _text(_MACROS)
    if kernels:
        from polars_const.macros import solver_udf

        sql += _text("python/*.sql").replace("solver_udf(", f"{solver_udf.create(con)}(")
    _atomically(con, _temporary(sql))
    return con


def _text(*patterns: str) -> str:
    paths = [path for pattern in patterns for path in sorted(_FOLDER.glob(pattern))]
    return "".join(path.read_text(encoding="utf-8") + "\n" for path in paths)


def _temporary(sql: str) -> str:
    return sql.replace("CREATE OR REPLACE MACRO", "CREATE OR REPLACE TEMP MACRO")


def _drops(schema: str) -> str:
    """SQL that drops this release's macros from a schema."""
    made = re.findall(r"^CREATE OR REPLACE MACRO (\w+)(.*?);$", _text(_MACROS), re.M | re.S)
    return "".join(
        f"DROP MACRO {'TABLE ' * ('AS TABLE' in body)}IF EXISTS {schema}.{name};\n"
        for name, body in made
    )


def _batch(sql: str) -> str:
    """The same statements, with no line that ends one until the last.

    The shell then takes them as one input, and stops at the first error with one message.
    """
    return re.sub(r";\n((?:\n|--.*\n)*)(?=[A-Z])", r"\n\1;", sql)


def _atomically(con: "DuckDBPyConnection", sql: str) -> None:
    """Run statements in a transaction: the caller's, if one is open."""
    first, second = (con.execute("SELECT txid_current()").fetchall() for _ in range(2))
    if first == second:
        con.execute(sql).fetchall()
        return
    con.begin()
    try:
        con.execute(sql).fetchall()
    except BaseException:
        con.rollback()
        raise
    con.commit()
