"""`fit` and `predict`: a baseline is fitted once, and its keys are found in any later file."""

import json
from datetime import date
from pathlib import Path

import duckdb
import polars as pl
import pytest
from cli_support import models
from polars.testing import assert_frame_equal

import polars_const as const

FIT = "fit shops.csv --target sales --loss mae --by shop --prior 0 --output base.parquet"


@pytest.mark.parametrize(
    ("options", "keywords"),
    [
        ("--weight w --folds 3 --seed 2", {"weight": "w", "folds": 3, "seed": 2}),
        ("--by w:bins=2 --prior 4", {"by": ["g", const.bins("w", 2)], "prior": 4}),
        ("--by w:bins=2 --crossed", {"by": const.crossed("g", const.bins("w", 2))}),
        (
            "--by day --crossed --no-interactions --prior auto",
            {"by": const.crossed("g", "day", interactions=False)},
        ),
        ("--offset w --forward day", {"offset": "w", "folds": const.forward("day")}),
    ],
)
def test_fit_and_predict_equal_the_library(cli, options, keywords):
    cli(f"fit models.csv --target y --loss mse --by g {options} --output base.parquet")
    want = const.fit(models(), "y", "mse", **{"by": "g", "prior": "auto"} | keywords)
    assert_frame_equal(const.load("base.parquet").table, want.table)
    cli("predict models.csv --train base.parquet --output out.parquet")
    scored = pl.read_csv("models.csv", infer_schema=False).with_columns(want.predict(models()))
    assert_frame_equal(pl.read_parquet("out.parquet"), scored)


def test_predict_copies_the_other_columns(cli):
    cli(FIT)
    Path("new.csv").write_text("id,shop,price,note\n007,b,1.50,NA\n008,new,2,=1\n")
    line = "predict new.csv --train base.parquet --format"
    want = "id,shop,price,note,constant\n007,b,1.50,NA,5.0\n008,new,2,'=1,3.5\n"
    counts = "Rows: 2. Fallbacks, which have a key that the baseline never saw: 1.\n"
    assert cli(f"{line} csv") == (want, counts)
    first = {"id": "007", "shop": "b", "price": "1.50", "note": "NA", "constant": 5}
    assert json.loads(cli(f"{line} json").out)[0] == first


@pytest.mark.parametrize(
    ("fitted", "written"),
    [
        (["007", "7"], "7"),
        (["x", " cafe\u0301 "], "caf\xe9"),
        ([1.5, 2.0], "2"),
        ([1, 2], "2.0"),
        (["a", "=b"], "'=b"),
        ([False, True], "TRUE"),
        ([date(2024, 1, 2), date(2024, 1, 3)], "3 Jan 2024"),
    ],
)
def test_text_finds_a_key_of_any_type_or_spelling(cli, fitted, written):
    rows = pl.DataFrame({"rows": fitted, "y": [0, 8]})
    const.fit(rows, "y", "mse", by="rows", prior=0).save("base.parquet")
    Path("new.csv").write_text(f"ROWS\n{written}\n", "utf-8")
    [row] = json.loads(cli("predict new.csv --train base.parquet --format json").out)
    assert row["constant"] == 8


@pytest.mark.parametrize(("loss", "perfect"), [("accuracy", 1), ("gini", 0)])
def test_text_finds_a_label_with_other_spaces(cli, loss, perfect):
    const.fit(pl.DataFrame({"g": "a", "y": " yes"}), "y", loss, by="g").save("base.parquet")
    Path("new.csv").write_text("g,y\na,yes\n")
    line = f"report new.csv --target y --loss {loss} --train base.parquet --format json"
    assert json.loads(cli(line).out)[0]["score"] == perfect


def test_dates_find_keys_that_were_fitted_as_text(cli):
    Path("shops.csv").write_text("shop,sales\n2024-01-02,0\n2024-01-03,8\n")
    cli(FIT)
    pl.DataFrame({"shop": date(2024, 1, 3)}).write_parquet("new.parquet")
    [row] = json.loads(cli("predict new.parquet --train base.parquet --format json").out)
    assert row == {"shop": "2024-01-03", "constant": 8}


