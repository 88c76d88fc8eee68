"""Installing, upgrading, backing up and removing the macros, with the real shell."""

import gzip
import re
import shutil
import subprocess
import sysconfig
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import duckdb
import pytest

import polars_const as const
from polars_const.macros.install import removal_script, script

pytestmark = pytest.mark.slow

HERE = Path(__file__).parents[1]
FILES = "".join(path.read_text() for path in sorted(HERE.parent.glob("sql/*.sql")))
PROJECT = tomllib.loads((HERE.parent / "pyproject.toml").read_text())["project"]
RELEASES = {
    path.name: gzip.decompress(path.read_bytes()).decode()
    for path in sorted(HERE.glob("fixtures/macros-*.sql.gz"))
}
MEDIAN = "SELECT const_best(y, 'mae', weight := 2) FROM (VALUES (1), (2), (9)) v(y)"
USERS = """
    CREATE TABLE t AS FROM (VALUES ('a', 1), ('a', 2), ('a', 9)) v(g, y);
    CREATE VIEW a_view AS SELECT const_score(y, 'pinball', 2, 1, 0.5) * 3 AS v FROM t;
    CREATE MACRO middle(y) AS const_best(y, 'huber', delta := 1);
    CREATE MACRO middles() AS TABLE FROM const_best_by('t', y, 'mae', g);
"""
USES = "FROM a_view; SELECT middle(y) FROM t; FROM middles();"
MACROS = "SELECT DISTINCT function_name FROM duckdb_functions() WHERE NOT internal ORDER BY 1;"


def attempt(database, sql):
    """The shell's exit status, output and messages. It does not stop at an error."""
    command = [Path(sysconfig.get_path("scripts")) / "duckdb", "-csv", "-noheader", database]
    done = subprocess.run(command, input=sql, text=True, capture_output=True)
    return done.returncode, done.stdout.split(), done.stderr


def shell(database, sql):
    status, out, messages = attempt(database, sql)
    assert (status, messages) == (0, "")
    return out


def restored(database):
    """A new database from a backup of this one."""
    copy, backup = (database.with_name(f"{database.stem}_{x}") for x in ("copy.duckdb", "backup"))
    shell(database, f"EXPORT DATABASE '{backup}';")
    shell(copy, f"IMPORT DATABASE '{backup}';")
    return copy


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    path = tmp_path_factory.mktemp("macros") / "data.duckdb"
    assert shell(path, FILES) == []
    return path


@pytest.fixture
def installed(template, tmp_path):
    return Path(shutil.copy(template, tmp_path))


@pytest.fixture
def old_format(tmp_path):
    path = tmp_path / "old.duckdb"
    shell(":memory:", f"ATTACH '{path}' (STORAGE_VERSION 'v1.4.0'); CREATE TABLE old.t(y INT);")
    return path


@pytest.mark.parametrize("earlier", [FILES, *RELEASES.values()], ids=["this", *RELEASES])
def test_an_upgrade_and_three_generations_of_backups_keep_everything(template, tmp_path, earlier):
    path = tmp_path / "data.duckdb"
    assert shell(path, earlier + USERS + USES) == ["4.0", "2.0", "a,2.0"]
    assert shell(path, script()) == []
    macros = shell(path, MACROS)
    assert set(macros) == {*shell(template, MACROS), "middle", "middles"}
    for _ in range(3):
        path = restored(path)
    assert shell(path, USES + MACROS) == ["4.0", "2.0", "a,2.0", *macros]


@pytest.mark.parametrize("release", [name for name in RELEASES if "0.1.0" not in name])
def test_views_on_macros_that_gained_columns_or_overloads_survive(tmp_path, release):
    path = tmp_path / "data.duckdb"
    views = """
        CREATE TABLE t AS SELECT i, i % 2 AS g, 20 * g + i % 7 AS y FROM range(100) r(i);
        CREATE VIEW gate AS FROM const_report('t', y, 'mse', y, ['g'], prior := 1);
        CREATE VIEW recent AS SELECT const_median(y) OVER (ORDER BY i ROWS 2 PRECEDING) m FROM t;
    """
    uses = "SELECT rows, skill FROM gate; SELECT sum(m) FROM recent;"
    before = shell(path, RELEASES[release] + views + uses)
    assert shell(path, FILES + uses) == before
    assert shell(restored(path), uses) == before


