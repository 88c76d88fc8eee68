"""Files as people save them give the clean file's result, or a message that names the cause."""

import gzip
import io
import json
import os
import sys
import tempfile
from datetime import UTC, date, datetime
from pathlib import Path

import openpyxl
import polars as pl
import pytest

from polars_const.cli import run
from polars_const.cli.reading import Dialect, Role, delimited, opened, parsing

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
        (CLEAN.replace(",", "|"), []),
        (CLEAN.replace("\n", "\r"), []),
        ("shop,sales\r\nnorth,1.5\nnorth,2.5\rsouth,1200\r\n", []),
        (CLEAN.replace("shop,sales", "shop , sales") + " \n", []),
        (CLEAN.encode("utf-16"), ["--encoding=utf-16"]),
        ('shop,sales,size\nnorth,1.5,12" x\nnorth,2.5,\nsouth,1200,5"\n', []),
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


@pytest.mark.parametrize("title", ["Sales by shop\n\n", "sales,\n,\n", "sep=,\nMade,today\n"])
def test_title_lines_are_skipped_and_counted(best, title):
    assert best(title + CLEAN) == (MEANS, "Lines skipped above the header of a.csv: 2.\n")


def test_an_encoding_goes_to_the_reader(best):
    text = "shop,sales\n" + "a,1\n" * 5_000 + "café,1\n"
    assert "--encoding cp1252" in best(text.encode("cp1252"))[1]
    assert best(None, "--encoding=latin-1") == ([("a", 5_000, 1), ("café", 1, 1)], "")


@pytest.mark.parametrize("rows", [3, 1_000])
def test_a_second_table_is_never_taken_for_the_file(best, rows):
    text = "shop,sales\n" + "a,1\n" * rows + "shop,sales,note\n" + "b,2,x\n" * 5
    assert f"a.csv, line {rows + 2}: the header on line 1 has 2 fields" in best(text)[1]
    assert "no column 'note'" in best(text, by="note")[1]


@pytest.mark.parametrize("separator", ["\t", ","])
@pytest.mark.parametrize("closing", ['"', ""])
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_a_stray_quote_cannot_swallow_rows(best, separator, closing, ending):
    text = f'shop,sales,note\na,1,"so it begins\na,100,fine\na,200,pipe 12{closing}\na,3,ok\n'
    rows, message = best(text.replace(",", separator).replace("\n", ending))
    assert rows is None
    assert "a.csv, line 2: a quoted field runs on to line" in message
    assert best(None, "--no-quotes") == ([("a", 4, 76)], "")
    assert best(None, "--as-written")[0] == [("a", 2, 2) if closing else ("a", 1, 1)]


def test_fields_of_several_lines_are_read_and_counted(best):
    text = 'shop,sales,note\na,1,"Dear Sir,\nno"\na,3,"one,\ntwo, three"\n'
    assert best(text) == ([("a", 2, 2)], "Quoted fields of several lines in a.csv: 2.\n")


@pytest.mark.parametrize("size", range(20, 40))
def test_the_result_is_the_same_wherever_the_text_is_cut(best, monkeypatch, size):
    monkeypatch.setattr(delimited, "PIECE_BYTES", size)
    text = 'A 5" title\nshop,sales,note\n' + 'é,1,"x\r\n""y"""\r\n\né,3,\n' * 10
    assert best(text)[0] == [("é", 20, 2)]
    assert "line 83: the header on line 2" in best(text + "é,1,\n" * 40 + "é,1\n")[1]
    assert "line 83: column 'sales' holds 'x'" in best(text + "é,1,\n" * 40 + "é,x,\n")[1]


def test_a_workbook(best):
    book = openpyxl.Workbook()
    for row in [["Title"], [], ["shop", "sales"], [date(2024, 1, 2), 1.23456789012e-12], [7, None]]:
        book.active.append(row)
    book.create_sheet("Empty")
    book.save("a.xlsx")
    rows, message = best(None, file="a.xlsx")
    assert rows == [("2024-01-02", 1, 1.23456789012e-12), ("7", 0, None)]
    assert message == "Lines skipped above the header of a.xlsx: 2.\n"
    second = book.create_sheet("Second")
    for row in [["shop", "sales"], ["a", "#DIV/0!"]]:
        second.append(row)
    book.save("a.xlsx")
    assert "--sheet one of a.xlsx's sheets: 'Sheet', 'Second'" in best(None, file="a.xlsx")[1]
    assert (
        "line 2: column 'sales' holds '#DIV/0!'" in best(None, "--sheet=Second", file="a.xlsx")[1]
    )