def test_fitted_keys_that_differ_only_in_spaces_stop_the_run(cli):
    rows = pl.DataFrame({"shop": ["a", " a"], "y": [0, 8]})
    const.fit(rows, "y", "mse", by="shop", prior=0).save("base.parquet")
    assert "' a' and 'a' in 'shop'" in cli("predict shops.csv --train base.parquet", 2).err


def test_the_history_and_the_new_file_may_be_written_differently(cli):
    Path("shops.csv").write_bytes("shop;sales\ncafé;1,5\nb;7\n".encode("cp1252"))
    cli(f"{FIT} --encoding cp1252 --decimal-comma")
    Path("new.csv").write_text("shop,sales,p\ncafé,2.5,2\n", "utf-8")
    line = "report new.csv --target sales --loss mae --pred p --train base.parquet --format json"
    assert json.loads(cli(line).out)[0]["baseline_score"] == 1


def test_what_fit_and_predict_refuse(cli):
    assert "a baseline is a .parquet file" in cli(FIT.replace(".parquet", ".csv"), 2).err
    assert "not a saved baseline" in cli("predict shops.csv --train models.csv", 2).err
    cli(FIT)
    line = "predict shops.csv --train base.parquet --output"
    assert "it is an input file" in cli(f"{line} base.parquet", 2).err
    cli(f"{line} scored.csv")
    assert "a column named 'constant'" in cli("predict scored.csv --train base.parquet", 2).err


def test_two_baselines_are_applied_in_turn(cli):
    cli(FIT)
    cli("fit shops.csv --target sales --loss mse --output global.parquet")
    cli("predict shops.csv --train base.parquet --name median --output one.csv")
    out = cli("predict one.csv --train global.parquet --name mean --format csv").out
    assert out.splitlines()[:2] == ["shop,sales,w,median,mean", "b,5,1,5.0,4.25"]


@pytest.mark.parametrize("fitted", [[0, 1, 2], [0, 1, None]])
def test_text_that_is_no_integer_is_an_unseen_key_and_stays_as_written(cli, fitted):
    rows = pl.DataFrame({"shop": fitted, "y": [0, 3, 9]})
    const.fit(rows, "y", "mse", by="shop", prior=0).save("base.parquet")
    Path("new.csv").write_text("Shop\n01\n 0 \nX9\n")
    out, err = cli("predict new.csv --train base.parquet --format csv")
    assert out == "Shop,constant\n01,3.0\n 0 ,0.0\nX9,4.0\n"
    assert "text such as 'X9' counts as an unseen key" in err
    assert err.endswith("never saw: 1.\n")


def test_our_own_csv_reads_back_to_the_same_keys(cli):
    keys = ["-", "=a", "\tb", "@c", "plain"] * 4
    pl.DataFrame({"-shop": keys, "y": range(20)}).write_parquet("rows.parquet")
    cli("fit rows.parquet --target y --loss mse --by=-shop --prior 0 --output base.parquet")
    cli("predict rows.parquet --train base.parquet --output scored.csv")
    assert Path("scored.csv").read_text().startswith("'-shop,y,constant\n'-,0,")
    line = "report scored.csv --target y --loss mse --pred constant --train base.parquet"
    [row] = json.loads(cli(f"{line} --format json").out)
    assert (row["skill"], row["fallback_rows"]) == (0, 0)


def test_show_gives_the_table_or_the_query(cli):
    cli(FIT)
    base = const.load("base.parquet")
    assert cli("show base.parquet").out.splitlines()[2].split()[:4] == ["a", "3", "3", "2"]
    cli("show base.parquet --output tariff.csv")
    assert_frame_equal(pl.read_csv("tariff.csv"), base.table, check_dtypes=False)
    query = cli("show base.parquet --sql shops").out
    cli("show base.parquet --sql shops --output priced.sql")
    assert Path("priced.sql").read_text("utf-8") == query
    with duckdb.connect() as con:
        con.execute("CREATE VIEW shops AS FROM 'shops.csv'")
        found = con.sql(query).select("sales, constant").order("sales").fetchall()
    assert found == [(1, 2), (2, 2), (5, 5), (9, 2)]
