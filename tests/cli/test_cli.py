"""The commands: their results, formats, messages and exit statuses."""

import ast
import json
import os
import shlex
import subprocess
import sys
from datetime import date, timedelta
from pathlib import Path

import duckdb
import polars as pl
import pytest
from cli_support import models
from polars.testing import assert_frame_equal

import polars_const as const
from polars_const.cli.writing.results import Destination
from polars_const.support.files import replacing
from polars_const.validation import engines

PROGRAM = [sys.executable, "-c", "from polars_const.cli import main; main()"]
BEST = "best shops.csv --target sales --by shop --loss mse"
REPORT = "report models.csv --target y --loss mse"
QUANTILES = "report models.csv --target y --loss pinball"
VALIDATE = "validate shops.csv --target sales --by shop --weight w --loss mae"


def test_best_prints_a_table_with_a_groups_losses_together(cli):
    assert cli(f"{BEST} --loss pinball:q=0.25 --weight w") == (
        "shop  loss            rows  weight  best    score\n"
        "─────────────────────────────────────────────────\n"
        "a     mse                3       4  5.25  14.1875\n"
        "a     pinball:q=0.25     3       4   1.5   1.0625\n"
        "b     mse                1       1     5        0\n"
        "b     pinball:q=0.25     1       1     5        0\n",
        "",
    )


@pytest.mark.parametrize("format", ["csv", "json", "ndjson", "parquet"])
def test_output_takes_its_format_from_the_extension(cli, format):
    name = "out." + {"ndjson": "jsonl", "parquet": "pq"}.get(format, format)
    assert cli(f"{BEST} --output {name}") == ("", "")
    rows = getattr(pl, f"read_{format}")(name).rows()
    assert rows == [
        ("a", "mse", 3, 3, 4, pytest.approx(38 / 3, rel=1e-14)),
        ("b", "mse", 1, 1, 5, 0),
    ]


def test_labels_shares_and_costs(cli):
    line = "best shops.csv --target shop --format json --loss"
    costs = shlex.quote("cost:costs={'a': {'a': 0, 'b': 1}, 'b': {'a': 9, 'b': 0}}")
    assert json.loads(cli(f"{line} gini").out)[0]["best"] == {"a": 0.75, "b": 0.25}
    found = [
        row["best"] for row in json.loads(cli(f"{line} accuracy --loss {costs} --loss gini").out)
    ]
    assert [*found[:2], ast.literal_eval(found[2])] == ["a", "b", {"a": 0.75, "b": 0.25}]


def test_json_tells_nan_from_null(cli):
    Path("shops.csv").write_text("shop,sales\na,nan\nb,\n")
    assert [row["best"] for row in json.loads(cli(f"{BEST} --format json").out)] == ["NaN", None]


def test_temporal_columns_come_from_parquet(cli):
    waits = [timedelta(seconds=1), timedelta(seconds=2)]
    pl.DataFrame({"day": date(2024, 1, 2), "wait": waits}).write_parquet("t.parquet")
    out = cli("best t.parquet --target wait --by day --loss mse --format csv").out
    assert out.splitlines()[1] == "2024-01-02,mse,2,2.0,1.5,0.25"


def test_a_key_may_share_a_result_columns_name(cli):
    Path("a.csv").write_text("loss,rows,y\nfire,1,2\n")
    out = cli("best a.csv --target y --by loss --by rows --loss mse --format csv").out
    assert out == "loss_key,rows_key,loss,rows,weight,best,score\nfire,1,mse,1,1.0,2.0,0.0\n"


def test_csv_output_holds_no_formula(cli):
    Path("a.csv").write_text("=k,y\n=1+1,-1\n@a,-1\n-2,-1\n-2+x,-1\n")
    out = cli("best a.csv --target y --by =k --loss mse --format csv").out
    table = pl.read_csv(out.encode())
    assert table["'=k"].to_list() == ["-2", "'-2+x", "'=1+1", "'@a"]
    assert table["best"].to_list() == [-1] * 4


def test_a_file_without_rows_has_no_groups(cli):
    Path("shops.csv").write_text("shop,sales\n")
    assert json.loads(cli(f"{BEST} --format json").out) == []