def test_the_manuals_way_to_restore_a_macro_that_sorts_first(installed):
    backup, copy = installed.with_name("backup"), installed.with_name("copy.duckdb")
    shell(installed, f"{USERS} CREATE MACRO amid(y) AS const_median(y);")
    shell(installed, f"EXPORT DATABASE '{backup}';")
    assert "const_median does not exist" in attempt(copy, f"IMPORT DATABASE '{backup}';")[2]
    lines = (backup / "schema.sql").read_text().splitlines(keepends=True)
    lines.sort(key=lambda line: line.startswith("CREATE MACRO amid"))
    (backup / "schema.sql").write_text("".join(lines))
    assert shell(copy, f"IMPORT DATABASE '{backup}'; SELECT amid(y) FROM t;") == ["2.0"]


@pytest.mark.parametrize("sql", [FILES, script()], ids=["files", "script"])
def test_an_old_format_is_refused_and_left_as_it_was(old_format, sql):
    before = old_format.read_bytes()
    status, _, messages = attempt(old_format, sql)
    assert status == 1
    assert "polars-const sql --temp" in messages.splitlines()[0]
    assert sql is FILES or messages.count("Error") == 1
    assert old_format.read_bytes() == before


def test_an_old_format_takes_temporary_macros(old_format):
    before = old_format.read_bytes()
    assert shell(old_format, f"{script(temp=True)}{MEDIAN};") == ["2.0"]
    with duckdb.connect(old_format) as con:
        with pytest.raises(duckdb.Error, match="storage version"):
            const.register(con, persist=True)
        assert const.register(con).sql(MEDIAN).fetchall() == [(2.0,)]
    assert old_format.read_bytes() == before


@pytest.mark.parametrize("release", ["v1.5.6", "v2.0.0", "v3.0.0"])
@pytest.mark.parametrize("temp", [False, True])
def test_another_release_is_refused_first(tmp_path, release, temp):
    posing = f"CREATE TEMP MACRO version() AS '{release}';\n"
    _, out, messages = attempt(tmp_path / "data.duckdb", posing + script(temp) + MACROS)
    assert f"needs DuckDB 2.0.1 or a later 2.x, and this is {release}" in messages.splitlines()[0]
    assert out == ["version"]


@pytest.mark.parametrize(
    ("sabotage", "message"),
    [
        ("CREATE TEMP MACRO date_part(part, x) AS 1::BIGINT;", "binds macros in another way"),
        ("SET enable_macro_dependencies = true;", "could never be upgraded"),
    ],
)
def test_a_session_where_the_macros_would_not_work_is_refused(tmp_path, sabotage, message):
    _, out, messages = attempt(tmp_path / "data.duckdb", f"{sabotage}\n{script()}{MACROS}")
    assert message in messages.splitlines()[0]
    assert not any("const" in name for name in out)


@pytest.mark.parametrize("route", ["files", "python"])
def test_a_failure_half_way_keeps_the_earlier_install(installed, route):
    shell(installed, "SET enable_macro_dependencies = true; CREATE MACRO m() AS const_version();")
    before = shell(installed, MACROS)
    if route == "files":
        assert '"m" depends on' in attempt(installed, FILES)[2]
    else:
        with duckdb.connect(installed) as con, pytest.raises(duckdb.Error, match='"m" depends on'):
            const.register(con, persist=True)
    assert shell(installed, f"{MACROS}{MEDIAN};") == [*before, "2.0"]


def test_removal_waits_for_the_users_views_and_macros(installed):
    shell(installed, USERS)
    status, _, messages = attempt(installed, removal_script())
    assert status == 1
    assert "still used by a_view, middle, middles; nothing was removed" in messages
    assert shell(installed, USES) == ["4.0", "2.0", "a,2.0"]
    shell(installed, "DROP VIEW a_view; DROP MACRO middle; DROP MACRO TABLE middles;")
    assert shell(installed, f"{removal_script()}{MACROS} SELECT sum(y) FROM t;") == ["12"]


