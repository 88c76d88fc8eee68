"""The SQL statements that create the macros, and that drop those of any release."""

from collections.abc import Iterable

from polars_const.macros.sources import SQL_FOLDER, Macro, install_step, pure_macros

RELEASES = SQL_FOLDER / "releases"  # for each release, a list of the macros that it installs

# This release recorded which macros depend on which, so its list has callers first, and must be
# dropped before a name that it shares with another release. CASCADE could take a user's view.
_RELEASE_WITH_DEPENDENCIES = "0.2.0"


def creating(macros: Iterable[Macro], *, temporary: bool) -> str:
    """Statements that create these macros, in the place of any that have the same names."""
    create = "CREATE OR REPLACE TEMP MACRO" if temporary else "CREATE OR REPLACE MACRO"
    return "".join(macro.sql.replace("CREATE MACRO", create) for macro in macros)


def storing() -> str:
    """Statements that check the database, drop any earlier install, and store the macros."""
    checks = install_step("check_storage")
    return checks + dropping_stored() + creating(pure_macros(), temporary=False)


def dropping_stored() -> str:
    """Statements that drop the macros of every release. DuckDB cannot drop by a pattern."""
    lists = [RELEASES / f"{_RELEASE_WITH_DEPENDENCIES}.txt", *sorted(RELEASES.glob("*.txt"))]
    listings = [line for path in lists for line in path.read_text("utf-8").splitlines()]
    return dropping(dict.fromkeys(listings), schema="main")


def dropping(listings: Iterable[str], *, schema: str) -> str:
    """Statements that drop the listed macros from a schema, if they are there."""
    statements = []
    for listing in listings:
        *kind, name = listing.split()
        words = ["DROP MACRO", *kind, "IF EXISTS", f"{schema}.{name};\n"]
        statements.append(" ".join(words))
    return "".join(statements)
