"""Load the SQL macros into DuckDB."""

from importlib.resources import files
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection


def script() -> str:
    """All the macros, as SQL that the `duckdb` shell can run.

    >>> "CREATE OR REPLACE MACRO const_best(" in script()
    True
    """
    paths = [path for path in files("polars_const").joinpath("sql").iterdir()]
    paths = sorted((path for path in paths if path.name.endswith(".sql")), key=lambda p: p.name)
    return "\n".join(path.read_text(encoding="utf-8") for path in paths)


def register(con: "DuckDBPyConnection", persist: bool = False) -> "DuckDBPyConnection":
    """Add the `const_*` macros to a connection, and return it.

    Args:
        con: A DuckDB connection. It may be read-only unless `persist` is set.
        persist: Store the macros in the database, for every later connection and for cursors.
            Otherwise they are temporary, and only this connection sees them.

    >>> import duckdb
    >>> con = register(duckdb.connect())
    >>> con.sql("SELECT const_best(y, 'mae') FROM (VALUES (1), (2), (9)) t(y)").fetchall()
    [(2.0,)]
    """
    sql = script()
    if not persist:
        sql = sql.replace("CREATE OR REPLACE MACRO", "CREATE OR REPLACE TEMP MACRO")
    con.execute(sql)
    return con
