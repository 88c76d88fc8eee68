"""Load the SQL macros into DuckDB."""

import re
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection


def script() -> str:
    """All the macros, as SQL that the `duckdb` shell can run.

    >>> "CREATE OR REPLACE MACRO const_best(" in script()
    True
    """
    paths = sorted((Path(__file__).parent / "sql").glob("*.sql"))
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
    if persist:
        # A bare name would give the comment to a temporary macro of that name, if there is one.
        [(database, schema)] = con.execute("SELECT current_database(), current_schema()").fetchall()
        home = "".join('"' + name.replace('"', '""') + '".' for name in (database, schema))
        sql = re.sub(r"COMMENT ON MACRO (TABLE )?", lambda start: start[0] + home, sql)
    else:
        sql = sql.replace("CREATE OR REPLACE MACRO", "CREATE OR REPLACE TEMP MACRO")
    con.execute(sql)
    return con
