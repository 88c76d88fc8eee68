"""Load the SQL macros into DuckDB, or write the scripts that do."""

import re
from typing import TYPE_CHECKING

from polars_const.macros import statements
from polars_const.macros.sources import install_step, kernel_macros, pure_macros

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection


def script(temp: bool = False) -> str:
    """SQL for the `duckdb` shell that installs the macros: all of them, or none.

    Args:
        temp: Make them temporary. Otherwise they are stored in the database.

    >>> "MACRO const_best(" in script()
    True
    """
    sql = statements.creating(pure_macros(), temporary=True) if temp else statements.storing()
    # The release is checked apart from the batch, which an older DuckDB could not even parse.
    return f"BEGIN;\n{install_step('check_release')}{_batch(sql)}COMMIT;\n"


def removal_script() -> str:
    """SQL that drops the stored macros of any release, unless a view or macro still calls them."""
    sql = install_step("check_unused") + statements.dropping_stored()
    return f"BEGIN;\n{_batch(sql)}COMMIT;\n"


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
    con.execute(install_step("check_release")).fetchall()
    if persist:
        sql = _dropping_temporary() + statements.storing()
    else:
        sql = statements.creating(pure_macros(), temporary=True)
        if kernels:
            sql += _calling_kernels(con)
    _atomically(con, sql)
    return con


def _dropping_temporary() -> str:
    """Statements that drop any temporary macros, which would hide the stored ones."""
    listings = [macro.listing for macro in pure_macros() + kernel_macros()]
    return statements.dropping(listings, schema="temp.main")


def _calling_kernels(con: "DuckDBPyConnection") -> str:
    """Give the connection the solvers' function, and return the macros that call it."""
    from polars_const.macros import solver_udf

    function_name = solver_udf.create(con)
    sql = statements.creating(kernel_macros(), temporary=True)
    return sql.replace("solver_udf(", f"{function_name}(")


def _batch(sql: str) -> str:
    """The same statements, with no line that ends one until the last.

    The shell then takes them as one input, and stops at the first error with one message.
    """
    return re.sub(r";\n(?=[A-Z])", "\n;", sql)


def _atomically(con: "DuckDBPyConnection", sql: str) -> None:
    """Run statements in a transaction: the caller's, if one is open."""
    if _in_transaction(con):
        con.execute(sql).fetchall()
        return
    con.begin()
    try:
        con.execute(sql).fetchall()
    except BaseException:
        con.rollback()
        raise
    con.commit()


def _in_transaction(con: "DuckDBPyConnection") -> bool:
    """Whether a transaction is open. If none is, each statement gets a new transaction id."""
    first_id = con.execute("SELECT txid_current()").fetchall()
    second_id = con.execute("SELECT txid_current()").fetchall()
    return first_id == second_id
