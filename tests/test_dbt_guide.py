"""The dbt guide's project builds, and its queries print what the page shows.

dbt is not a dependency. `build` does the little of its work that the page needs.
"""

import re
import shutil
import subprocess
import sysconfig
from pathlib import Path

import duckdb
import jinja2
import pytest
from datasets import flights
from test_docs import DBT_GUIDE, ROOT, run_shell

WAREHOUSE = "warehouse.duckdb"
BLOCK = r"^```(yaml|jinja|sql|sh)\n(.*?)^```$(?:\s*^```text\n(.*?)^```$)?"


def write_project_file(code):
    """Write a block to the path that its first line names in a comment."""
    path = Path(code.split()[1])
    path.parent.mkdir(exist_ok=True)
    path.write_text(code, "utf-8")
    return path


def compiled(path):
    variables = dict(re.findall(r'^  (\w+): "(.+)"', Path("dbt_project.yml").read_text(), re.M))
    return jinja2.Template(path.read_text("utf-8")).render(
        ref=lambda model: f'"warehouse"."main"."{model}"',
        source=lambda _, table: f'"warehouse"."main"."{table}"',
        var=variables.__getitem__,
    )


def build(paths):
    """Make a table of each model, in the given order, and return dbt's line for each test."""
    lines = []
    with duckdb.connect(WAREHOUSE) as con:
        for path in paths:
            if path.parent.name == "models":
                con.execute(f"CREATE OR REPLACE TABLE {path.stem} AS ({compiled(path)}\n)")
            else:
                failures = len(con.execute(compiled(path)).fetchall())
                status = f"FAIL {failures}" if failures else "PASS"
                lines.append(f"{status} {path.stem}")
    return lines


def query(sql):
    shell = Path(sysconfig.get_path("scripts")) / "duckdb"
    command = [shell, "-bail", "-markdown", WAREHOUSE]
    return subprocess.check_output(command, input=sql, encoding="utf-8")


@pytest.mark.slow
def test_the_project_gives_what_the_guide_shows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(ROOT / "sql/const.sql", tmp_path)
    flights().write_csv("flights.csv")
    models_and_tests = []
    for language, code, shown in re.findall(BLOCK, DBT_GUIDE.read_text("utf-8"), re.M | re.S):
        if language == "yaml":
            write_project_file(code)
        elif language == "jinja":
            models_and_tests.append(write_project_file(code))
        elif language == "sql":
            assert query(code) == shown
        elif code.startswith("dbt build --select"):
            build([Path("models", f"{code.split()[-1]}.sql")])
        elif code.startswith("dbt build"):
            assert build(models_and_tests) == shown.splitlines()
        else:
            run_shell(code, shown)
