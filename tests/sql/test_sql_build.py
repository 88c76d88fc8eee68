"""The committed files are what the sources build, and their names let a backup restore."""

import gzip
import re
from collections import Counter
from pathlib import Path

import duckdb
import pytest

from polars_const.macros import build, sources, statements

FIXTURES = Path(__file__).parents[1] / "fixtures"
INSTALLED = """SELECT DISTINCT if(function_type = 'table_macro', 'TABLE ', '') || function_name
    FROM duckdb_functions() WHERE NOT internal"""


def calls(macro):
    """The macros that a macro's definition calls, without the statements that follow it."""
    definition = macro.sql.split(";\n")[0].removeprefix(f"CREATE MACRO {macro.name}")
    return set(re.findall(r"\b(const_\w+)\(", definition))


def test_the_committed_files_are_current():
    way_on = "run python -m polars_const.macros.build"
    is_current = (sources.SQL_FOLDER / "const.sql").read_text("utf-8") == build.install_file()
    assert is_current, way_on
    listed = (statements.RELEASES / f"{build.release()}.txt").read_text("utf-8")
    assert listed == build.release_list(), way_on
    assert [path.name for path in sources.SQL_FOLDER.glob("*.sql")] == ["const.sql"]


def test_a_macro_sorts_after_those_that_it_calls():
    for macro in sources.pure_macros():
        assert all(callee < macro.name for callee in calls(macro)), macro.name


def test_each_private_macro_is_defined_once_and_is_called():
    written = "".join(path.read_text("utf-8") for path in sources.SQL_FOLDER.glob("src/**/*.sql"))
    definitions = Counter(re.findall(r"^CREATE MACRO (\w+)", written, re.M))
    assert [name for name, count in definitions.items() if count > 1] == ["_solve"]  # the seam
    private = [name for name in definitions if name.startswith("_")]
    assert [name for name in private if not re.search(rf"(?<!MACRO )\b{name}\(", written)] == []


def test_removal_looks_for_calls_of_every_public_macro():
    check = sources.install_step("check_unused")
    names = [macro.name.removeprefix("const_") for macro in sources.pure_macros()]
    public = [name for name in names if not name[0].isdigit()]
    assert [name for name in public if not re.search(rf"[(|]{name}[|)']", check)] == []


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("macros-*.sql.gz")), ids=lambda p: p.name)
def test_an_earlier_release_installed_what_its_list_says(path):
    release = path.name.removeprefix("macros-").removesuffix(".sql.gz")
    listed = (statements.RELEASES / f"{release}.txt").read_text("utf-8").replace('"', "")
    with duckdb.connect() as con:
        con.execute(gzip.decompress(path.read_bytes()).decode()).fetchall()
        installed = [name for (name,) in con.sql(INSTALLED).fetchall()]
    assert sorted(installed) == sorted(listed.splitlines())
