"""The commands: their results, formats, messages and exit statuses."""

import json
import os
import shlex
import subprocess
import sys
from datetime import date, timedelta
from pathlib import Path

import duckdb
import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import polars_const as const
from polars_const.cli import output, run
from polars_const.validation import engines

PROGRAM = [sys.executable, "-c", "from polars_const.cli import main; main()"]
BEST = "best shops.csv --target sales --by shop --loss mse"
REPORT = "report models.csv --target y --loss mse"
VALIDATE = "validate shops.csv --target sales --by shop --weight w --loss mae"


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Run a command line among the sample files, check its status, and give its two streams."""
    monkeypatch.chdir(tmp_path)
    Path("shops.csv").write_text("shop,sales,w\nb,5,1\na,1,1\na,2,1\na,9,2\n")
    models().write_csv("models.csv")

    def call(line, status=0):
        got = run(shlex.split(line))
        streams = capsys.readouterr()
        assert got == status, streams.err
        return streams

    return call


def models():
    rng, g = np.random.default_rng(0), np.arange(200) % 4
    y = 10 * g + rng.normal(size=200)
    frame = pl.DataFrame({"g": g, "y": y, "day": np.arange(200) // 10, "w": rng.uniform(1, 2, 200)})
    return frame.with_columns(
        good=(y + 10 * g) / 2, same=10 * g + rng.normal(0, 0.15, 200), bad=10.0 * g + 3
    )


def test_best_prints_a_table_with_a_groups_losses_together(cli):
    assert cli(f"{BEST} --loss pinball:q=0.25 --weight w") == (
        "shop  loss            rows  best    score\n"
        "─────────────────────────────────────────\n"
        "a     mse                3  5.25  14.1875\n"
        "a     pinball:q=0.25     3   1.5   1.0625\n"
        "b     mse                1     5        0\n"
        "b     pinball:q=0.25     1     5        0\n",
        "",
    )


@pytest.mark.parametrize("format", ["csv", "json", "ndjson", "parquet"])
def test_output_takes_its_format_from_the_extension(cli, format):
    name = "out." + {"ndjson": "jsonl", "parquet": "pq"}.get(format, format)
    assert cli(f"{BEST} --output {name}") == ("", "")
    rows = getattr(pl, f"read_{format}")(name).rows()
    assert rows == [("a", "mse", 3, 4, pytest.approx(38 / 3, rel=1e-14)), ("b", "mse", 1, 5, 0)]


def test_labels_shares_and_costs(cli):
    line = "best shops.csv --target shop --format json --loss"
    costs = shlex.quote("cost:costs={'a': {'a': 0, 'b': 1}, 'b': {'a': 9, 'b': 0}}")
    assert json.loads(cli(f"{line} gini").out)[0]["best"] == {"a": 0.75, "b": 0.25}
    found = [
        row["best"] for row in json.loads(cli(f"{line} accuracy --loss {costs} --loss gini").out)
    ]
    assert found == ["a", "b", '{"a": 0.75, "b": 0.25}']


def test_json_tells_nan_from_null(cli):
    Path("shops.csv").write_text("shop,sales\na,nan\nb,\n")
    assert [row["best"] for row in json.loads(cli(f"{BEST} --format json").out)] == ["NaN", None]


def test_temporal_columns_come_from_parquet(cli):
    waits = [timedelta(seconds=1), timedelta(seconds=2)]
    pl.DataFrame({"day": date(2024, 1, 2), "wait": waits}).write_parquet("t.parquet")
    out = cli("best t.parquet --target wait --by day --loss mse --format csv").out
    assert out.splitlines()[1] == "2024-01-02,mse,2,1.5,0.25"


def test_a_key_may_share_a_result_columns_name(cli):
    Path("a.csv").write_text("loss,rows,y\nfire,1,2\n")
    out = cli("best a.csv --target y --by loss --by rows --loss mse --format csv").out
    assert out == "loss_key,rows_key,loss,rows,best,score\nfire,1,mse,1,2.0,0.0\n"


def test_csv_output_holds_no_formula(cli):
    Path("a.csv").write_text("=k,y\n=1+1,-1\n@a,-1\n-2,-1\n-2+x,-1\n")
    out = cli("best a.csv --target y --by =k --loss mse --format csv").out
    table = pl.read_csv(out.encode())
    assert table["'=k"].to_list() == ["-2", "'-2+x", "'=1+1", "'@a"]
    assert table["best"].to_list() == [-1] * 4


@pytest.mark.parametrize(("yes", "no"), [("true", "false"), ("1", "0")])
def test_labels_spelt_differently_in_a_prediction_stop_the_run(cli, yes, no):
    Path("a.csv").write_text("y,p\n" + f"True,{yes}\nFalse,{no}\n" * 5)
    assert "Spell them alike" in cli("report a.csv --target y --pred p --loss accuracy", 2).err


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
        (REPORT, "give --pred or --by"),
        ("validate shops.csv", "--target and --loss"),
        ("best shops.csv", "--target"),
    ],
)
def test_bad_input_exits_with_2_and_names_the_cause(cli, line, cause):
    out, err = cli(line, 2)
    assert not out
    assert cause in err


def test_a_file_is_replaced_only_by_a_complete_one(tmp_path):
    path = tmp_path / "out.csv"
    path.write_text("old")
    path.chmod(0o600)

    def interrupted():
        with output.replacing(path) as draft:
            draft.write_text("half")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        interrupted()
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]
    output.write(pl.DataFrame({"new": [1]}), "csv", path)
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("new\n1\n", 0o600)


@pytest.mark.parametrize(
    ("options", "keywords"),
    [
        ("--weight w --folds 3 --seed 4", {"weight": "w", "folds": 3, "seed": 4}),
        ("--segment g --cluster day --prior 2", {"segments": "g", "cluster": "day", "prior": 2}),
        ("--train train.parquet --folds day", {"train": models().head(90), "folds": "day"}),
    ],
)
def test_report_equals_the_library(cli, options, keywords):
    models().head(90).select(pl.col("g").cast(pl.Int8), "y", "day").write_parquet("train.parquet")
    cli(f"{REPORT} --pred good --pred bad --by g {options} --output out.parquet")
    want = const.report(models(), "y", "mse", pred=["good", "bad"], by="g", **keywords)
    assert_frame_equal(pl.read_parquet("out.parquet"), want, rel_tol=1e-12)


def test_report_says_whether_each_model_beats_the_noise(cli):
    good, same, bad = cli(f"{REPORT} --by g --pred good --pred same --pred bad").err.splitlines()
    assert good.startswith("Model 'good' beats the constant per g by more than the noise: skill +7")
    assert same.startswith("Model 'same' does not differ from the constant per g by more than")
    assert bad.startswith("Model 'bad' is worse than the constant per g by more than")
    assert cli(f"{REPORT} --by g").err.startswith("The constant per g beats the global constant")


@pytest.mark.parametrize(
    ("rows", "loss", "words"),
    [
        ("0,1\n0,2\n", "mse", "no skill figure: the baseline makes no error"),
        ("1,1\n0,2\n", "poisson", "no skill figure: the baseline's loss is infinite"),
        ("1,\n2,\n", "mse", "no skill figure: every row has a null"),
        ("1,nan\n2,1\n", "mse", "no skill figure: a target or a prediction is NaN"),
        ("1,inf\n2,1\n", "mse", "its loss is infinite on 1 of the rows"),
        ("1,0\n2,0\n", "max_error", "the noise is unknown"),
    ],
)
def test_report_says_why_a_figure_is_missing(cli, rows, loss, words):
    Path("train.csv").write_text("y\n0\n0\n")
    Path("test.csv").write_text(f"y,p\n{rows}")
    line = f"report test.csv --train train.csv --target y --pred p --loss {loss} --min-skill 0.1"
    assert words in cli(line, 1).err


def test_min_skill_fails_if_any_model_falls_short(cli):
    cli(f"{REPORT} --by g --pred good --min-skill 0.5")
    out, err = cli(f"{REPORT} --by g --pred good --pred same --min-skill 0.5", 1)
    assert "the skill of 'same' does not reach 0.5" in err
    assert len(out.splitlines()) == 4


def test_labels_and_keys_match_across_columns_and_files(cli):
    Path("train.csv").write_text("g,y\n7,1\n007,0\n007,0\n")
    Path("test.csv").write_text("g,y,p\n7,1,1.0\n7,0,0.0\n7,1,1.0\n7,1,0.0\n")
    line = "report test.csv --train train.csv --target y --pred p --by g --prior 0 --loss accuracy"
    out, err = cli(f"{line} --format json")
    [row] = json.loads(out)
    assert (row["score"], row["baseline_score"], row["fallback_rows"]) == (0.75, 0.75, 0)
    assert "The values of column 'g' mix text" in err


def test_report_saves_a_chart(cli):
    cli(f"{REPORT} --pred good --segment g --plot skill.png")
    assert Path("skill.png").read_bytes().startswith(b"\x89PNG")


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


def test_losses_lists_the_catalogue(cli):
    assert json.loads(cli("losses --format json").out) == const.losses().to_dicts()


def test_help_loads_no_heavy_library():
    started = [sys.executable, "-X", "importtime", *PROGRAM[1:], "--help"]
    done = subprocess.run(started, capture_output=True, text=True, check=True)
    assert "report" in done.stdout
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "polars" in loaded
    assert not loaded & {"duckdb", "numba", "numpy", "pyarrow", "altair"}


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