@pytest.mark.parametrize("release", RELEASES)
def test_removal_takes_earlier_releases_too(tmp_path, old_format, release):
    path = old_format if "0.1.0" in release else tmp_path / "data.duckdb"
    shell(path, RELEASES[release])
    assert shell(path, removal_script() + MACROS) == []


def test_macros_in_main_serve_other_schemas_and_databases(installed):
    assert shell(installed, f"CREATE SCHEMA sales; USE sales; {MEDIAN};") == ["2.0"]
    _, _, messages = attempt(installed, f"USE sales;\n{script()}")
    assert "must be stored in the schema main" in messages
    library = f"ATTACH '{installed}' AS lib (READ_ONLY); SET search_path = 'main,lib.main';\n"
    assert shell(":memory:", f"{library}{MEDIAN};") == ["2.0"]
    _, _, messages = attempt(":memory:", library + script())
    assert "already in lib.main" in messages


def test_temporary_macros_need_no_write_access_and_leave_nothing(tmp_path):
    path = tmp_path / "data.duckdb"
    duckdb.connect(path).close()
    with duckdb.connect(path, read_only=True) as con:
        assert const.register(con) is con
        assert const.register(con).sql(MEDIAN).fetchall() == [(2.0,)]
    assert shell(path, MACROS) == []


def test_stored_macros_keep_their_comments_and_serve_views_and_cursors(tmp_path):
    path = tmp_path / "data.duckdb"
    with duckdb.connect(path) as con:
        const.register(con)
        const.register(con, persist=True).execute(f"CREATE VIEW centre AS {MEDIAN}")
        const.register(con)  # Temporary macros must not drop the stored ones.
    with duckdb.connect(restored(path), read_only=True) as con:
        assert con.cursor().sql("FROM centre").fetchall() == [(2.0,)]
    with duckdb.connect(path, read_only=True) as con:
        query = "SELECT function_name, comment FROM duckdb_functions() WHERE NOT internal"
        listed = dict(con.sql(query).fetchall())
        assert con.sql("SELECT const_version()").fetchall() == [(PROJECT["version"],)]
    public = {name: text for name, text in listed.items() if re.match("const_[a-z]", name)}
    verbs = """best best_by fit intercept interval losses median minimize predict quantile report
        score skill version"""
    assert sorted(public) == [f"const_{verb}" for verb in verbs.split()]
    assert all(public.values())


@pytest.mark.parametrize("persist", [False, True])
def test_registering_joins_an_open_transaction(persist):
    with duckdb.connect() as con:
        con.execute("BEGIN; CREATE TABLE t(y INT)")
        assert const.register(con, persist).sql(MEDIAN).fetchall() == [(2.0,)]
        con.rollback()
        assert con.sql("SHOW TABLES").fetchall() == []
        assert const.register(con, persist).sql(MEDIAN).fetchall() == [(2.0,)]


@pytest.mark.parametrize("kernels", [False, True])
def test_the_keyword_decides_whether_python_solves(kernels):
    with duckdb.connect() as con:
        const.register(const.register(con, kernels=not kernels), kernels=kernels)
        [(_, plan)] = con.sql(f"EXPLAIN (FORMAT json) {MEDIAN}").fetchall()
        assert ("const_solver_udf" in plan) == kernels


def test_kernels_serve_several_connections_and_threads(tmp_path):
    path = tmp_path / "data.duckdb"
    query = """SELECT sum(best) FROM (SELECT const_best(i, 'mae', weight := 0.5) AS best
        FROM range(30000) r(i) GROUP BY i // 3)"""

    def work(_):
        with duckdb.connect(path) as own:
            return const.register(own).sql(query).fetchall()

    with duckdb.connect(path) as con, ThreadPoolExecutor(3) as pool:
        const.register(con)
        results = list(pool.map(work, range(3)))
        results.append(con.sql(query).fetchall())  # The others have closed by now.
        results.append(const.register(con.cursor()).sql(query).fetchall())
    assert results == [[(sum(range(1, 30000, 3)),)]] * 5
