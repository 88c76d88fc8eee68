"""Files as people save them give the clean file's result, or a message that names the cause."""

import gzip
import json
import tempfile
from pathlib import Path

import polars as pl
import pytest

from polars_const.cli import run
from polars_const.cli.reading import Dialect, scan

CLEAN = "shop,sales\nnorth,1.5\nnorth,2.5\nsouth,1200\n"
MEANS = [("north", 2, 2.0), ("south", 1, 1200.0)]


@pytest.fixture
def best(tmp_path, monkeypatch, capsys):
    """Run `best` on `content`: (key, rows, best) per group, or None, and the messages."""
    monkeypatch.chdir(tmp_path)

    def call(content, *more, file="a.csv", target="sales", by="shop", loss="mse"):
        if content is not None:
            Path(file).write_bytes(content if isinstance(content, bytes) else content.encode())
        options = [f"--target={target}", f"--by={by}", f"--loss={loss}", "--format=json"]
        status = run(["best", file, *options, *more])
        out, err = capsys.readouterr()
        assert status == (0 if out else 2)
        return ([(r[by], r["rows"], r["best"]) for r in json.loads(out)] if out else None), err

    return call


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (CLEAN, []),
        ("\ufeff" + CLEAN.replace("\n", "\r\n"), []),
        (CLEAN.replace(",", ";"), []),
        (CLEAN.replace(",", "\t"), []),
        ("Sales by shop\n\n" + CLEAN, []),
        ("Sales by shop,\n,\n" + CLEAN, ["--skip=2"]),
        (CLEAN + "\n,\n,\n", []),
        (CLEAN + "north,NA\nsouth,\nsouth, NA \n", []),
        (CLEAN + "north,n/a\nsouth,-999\n", ["--null=n/a", "--null=-999"]),
        ('"shop","sales"\n"north"," 1.5"\n"north","+2.5"\n"south","1.2E3"', []),
        (CLEAN.replace(",", ";").replace(".", ","), ["--decimal-comma"]),
    ],
)
def test_saved_forms_give_the_clean_result(best, content, options):
    assert best(content, *options) == (MEANS, "")


def test_each_format_gives_the_same_result(best):
    frame = pl.read_csv(CLEAN.encode())
    frame.write_parquet("a.parquet")
    assert best(None, file="a.parquet") == (MEANS, "")
    assert best(frame.write_ndjson(), file="a.JSONL") == (MEANS, "")
    assert best(frame.write_json(), file="a.json") == (MEANS, "")
    assert best(gzip.compress(CLEAN.encode()), file="a.csv.gz") == (MEANS, "")


def test_a_glob_matches_columns_by_name(best):
    Path("1.csv").write_text("shop,sales\nnorth,1.5\nnorth,2.5\n")
    Path("2.csv").write_text("sales,shop\n1200,south\n")
    assert best(None, file="*.csv") == (MEANS, "")
    Path("3.csv").write_text("shop,other\nsouth,1\n")
    assert '"sales" is missing' in best(None, file="*.csv")[1]
    Path("4.parquet").write_text("")
    assert "the same format" in best(None, file="*")[1]


def test_a_file_name_is_not_a_pattern_or_sql(best):
    Path("it's 1.csv").write_text("shop,sales\nwrong,0\n")
    assert best(CLEAN, file="it's [1].csv") == (MEANS, "")


@pytest.mark.parametrize(
    ("content", "options", "cause"),
    [
        ('shop,sales\na,"1,200"\n', [], "column 'sales' holds \"1,200\", which is not a number"),
        ("shop;sales\na;1,5\n", [], "--decimal-comma"),
        ("shop;sales\na;1,5\na;1.200\n", ["--decimal-comma"], '"1.200"'),
        ("shop,sales\na,$5\n", [], '"$5"'),
        ("shop,sales\na,1\nb,2,5\nc,3\n", [], "as many fields as the header"),
        ('shop,sales\na,1\n"b,2\nc,3\n', [], "unclosed quote"),
        ("Shop,Sales\na,1\n", [], "the columns are 'Shop', 'Sales'"),
        ("shop,sales\né,1\n".encode("cp1252"), [], "not utf-8"),
        ("", [], "a.csv is empty"),
        (None, [], "no file matches 'a.csv'"),
    ],
)
def test_a_doubtful_file_is_refused_with_its_cause(best, content, options, cause):
    rows, message = best(content, *options)
    assert rows is None
    assert cause in message
    assert message.count("\n") == 1


def test_a_broken_file_of_another_format_is_refused(best):
    assert "Malformed JSON" in best('{"shop": "a", "sales": 1}\n{"shop"', file="a.jsonl")[1]
    assert "parquet" in best(CLEAN, file="a.parquet")[1].lower()


