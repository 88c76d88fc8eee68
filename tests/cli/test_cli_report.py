"""`report` and `rank-keys`: each option reaches the library, and no slip flatters a model."""

import json
from pathlib import Path

import numpy as np
import openpyxl
import polars as pl
import pytest
from cli_support import models
from polars.testing import assert_frame_equal

import polars_const as const

REPORT = "report models.csv --target y --loss mse"
TRAIN = models().head(90)


@pytest.mark.parametrize(
    ("options", "keywords"),
    [
        ("--weight w --folds 3 --seed 4", {"weight": "w", "folds": 3, "seed": 4}),
        ("--segment g --cluster day --prior 2", {"segments": "g", "cluster": "day", "prior": 2}),
        ("--cluster day --cluster g", {"cluster": ["day", "g"]}),
        ("--train train.parquet --folds day", {"train": TRAIN, "folds": "day"}),
        ("--loss mae", {"loss": ["mse", "mae"]}),
        ("--baseline same", {"baseline": "same"}),
        ("--baseline same --baseline w", {"baseline": ["same", "w"]}),
        ("--forward day --gap 2", {"folds": const.forward("day", gap=2)}),
        ("--offset w", {"offset": "w"}),
        ("--forward day", {"folds": const.forward("day")}),
        ("--forward day --blocks 5 --window 2", {"folds": const.forward("day", 5, 2)}),
        ("--forward day --window all", {"folds": const.forward("day", window=None)}),
        ("--forward day --window auto", {"folds": const.forward("day", window="auto")}),
        ("--by day --crossed", {"by": const.crossed("g", "day")}),
        ("--by w:bins=3", {"by": ["g", const.bins("w", 3)]}),
        ("--segment w:edges=1.2,1.5", {"segments": const.bins("w", [1.2, 1.5])}),
    ],
)
def test_report_equals_the_library(cli, options, keywords):
    TRAIN.select(pl.col("g").cast(pl.Int8), "y", "day").write_parquet("train.parquet")
    cli(f"{REPORT} --pred good --pred bad --by g {options} --output out.parquet")
    given = {"loss": "mse", "pred": ["good", "bad"], "by": "g"} | keywords
    want = const.report(models(), "y", **given)
    assert_frame_equal(pl.read_parquet("out.parquet"), want, rel_tol=1e-12)


def test_a_saved_baseline_brings_its_keys_bins_and_offset(cli):
    as_text = pl.col("g").cast(pl.String)
    by = ["g", const.bins("day", 2)]
    base = const.fit(TRAIN.with_columns(as_text), "y", "mse", by=by, offset="w")
    base.save("base.parquet")
    cli(f"{REPORT} --pred good --train base.parquet --output out.parquet")
    want = const.report(models().with_columns(as_text), "y", "mse", pred="good", train=base)
    assert_frame_equal(pl.read_parquet("out.parquet"), want, rel_tol=1e-12)


def test_dates_in_another_spelling_need_their_format(cli):
    date = pl.date(2024, 1, 25) + pl.duration(days="day")
    models().with_columns(day=date.dt.strftime("%d/%m/%Y")).write_csv("dated.csv")
    line = "--target y --loss mse --pred good --by g --forward day"
    assert "--time-format" in cli(f"report dated.csv {line}", 2).err
    assert cli(f"report dated.csv {line} --time-format %d/%m/%Y") == cli(
        f"report models.csv {line}"
    )


def test_quantile_losses_pair_with_predictions_and_are_named(cli):
    line = "report models.csv --target y --loss pinball:q=0.1 --pred good --loss pinball:q=0.9"
    out, err = cli(f"{line} --pred bad")
    pairs = [["good", "pinball:q=0.1"], ["bad", "pinball:q=0.9"]]
    assert [row.split()[:2] for row in out.splitlines()[2:]] == pairs
    assert "Under pinball:q=0.1, 'good'" in err
    assert "Under pinball:q=0.9, 'bad'" in err
    assert len(json.loads(cli(f"{line} --format json").out)) == 2