@pytest.mark.parametrize("format", ["csv", "parquet"])
def test_a_folder_with_hive_keys(best, format):
    for shop, sales in {
        "007": [1, 3],
        "7": [0.5],
        "a%2Fb": [4],
        "__HIVE_DEFAULT_PARTITION__": [5],
    }.items():
        (folder := Path("data", f"shop={shop}")).mkdir(parents=True)
        frame = pl.DataFrame({f"unused {shop}": 0, "sales": sales})
        getattr(frame, f"write_{format}")(folder / f"0.{format}")
    Path("data/_SUCCESS").touch()
    want = [("007", 2, 2), ("7", 1, 0.5), ("a/b", 1, 4), (None, 1, 5)]
    assert best(None, file="data") == (want, "")
    assert best(None, file=f"data/*/*.{format}") == (want, "")


def test_typed_files_must_agree_on_what_a_column_is(best):
    pl.DataFrame({"shop": [7], "sales": [1]}).write_parquet("1.parquet")
    pl.DataFrame({"shop": ["7"], "sales": [1]}).write_parquet("2.parquet")
    assert "'shop' is Int64 in 1.parquet but String in 2.parquet" in best(None, file="*.parquet")[1]


def test_standard_input_and_pipes(best, monkeypatch):
    pl.read_csv(CLEAN.encode()).write_parquet(parquet := io.BytesIO())
    for content, options in [
        (CLEAN.encode(), []),
        (parquet.getvalue(), ["--input-format=parquet"]),
    ]:
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
        assert best(None, *options, file="-") == (MEANS, "")
    if os.name == "posix":
        reader, writer = os.pipe()
        os.write(writer, CLEAN.encode())
        os.close(writer)
        assert best(None, file=f"/dev/fd/{reader}") == (MEANS, "")
        os.close(reader)


def test_each_format_gives_the_same_result(best):
    frame = pl.read_csv(CLEAN.encode())
    frame.write_parquet("a.parquet")
    assert best(None, file="a.parquet") == (MEANS, "")
    frame.write_ipc("a.feather")
    assert best(None, file="a.feather") == (MEANS, "")
    assert best(frame.write_ndjson(), file="a.JSONL") == (MEANS, "")
    assert best(frame.write_json(), file="a.json") == (MEANS, "")
    assert best(gzip.compress(CLEAN.encode()), file="a.csv.gz") == (MEANS, "")


def test_a_glob_matches_columns_by_name(best):
    Path("1.csv").write_text("shop,sales\nnorth,1.5\nnorth,2.5\n")
    Path("2.csv").write_text("sales,shop\n1200,south\n")
    assert best(None, file="*.csv") == (MEANS, "")
    Path("3.csv").write_text("shop,other\nsouth,1\n")
    assert "no column 'sales' in 3.csv" in best(None, file="*.csv")[1]
    Path("4.parquet").write_text("")
    assert "the same format" in best(None, file="*")[1]


def test_a_file_name_is_not_a_pattern_or_sql(best):
    Path("it's 1.csv").write_text("shop,sales\nwrong,0\n")
    assert best(CLEAN, file="it's [1].csv") == (MEANS, "")