def test_rows_far_down_a_file_are_read_like_the_first(best):
    many = "shop,sales\n" + "1,1\n" * 100_000
    assert '"oops"' in best(many + "1,oops\n")[1]
    assert "Line: 100002" in best(many + "1,2,5\n")[1]
    rows, _ = best(many + '01,0.5\n"a,b",2\n#c,3\n')
    assert rows == [("#c", 1, 3), ("01", 1, 0.5), ("1", 100_000, 1), ("a,b", 1, 2)]
    late = '{"shop": 1}\n' * 30_000 + '{"shop": 1, "sales": 4}\n'
    assert best(late, file="a.jsonl")[0] == [(1, 1, 4)]


@pytest.mark.parametrize(
    "keys",
    [
        ["007", "7"],
        ["1.1", "1.10"],
        ["1000", "1e3"],
        ["12345678901234567890", "12345678901234567891"],
        ["01/02/2024", "1/2/2024"],
        ["T", "true"],
        [2, 10],
    ],
)
def test_keys_keep_their_spelling(best, keys):
    rows, _ = best("shop,sales\n" + "".join(f"{key},1\n" for key in keys))
    assert rows == [(key, 1, 1) for key in keys]


def test_labels_keep_their_spelling_and_tie_in_their_own_order(best):
    assert best("shop,sales\na,007\na,007\na,7\n", loss="accuracy")[0] == [("a", 3, "007")]
    assert best("shop,sales\na,10\na,9\n", loss="accuracy")[0] == [("a", 2, 9)]


def test_true_and_false_are_numbers_to_a_numeric_loss(best):
    assert best("shop,sales\na,TRUE\na,false\n", loss="log_loss")[0] == [("a", 2, 0.5)]


def test_na_is_a_key_once_another_text_means_null(best):
    countries = "shop,sales\nNA,1\n,3\n"
    assert best(countries)[0] == [(None, 2, 2)]
    assert best(countries, "--null=")[0] == [("NA", 1, 1), (None, 1, 3)]


@pytest.mark.parametrize(
    ("content", "warning"),
    [
        (CLEAN + "NORTH,1\n", "'NORTH' and 'north'"),
        (CLEAN + "caf\xe9,1\ncafe\u0301,1\n", r"'cafe\u0301' and 'caf\xe9'"),
        ("sales, shop\n1, north\n", "spaces around ' north'"),
        ("shop;sales\na;980\na;1.200\n", "'1.200' in column 'sales' is read as a decimal"),
        (CLEAN + "Total,1204\n", "starts with 'Total'"),
    ],
)
def test_text_that_may_mean_something_else_gets_a_warning(best, content, warning):
    rows, message = best(content)
    assert rows
    assert warning in message


@pytest.mark.parametrize(
    "name", ['a "b"', "x'); DROP TABLE t; --", "[a].b {}", "*", "^s.*$", "total"]
)
def test_column_names_are_only_names(best, name):
    frame = pl.read_csv(CLEAN.encode())
    as_key = pl.DataFrame({name: frame["shop"], "sales": frame["sales"]})
    as_target = pl.DataFrame({"shop": frame["shop"], name: frame["sales"]})
    assert best(as_key.write_csv(), by=name) == (MEANS, "")
    assert best(as_target.write_csv(), target=name) == (MEANS, "")


def test_the_temporary_copy_is_removed(best, tmp_path, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    assert best(CLEAN)[0] == MEANS
    assert best(CLEAN + "south,x\n")[0] is None
    assert not list(scratch.iterdir())


@pytest.mark.parametrize(("kind", "save"), [("csv", "write_csv"), ("jsonl", "write_ndjson")])
def test_rows_keep_their_order_so_that_a_seed_fixes_the_folds(tmp_path, kind, save):
    # Large enough for several threads to share the reading.
    rows = pl.select(a=pl.int_range(3_000_000), b=pl.lit("xxxxx"))
    for index, part in enumerate(rows.iter_slices(2_500_000)):
        getattr(part, save)(tmp_path / f"{index}.{kind}")
    with scan(str(tmp_path / "*"), ["a"], [], Dialect(list("abcdefgh"), None, False)) as data:
        assert data.collect().equals(rows.select(pl.col("a").cast(pl.Float64)))


def test_json_records_with_hundreds_of_fields(best):
    record = {"shop": "north", "sales": 2} | {f"feature{i}": i for i in range(300)}
    assert best(json.dumps(record), file="a.jsonl") == ([("north", 1, 2.0)], "")