@pytest.mark.parametrize(("labels", "classes"), [("ab", "a --classes b"), ([7, 3], "7,3")])
def test_a_column_of_probabilities_for_each_class(cli, labels, classes):
    rows = {"y": [*labels] * 10, "p": [0.9, 0.3] * 10, "q": [0.1, 0.7] * 10}
    pl.DataFrame(rows).write_csv("a.csv")
    line = f"report a.csv --target y --loss gini --classes {classes} --format json"
    found = json.loads(cli(f"{line} --pred p --pred q --pred q --pred p").out)
    assert {row["model"]: row["score"] for row in found} == pytest.approx(
        {"p, q": 0.1, "q, p": 1.3}
    )


def test_the_sentences_are_the_librarys(cli):
    want = const.verdict(const.report(models(), "y", "mse", pred=["good", "bad"], by="g"))
    assert cli(f"{REPORT} --by g --pred good --pred bad").err.splitlines() == [*want.findings]


def test_each_limit_of_the_gate(cli):
    assert "Passed" in cli(f"{REPORT} --by g --pred good --min-skill 0.5").err
    out, err = cli(f"{REPORT} --by g --pred good --pred same --min-skill 0.5", 1)
    assert "Failed: under mse, 'same' has a skill of" in err
    assert len(out.splitlines()) == 4
    cli(f"{REPORT} --by g --pred good --confidence 0.95")
    assert (
        "as low as"
        in cli(f"{REPORT} --by g --pred same --min-skill -0.03 --confidence 0.999", 1).err
    )
    models().filter(g=0).write_csv("train.csv")
    line = f"{REPORT} --by g --pred good --train train.csv"
    assert "75.0% of the rows took a parent's constant" in cli(f"{line} --min-skill 0", 1).err
    cli(f"{line} --max-fallback 0.8")


def test_without_confidence_the_gate_is_on_the_skill_itself(cli):
    models().head(16).write_csv("few.csv")
    line = "report few.csv --target y --loss mse --pred good --min-skill 0.5"
    assert "no lower bound" in cli(line, 1).err
    assert "Passed" in cli(f"{line} --confidence none").err


def test_the_summary_is_the_verdict_even_if_the_gate_fails(cli):
    want = const.verdict(const.report(models(), "y", "mse", pred="bad", by="g"), min_skill=0.1)
    line = f"{REPORT} --by g --pred bad --min-skill 0.1 --summary"
    cli(f"{line} summary.md", 1)
    assert Path("summary.md").read_text("utf-8").strip() == want.to_markdown().strip()
    cli(f"{line} summary.JSON", 1)
    saved = json.loads(Path("summary.JSON").read_text("utf-8"))
    assert (saved["passed"], saved.keys()) == (False, want.to_dict().keys())


def test_the_table_names_each_of_several_rivals(cli):
    out = cli(f"{REPORT} --pred good --baseline same --baseline bad").out
    header, _, first, second = out.splitlines()
    assert header.split()[:2] == ["model", "baseline"]
    assert "same" in first
    assert "bad" in second


@pytest.mark.parametrize(("train", "window"), [("history.csv", 2), ("history.csv", "auto")])
def test_a_backtest_fits_on_train_up_to_each_cutoff(cli, train, window):
    history = models().with_columns(day=pl.date(2024, 1, 1) + pl.duration(days="day"))
    backtest = history.tail(100).with_columns(cutoff=pl.col("day") - pl.duration(days=2))
    history.write_csv("history.csv")
    backtest.write_csv("backtest.csv")
    line = "report backtest.csv --target y --loss mae --pred good --by g --output out.parquet"
    cli(f"{line} --train {train} --forward day --cutoff cutoff --window {window}")
    rows = pl.read_csv(train, try_parse_dates=True)
    folds = const.forward("day", window=window, cutoff="cutoff")
    want = const.report(backtest, "y", "mae", pred="good", by="g", train=rows, folds=folds)
    assert_frame_equal(pl.read_parquet("out.parquet"), want, rel_tol=1e-12)