@pytest.mark.parametrize(
    ("content", "options", "cause"),
    [
        ('shop,sales\na,"1,200"\n', [], "line 2: column 'sales' holds '1,200', which is not"),
        ("shop;sales\na;1,5\n", [], "--decimal-comma"),
        ("shop;sales\na;1,5\na;1.200\n", ["--decimal-comma"], "'1.200'"),
        ("shop,sales\na,$5\n", [], "'$5'"),
        ("shop,sales\na,1\nb,2,5\nc,3\n", [], "line 3: the header on line 1 has 2 fields"),
        ("shop,sales,note\na,1,\nb,1,200,\n", [], "but 'b,1,200,' has 4"),
        ("shop,sales,note\na,1,\nb,1\n", [], "but 'b,1' has 2"),
        ("shop,sales,sales\na,1,2\n", [], "2 columns named 'sales'"),
        (CLEAN.encode("utf-16-le"), [], "--encoding utf-16"),
        (CLEAN, ["--encoding=nope"], "unknown --encoding"),
        ('shop,sales\na,1\n"b,2\nc,3\n', [], "unclosed quote"),
        ("Shop,Sales\na,1\n", [], "the columns are 'Shop', 'Sales'. Did you mean 'Sales'?"),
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
    assert "line 100002: column 'sales' holds 'oops'" in best(many + "1,oops\n")[1]
    assert "line 100002" in best(many + "1,2,5\n")[1]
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


def test_na_is_text_in_a_key_and_in_json(best):
    countries = "shop,sales\nNA,1\n,3\n"
    assert best(countries)[0] == [("NA", 1, 1), (None, 1, 3)]
    assert best(countries, "--null=NA")[0] == [(None, 2, 2)]
    record = '{"shop": "NA", "sales": "NA"}'
    assert best(record, file="a.jsonl", loss="accuracy")[0] == [("NA", 1, "NA")]
    assert "record 1: column 'sales' holds 'NA'" in best(record, file="a.jsonl")[1]


def test_na_among_labels_asks_what_it_means(best):
    labels = "shop,sales\na,US\na,NA\na,NA\na,NA\n"
    assert "Pass --null NA if it is missing" in best(labels, loss="accuracy")[1]
    assert best(labels, "--null=NA", loss="accuracy")[0] == [("a", 1, "US")]
    assert best(labels, "--null=", loss="accuracy")[0] == [("a", 4, "NA")]


@pytest.mark.parametrize(
    ("content", "finding"),
    [
        (CLEAN + "NORTH,1\n", "'NORTH' and 'north'"),
        (CLEAN + "north ,1\n", "'north' and 'north '"),
        (CLEAN + "caf\xe9,1\ncafe\u0301,1\n", r"'cafe\u0301' and 'caf\xe9'"),
        ("shop;sales\na;980\na;1.200\n", "line 3: '1.200' in column 'sales' would be read as a"),
        (CLEAN + "Total,1204\n", "the row of 'Total'"),
        ("id,shop,sales\n1,a,5\nSum,,5\n2,a,1\n", "line 3: the row of 'Sum'"),
        (CLEAN + ",1204\n,\n", "line 5: column 'sales' holds the sum of the rows above"),
        ("shop,sales\n" + "a,2\n" * 10 + "Gesamt,20\n", "line 12: column 'sales' holds the sum"),
    ],
)
def test_text_that_may_mean_something_else_stops_the_run(best, content, finding):
    rows, message = best(content)
    assert rows is None
    assert finding in message
    assert "--as-written" in message
    rows, _ = best(content, "--as-written")
    assert sum(count for _, count, _ in rows) == len(content.removesuffix(",\n").splitlines()) - 1


def test_a_header_among_labels_stops_the_run(best):
    assert "the header seems to come again" in best("shop,sales\na,x\n" * 2, loss="accuracy")[1]


@pytest.mark.parametrize(
    ("cells", "format", "want"),
    [
        (["10", "9", "NA"], None, [10, 9, None]),
        (["2024-02", "2024-01-31"], None, [date(2024, 2, 1), date(2024, 1, 31)]),
        (["2024-01-31 10:30"], None, [datetime(2024, 1, 31, 10, 30)]),
        (["2024-01-31T10:00+02:00"], None, [datetime(2024, 1, 31, 8, tzinfo=UTC)]),
        (["01/02/2024"], "%d/%m/%Y", [date(2024, 2, 1)]),
        (["01/02/2024"], None, "--time-format"),
        (["12.2023", "01.2024"], None, "--time-format"),
        (["2024-01-31T10:00Z", "2024-01-31T10:00"], None, "with and without a time zone"),
    ],
)
@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_times_are_iso_or_numbers_unless_a_format_is_given(tmp_path, kind, cells, format, want):
    getattr(pl.DataFrame({"t": cells}), f"write_{kind}")(file := tmp_path / f"a.{kind}")
    with opened(str(file), ["t"], Dialect(time_format=format)) as source:
        if isinstance(want, str):
            with pytest.raises(ValueError, match=want):
                source.read({"t": Role.TIME})
        else:
            assert source.read({"t": Role.TIME}).lazy().collect()["t"].to_list() == want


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
    monkeypatch.setattr(parsing, "MAX_HELD_BYTES", 0)
    assert best(CLEAN)[0] == MEANS
    assert best(CLEAN + "south,x\n")[0] is None
    assert not list(scratch.iterdir())


@pytest.mark.parametrize(("kind", "save"), [("csv", "write_csv"), ("jsonl", "write_ndjson")])
def test_rows_keep_their_order_on_disk_too(tmp_path, monkeypatch, kind, save):
    monkeypatch.setattr(parsing, "MAX_HELD_BYTES", 3 << 20)
    rows = pl.select(a=pl.int_range(700_000) * 1.0, b=pl.int_range(700_000) // 999)
    for index, part in enumerate(rows.iter_slices(600_000)):
        getattr(part, save)(tmp_path / f"{index}.{kind}")
    with opened(str(tmp_path / "*"), ["a"], Dialect()) as source:
        assert source.read({"a": Role.NUMBER, "b": Role.KEY}).collect().equals(rows)


def test_json_records_with_hundreds_of_fields(best):
    record = {"shop": "north", "sales": 2} | {f"feature{i}": i for i in range(300)}
    assert best(json.dumps(record), file="a.jsonl") == ([("north", 1, 2.0)], "")