def test_a_table_shows_text_and_never_obeys_it(cli):
    Path("shops.csv").write_text('shop,sales\n[red]x[/],1\n\x1b[2Jy,1\n"p\nq",1\nnull,1\n,1\n')
    keys = [line.split()[0] for line in cli(BEST).out.splitlines()[2:]]
    assert keys == [r"'\x1b[2Jy'", "[red]x[/]", "'null'", r"'p\nq'", "null"]
    assert r"'\x1b[2Jy'" in cli("best shops.csv --target shop --loss mse --null [red]x[/]", 2).err


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (f"{BEST} --loss nope", "unknown loss 'nope'; choose from mse"),
        (f"{BEST} --loss pinball", "needs the parameter q"),
        (f"{BEST} --loss pinball:0.9", "write it like pinball:q=0.9"),
        (f"{BEST} --loss pinball:q=0.1,q=0.9", "write it like"),
        (f"{BEST} --loss 'pinball:q=exit(0)'", "write it like"),
        (f"{BEST} --loss log_loss", "log_loss: y must be"),
        (f"{BEST} --by nope", "the columns are 'shop', 'sales', 'w'"),
        (f"{BEST} --format parquet", "needs --output"),
        (f"{BEST} --output out.xlsx", "end its name with one of"),
        (f"{BEST} --output out.csv.gz --format csv", "end its name with one of"),
        (f"{BEST} --output out.dat", "or give --format"),
        (f"{BEST} --target w", "--target can be given only once"),
        (f"{BEST} --output no/such.csv", "no folder"),
        (f"{BEST} --output shops.csv", "it is an input file"),
        (f"{REPORT} --pred good --weight y", "weights must be finite and >= 0"),
        (f"{REPORT} --pred good --folds 1", "folds"),
        (f"{REPORT} --by g --prior -1", "prior"),
        (f"{REPORT} --by g --plot a.bmp", ".png, .svg or .pdf"),
        (f"{REPORT} --by g --folds 3 --forward day", "--folds or --forward, not both"),
        (f"{REPORT} --by g --window 2", "need --forward"),
        (f"{REPORT} --by g --cutoff day", "need --forward"),
        (f"{REPORT} --by g --confidence high", "--confidence must be a number or none, got 'high'"),
        (f"{REPORT} --by g --forward day --window 2.5", "a whole number or all or auto"),
        (f"{REPORT} --by g --by day --no-interactions", "needs --crossed"),
        (f"{REPORT} --by g --max-losers 0", "needs --segment"),
        (f"{REPORT} --by g --train-sheet old", "needs --train"),
        (f"{REPORT} --by g --summary z.json --output ./z.json", "--output and --summary both"),
        (f"{REPORT} --pred good --classes Yes", "--loss log_loss with --positive Yes"),
        (f"{QUANTILES} --pred good --quantiles 0.1,0.9", "a --pred for each of its 2 levels"),
        (f"{QUANTILES} --pred good --quantiles low", "--quantiles takes numbers"),
        (f"{QUANTILES}:q=0.5 --pred good --quantiles 0.5", "leave q out"),
        (f"{QUANTILES} --loss mae --pred good --quantiles 0.5", "takes one --loss"),
        ("best shops.csv --target shop --loss gini --positive a", "needs a loss of numbers"),
        ("show shops.csv", "not a saved baseline"),
        ("show shops.csv --sql rows --format csv", "not both"),
        (f"{REPORT} --by g --summary models.csv", "it is an input file"),
        (f"{REPORT} --by g --crossed", "2 to 6"),
        (f"{REPORT} --by y:bins=many", "write them like y:bins=10"),
        (f"{REPORT} --by g --confidence 95", "such as 0.95"),
        (f"{REPORT} --pred good --classes a,b", "a --pred for each of its 2 labels"),
        ("rank-keys models.csv --target y --loss mse --loss mae", "--loss can be given only once"),
        ("sql --temp --remove", "not both"),
        (REPORT, "give --pred or --by"),
        ("validate shops.csv", "--target and --loss"),
        ("best shops.csv", "--target"),
        ("best '' --target y --loss mse", "the name of the file is empty"),
    ],
)
def test_bad_input_exits_with_2_and_names_the_cause(cli, line, cause):
    out, err = cli(line, 2)
    assert not out
    assert cause in err


@pytest.mark.parametrize("error", [pl.exceptions.PanicException("boom"), MemoryError("boom")])
def test_no_error_exits_with_the_status_of_a_failed_check(cli, monkeypatch, error):
    def fail():
        raise error

    monkeypatch.setattr(const, "losses", fail, raising=False)
    assert cli("losses", 2).err == f"{type(error).__name__}: boom\n"


def test_times_a_nanosecond_apart_stay_apart(cli):
    ticks = pl.Series([1, 2])
    keys = {"at": ticks.cast(pl.Datetime("ns")), "wait": ticks.cast(pl.Duration("ns"))}
    pl.DataFrame({**keys, "y": 0}).write_parquet("t.parquet")
    line = "best t.parquet --target y --by at --by wait --loss mse --format"
    assert [row.split(",")[:2] for row in cli(f"{line} csv").out.splitlines()[1:]] == [
        ["1970-01-01T00:00:00.000000001", "0.000000001"],
        ["1970-01-01T00:00:00.000000002", "0.000000002"],
    ]
    assert "1970-01-01 00:00:00.000000002  2ns" in cli(f"{line} table").out