def test_a_model_that_leaves_out_nearly_every_row_fails_the_gate(cli):
    models().with_columns(pl.when(pl.int_range(200) < 2).then("y").alias("good")).write_csv("a.csv")
    line = "report a.csv --target y --loss mae --by g --pred good --min-skill 0.05"
    assert "Rows without its prediction: 198." in cli(line, 1).err
    assert "Rows not scored: 198." in cli(f"{line} --missing skip", 1).err


@pytest.mark.parametrize("options", ["", "--as-written"])
def test_keys_in_another_case_in_one_file_are_an_error(cli, options):
    shops = models().with_columns(g=pl.format("Shop {}", "g"))
    shops.write_csv("train.csv")
    shops.with_columns(pl.col("g").str.to_lowercase()).write_csv("test.csv")
    line = f"report test.csv --train train.csv --target y --loss mae --by g --pred bad {options}"
    err = cli(line, 2).err
    assert "Shop " in err
    assert "shop " in err


@pytest.mark.parametrize(("yes", "no"), [("true", "false"), ("1", "0")])
def test_labels_spelt_differently_in_a_prediction_stop_the_run(cli, yes, no):
    Path("a.csv").write_text("y,p\n" + f"True,{yes}\nFalse,{no}\n" * 5)
    assert "Spell them alike" in cli("report a.csv --target y --pred p --loss accuracy", 2).err


def test_labels_and_keys_match_across_columns_and_files(cli):
    Path("train.csv").write_text("g,y\n7,1\n007,0\n007,0\n")
    Path("test.csv").write_text("g,y,p\n7,1,1.0\n7,0,0.0\n7,1,1.0\n7,1,0.0\n")
    line = "report test.csv --train train.csv --target y --pred p --by g --prior 0 --loss accuracy"
    out, err = cli(f"{line} --format json")
    [row] = json.loads(out)
    assert (row["score"], row["baseline_score"], row["fallback_rows"]) == (0.75, 0.75, 0)
    assert "The values of 'g' mix text" in err


@pytest.mark.parametrize(
    "line", [f"{REPORT} --pred good --segment g", "rank-keys models.csv --target y --loss mse"]
)
def test_a_chart_is_saved_and_names_its_loss(cli, line):
    cli(f"{line} --plot chart.svg")
    assert "under mse" in Path("chart.svg").read_text("utf-8")


@pytest.mark.parametrize(
    ("options", "keys", "keywords"),
    [
        ("", ["g", "day", "w", "good", "same", "bad"], {}),
        (
            "--pred bad --weight w --by g",
            ["day", "good", "same"],
            {"pred": "bad", "weight": "w", "by": "g"},
        ),
        ("--key g --offset w", ["g"], {"offset": "w"}),
        ("--key g --key w --forward day", ["g", "w"], {"folds": const.forward("day")}),
        ("--key g --train train.csv --cluster day", ["g"], {"train": TRAIN, "cluster": "day"}),
    ],
)
def test_rank_keys_equals_the_library(cli, options, keys, keywords):
    TRAIN.write_csv("train.csv")
    cli(f"rank-keys models.csv --target y --loss mae {options} --output out.parquet")
    want = const.rank_keys(models(), "y", "mae", keys, **keywords).with_columns(loss=pl.lit("mae"))
    assert_frame_equal(pl.read_parquet("out.parquet"), want, rel_tol=1e-9)


def test_rank_keys_bins_numbers_and_dates_however_they_are_written(cli):
    day = np.arange(300)
    cells = (f"{d},{d / 4:.2f},{np.datetime64('2024-01-01') + d},{d:05}" for d in day)
    Path("a.csv").write_text("y,price,date,code\n5,NA,NA,NA\n" + "\n".join(cells))
    found = json.loads(cli("rank-keys a.csv --target y --loss mse --format json").out)
    assert {row["key"]: row["groups"] for row in found} == {"price": 11, "date": 11, "code": 301}


def test_the_rows_that_are_scored_are_never_the_training_rows(cli):
    line = "--target y --loss mse --pred good --by g"
    assert "the very rows" in cli(f"report models.csv {line} --train ./models.csv", 2).err
    book = openpyxl.Workbook()
    for title, frame in {"Test": models(), "Train": TRAIN}.items():
        sheet = book.create_sheet(title)
        for row in (frame.columns, *frame.rows()):
            sheet.append(row)
    book.save("a.xlsx")
    both = f"report a.xlsx {line} --sheet Test --train a.xlsx"
    assert "--train-sheet" in cli(both, 2).err
    assert "the backtest's own sheet" in cli(f"{both} --forward day --cutoff w", 2).err
    TRAIN.write_csv("train.csv")
    assert cli(f"{both} --train-sheet Train") == cli(f"report models.csv {line} --train train.csv")


def test_a_set_of_quantiles_is_one_model_and_so_is_its_rival(cli):
    line = "report models.csv --target y --loss pinball --quantiles 0.1,0.9 --by g"
    line += " --pred same --pred bad --baseline w --baseline good --output"
    cli(f"{line} out.parquet")
    given = {"pred": {"same, bad": ["same", "bad"]}, "baseline": {"w, good": ["w", "good"]}}
    want = const.report(models(), "y", "pinball", q=[0.1, 0.9], by="g", **given)
    assert_frame_equal(pl.read_parquet("out.parquet"), want, rel_tol=1e-12)
    cli(f"{line} out.csv")
    [coverage] = pl.read_csv("out.csv")["coverage"]
    assert json.loads(coverage) == pytest.approx(want["coverage"][0].to_list())


def test_the_gate_counts_the_segments_that_lose(cli):
    mostly_good = pl.when(g=0).then(pl.col("y") + 2).otherwise("y")
    models().with_columns(good=mostly_good).write_csv("a.csv")
    line = "report a.csv --target y --loss mae --pred good --by g --segment g --min-skill -1"
    cli(f"{line} --max-losers 1")
    assert "Failed" in cli(f"{line} --max-losers 0", 1).err


def test_the_positive_label_holds_for_the_training_rows_too(cli):
    Path("train.csv").write_text("y\nYes\nNo\nNo\nNo\n")
    Path("test.csv").write_text("y,p\nNo,0.5\n")
    line = "report test.csv --train train.csv --target y --pred p --loss brier --positive Yes"
    [row] = json.loads(cli(f"{line} --format json").out)
    assert (row["score"], row["baseline_score"]) == (0.25, 0.0625)


def test_going_forward_through_no_rows_is_refused(cli):
    Path("a.csv").write_text("day,y,p\n")
    assert "no rows" in cli("report a.csv --target y --pred p --loss mae --forward day", 2).err


@pytest.mark.parametrize(
    ("options", "keys", "keywords"),
    [
        ("", ["g", "day", "w"], {}),
        (
            "--key g --weight w --cluster day --depth 1 --top 1",
            ["g"],
            {"weight": "w", "cluster": "day", "depth": 1, "top": 1},
        ),
    ],
)
def test_find_segments_equals_the_library(cli, options, keys, keywords):
    rows = models().select("g", "y", "day", "w", off=pl.col("same") + 5 * (pl.col("g") == 2))
    rows.write_csv("a.csv")
    cli(f"find-segments a.csv --target y --loss mse --pred off {options} --output out.parquet")
    want = const.find_segments(rows, "y", "mse", keys, pred="off", **keywords)
    assert len(want) == 1
    assert_frame_equal(pl.read_parquet("out.parquet"), want, rel_tol=1e-9)


def test_find_segments_says_when_there_is_none(cli):
    line = "find-segments models.csv --target y --loss mse --pred same --key g --format json"
    out, err = cli(line)
    assert (json.loads(out), err) == ([], "No segment is off by more than chance allows.\n")