def test_best_gives_confidence_intervals(cli):
    cli("best models.csv --target y --by g --loss mae --confidence 0.9 --output out.parquet")
    want = const.best_by(models(), "y", "mae", by="g", confidence=0.9)
    assert_frame_equal(pl.read_parquet("out.parquet"), want)
    assert want["lower"].count() == 4


def test_a_file_is_replaced_only_by_a_complete_one(tmp_path):
    path = tmp_path / "out.csv"
    path.write_text("old")
    path.chmod(0o600)

    def interrupted():
        with replacing(path) as draft:
            draft.write_text("half")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        interrupted()
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]
    Destination(format="csv", path=path).write(pl.DataFrame({"new": [1]}))
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("new\n1\n", 0o600)


def test_validate_counts_its_checks(cli):
    checks = json.loads(cli(f"{VALIDATE} --format json").out)
    assert (checks[0]["reference"], checks[0]["ok"]) == ("5.5", True)
    count = len(checks)
    assert cli(VALIDATE).err == f"{count} of {count} checks agree (reference: {count}).\n"


def test_validate_exits_with_1_and_lists_a_planted_fault(cli, monkeypatch):
    real = engines.on_polars
    monkeypatch.setattr(engines, "on_polars", lambda rows, *a: real(rows.drop("weight"), *a))
    first = cli(VALIDATE, 1).out.splitlines()[2].split()
    assert first == ["a", "mae", "best", "2.0", "5.5", "5.5", "reference", "False"]


def test_sql_prints_a_script_that_duckdb_runs(cli):
    with duckdb.connect() as con:
        con.execute(cli("sql").out)
        assert con.sql("SELECT const_best(sales, 'mae') FROM 'shops.csv'").fetchall() == [(3.5,)]


@pytest.mark.parametrize("options", [["--temp"], ["", "--remove"]])
def test_sql_can_leave_a_database_as_it_was(cli, options):
    with duckdb.connect("my.db", config={"storage_compatibility_version": "latest"}) as con:
        con.execute(cli(f"sql {options[0]}").out)
        assert con.sql("SELECT const_best(2, 'mae')").fetchall() == [(2,)]
        for option in options[1:]:
            con.execute(cli(f"sql {option}").out)
    with duckdb.connect("my.db") as con:
        assert not con.sql("FROM duckdb_functions() WHERE NOT internal").fetchall()


def test_losses_lists_the_catalogue(cli):
    assert json.loads(cli("losses --format json").out) == const.losses().to_dicts()


def test_help_loads_no_heavy_library():
    started = [sys.executable, "-X", "importtime", *PROGRAM[1:], "--help"]
    done = subprocess.run(started, capture_output=True, text=True, check=True)
    assert "report" in done.stdout
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "polars" in loaded
    assert not loaded & {"duckdb", "numba", "numpy", "pyarrow", "altair"}


def test_a_bad_row_far_down_ends_the_program_with_one_line(cli):
    Path("shops.csv").write_bytes(b"shop,sales\n" + b"a,1\n" * 5_000 + b"\xa9 2024\n")
    done = subprocess.run([*PROGRAM, *BEST.split()], capture_output=True, text=True, timeout=60)
    [message] = done.stderr.splitlines()
    assert (done.returncode, "--encoding cp1252" in message) == (2, True)


@pytest.mark.parametrize("arguments", [BEST, "--help"])
def test_a_closed_pipe_ends_the_program_quietly_and_leaves_no_copy(cli, tmp_path, arguments):
    (scratch := tmp_path / "scratch").mkdir()
    reader, writer = os.pipe()
    os.close(reader)
    line, env = [*PROGRAM, *arguments.split()], os.environ | {"TMPDIR": str(scratch)}
    done = subprocess.run(line, stdout=writer, stderr=subprocess.PIPE, env=env)
    os.close(writer)
    assert (done.returncode, done.stderr, [*scratch.iterdir()]) == (141, b"", [])


@pytest.mark.skipif(os.name != "posix", reason="needs a pseudo-terminal")
def test_on_a_terminal_progress_shows_and_control_characters_do_not(cli):
    Path("[b]x.csv").write_text("shop,sales\n\x1b]0;title\x07,1\n")
    reader, terminal = os.openpty()
    line = shlex.split(BEST.replace("shops", "[b]x") + " --format csv")
    env = os.environ | {"TERM": "xterm"}
    subprocess.run([*PROGRAM, *line], stdout=terminal, stderr=terminal, env=env, check=True)
    os.close(terminal)
    shown = b""
    while b",mse," not in shown:
        shown += os.read(reader, 65536)
    os.close(reader)
    assert b"Reading [b]x.csv" in shown
    assert rb"\x1b]0;title\x07" in shown
