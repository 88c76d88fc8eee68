"""Files as people save them give the clean file's result, or a message that names the cause."""

import csv
import gzip
import io
import json
import os
import random
import re
import sys
import tempfile
from datetime import date, datetime
from pathlib import Path
from zipfile import ZipFile

import duckdb
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pyarrow import parquet

from polars_const.cli import run
from polars_const.cli.reading import blocks, delimited
from polars_const.cli.reading.files import File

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
        (CLEAN.replace("shop,sales", "Shop,SALES"), []),
        (CLEAN.replace("north,1.5", " north ,1.5"), []),
        ("shop,sales\r\nnorth,1.5\nnorth,2.5\rsouth,1200\r\n", []),
        (CLEAN.replace("shop,sales", "shop , sales") + " \n", []),
        (CLEAN.encode("utf-16"), ["--encoding=utf-16"]),
        ('shop,sales,size\nnorth,1.5,12" x\nnorth,2.5,\nsouth,1200,5"\n', []),
        ("Sales by shop,\n,\n" + CLEAN, ["--skip=2"]),
        (CLEAN + '\n,\n"",""\n', []),
        (CLEAN + "north,NA\nsouth,\nsouth, NA \n", []),
        (CLEAN + "north,n/a\nsouth,-999\n", ["--null=n/a", "--null=-999"]),
        ('"shop","sales"\n"north"," 1.5"\n"north","+2.5"\n"south","1.2E3"', []),
        (CLEAN.replace(",", ";").replace(".", ","), ["--decimal-comma"]),
        (CLEAN.replace("1200", '"1,200.00"'), ["--thousands"]),
        (CLEAN.replace("1200", "1'200"), ["--thousands"]),
        ("shop;sales\nnorth;1,5\nnorth;2,5\nsouth;1.200\n", ["--thousands", "--decimal-comma"]),
        ("shop,sales\nnorth,$1.5\nnorth,+$ 2.5\nsouth,$1200\nsouth,NA\n", []),
        (
            "shop;sales\nnorth;1,5 €\nnorth;2,5€\nsouth;1\xa0200,00\xa0€\n",
            ["--thousands", "--decimal-comma"],
        ),
    ],
)
def test_saved_forms_give_the_clean_result(best, content, options):
    assert best(content, *options) == (MEANS, "")


@pytest.mark.parametrize("title", ["Sales by shop\n\n", "sales,\n,\n", "sep=,\nShop,all\n"])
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
@pytest.mark.parametrize("gap", ["", "\n"])
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_a_stray_quote_cannot_swallow_rows(best, separator, gap, ending):
    text = f'shop,sales,note\na,1,"so it begins\n{gap}a,100,fine\na,200,pipe 12"\na,3,ok\n'
    rows, message = best(text.replace(",", separator).replace("\n", ending))
    assert rows is None
    assert "a.csv, line 2: a quoted field runs on" in message
    assert best(None, "--no-quotes") == ([("a", 4, 76)], "")
    assert best(None, "--as-written")[0] == [("a", 2, 2)]


@pytest.mark.parametrize("rest", ['"a\n\n2,b\n3,c\n', '"a', '"', '"say ""no""', '"a\r\n'])
def test_a_quote_that_never_closes_is_always_refused(best, rest):
    for file, pack in {"a.csv": bytes, "a.csv.gz": gzip.compress}.items():
        rows, message = best(pack(f"sales,shop\n1,{rest}".encode()), "--as-written", file=file)
        assert rows is None
        assert "line 2: a quote opens and never closes" in message


@pytest.mark.parametrize(
    ("cell", "key"), [('"a"', "a"), ('""""', '"'), ('5"', '5"'), ('""', None), ('"a,"', "a,")]
)
def test_a_file_may_end_with_a_quotation_mark(best, cell, key):
    assert best(f"sales,shop\n1,{cell}") == ([(key, 1, 1)], "")


def test_fields_of_several_lines_are_read_and_counted(best):
    text = 'shop,sales,note\na,1,"Dear Sir,\nno"\na,3,"one,\ntwo, three"\n'
    assert best(text) == ([("a", 2, 2)], "Quoted fields of several lines in a.csv: 2.\n")


@pytest.mark.parametrize("size", [40, 47, 64])
def test_the_result_is_the_same_wherever_the_text_is_cut(best, monkeypatch, size):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", size)
    text = 'A 5" title\nshop,sales,note\n' + 'é,1,"x\r\n""y"""\r\n\né,3,\n' * 10
    assert best(text)[0] == [("é", 20, 2)]
    assert "a.csv, line 83: the header on line 2" in best(text + "é,1,\n" * 40 + "é,1\n")[1]
    assert "a.csv, line 83: column 'sales'" in best(text + "é,1,\n" * 40 + "é,x,\n")[1]
    assert "Close the quote" in best(text + 'é,1,"\n' + "é,1,\n" * 40)[1]


def test_a_message_gives_the_true_line_below_blank_lines_and_long_fields(best):
    text = 'shop,note,sales,more\n \na,"1\n\n2\n",1,\n,\n'
    assert "a.csv, line 8: column 'sales' holds 'x'" in best(text + "a,,x,\n \n")[1]
    assert "a.csv, line 8: the header on line 1" in best(text + 'a,1\na,"\n",1,\n')[1]


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("last", ["a,,1", "a,,1\n", "a,,1\n\n\n"])
def test_only_a_block_with_more_lines_than_rows_is_read_twice(best, monkeypatch, ending, last):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 24)
    text = 'Title\nshop,note,sales\na,"x",1\n' + last
    swallowing = text.replace('"x",1', '"x,1\nb,y",1')
    assert "line 3: a quoted field runs on" in best(swallowing.replace("\n", ending))[1]
    monkeypatch.delattr(delimited.Delimited, "_account_for_lines")
    assert best(text.replace("\n", ending))[0] == [("a", 2, 1)]


def test_blocks_end_only_where_pythons_own_reader_ends_a_row(tmp_path, monkeypatch):
    rng, path = random.Random(0), tmp_path / "a.csv"
    cells = ["a", "", '5" x', '""', '"a,"', '",\n"', '"""\r\n"""', '"a"b"', '"\r,""b"', 'a""']
    for _ in range(200):
        ending = rng.choice(["\n", "\r\n", "\r"])
        text = "".join(",".join(rng.choices(cells, k=2)) + ending for _ in range(20))
        path.write_bytes(text.encode())
        monkeypatch.setattr(blocks, "BLOCK_BYTES", rng.randint(24, 60))
        monkeypatch.setattr(blocks, "_COUNTED_BYTES", rng.randint(1, 9))
        file = File(name="a.csv", path=path)
        found = [*blocks.cut(file, start=0, first_line=1, separator=",", has_quotes=True)]
        pieces = [io.StringIO(bytes(block.text).decode(), newline="") for block in found]
        rows = [row for piece in pieces for row in csv.reader(piece)]
        assert rows == [*csv.reader(io.StringIO(text, newline=""))]
        assert sum(block.line_count for block in found) == len(text.splitlines())


def workbook(merged=(), **sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
        for cells in merged:
            sheet.merge_cells(cells)
    book.save(content := io.BytesIO())
    return content.getvalue()


HEADER = ["shop", "sales"]


def test_a_workbook(best):
    first = [["Title"], [], HEADER, [date(2024, 1, 2), 1.23456789012e-12], [7, None]]
    rows, message = best(workbook(Notes=[["shop", "opens at 9"]], First=first), file="a.xlsx")
    assert rows == [("2024-01-02", 1, 1.23456789012e-12), ("7", 0, None)]
    assert message == "Lines skipped above the header of a.xlsx: 2.\n"
    book = workbook(First=first, Second=[HEADER, ["a", "#DIV/0!"]])
    assert "one of a.xlsx's sheets: 'Sheet', 'First', 'Second'" in best(book, file="a.xlsx")[1]
    assert "row 2: column 'sales' holds '#DIV/0!'" in best(book, "--sheet=Second", file="a.xlsx")[1]


def test_a_merged_cell_counts_in_each_of_its_rows(best):
    book = workbook(["A2:A3", "A4:A5"], Data=[HEADER, ["a", 1], [None, 3], ["b", 10], [None, 30]])
    assert best(book, file="a.xlsx") == ([("a", 2, 2), ("b", 2, 20)], "")


def test_a_cell_may_hold_a_line_break(best):
    book = workbook(Data=[HEADER, ["a,\nb", 1], ["c", 2]])
    assert best(book, file="a.xlsx") == ([("a,\nb", 1, 1), ("c", 1, 2)], "")


def test_a_formula_needs_its_stored_result_only_if_it_is_used(best):
    book = workbook(Data=[[*HEADER, "twice"], ["a", 1, 2], ["a", 3, "=B3*2"]])
    assert best(book, file="a.xlsx") == ([("a", 2, 2)], "")
    assert "formula in C3 seems to have no stored" in best(book, file="a.xlsx", target="twice")[1]


@pytest.mark.parametrize(("stored", "want"), [(b"6", [("a", 2, 3.5)]), (b"0", None)])
def test_a_formula_gives_its_result_unless_a_script_left_a_zero(best, stored, want):
    book = ZipFile(io.BytesIO(workbook(Data=[HEADER, ["a", 1], ["a", "=B2*6"]])))
    with ZipFile("a.xlsx", "w") as saved:
        for part in book.namelist():
            saved.writestr(part, re.sub(rb"<v ?/>|<v></v>", b"<v>%b</v>" % stored, book.read(part)))
    assert best(None, file="a.xlsx")[0] == want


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
    Path(folder, f"empty.{format}").touch()
    want = [("007", 2, 2), ("7", 1, 0.5), ("a/b", 1, 4), (None, 1, 5)]
    assert best(None, file="data") == (want, "")
    assert best(None, file=f"data/*/*.{format}") == (want, "")


def test_typed_files_must_agree_on_what_a_column_is(best):
    pl.DataFrame({"shop": [7], "sales": [1]}).write_parquet("1.parquet")
    pl.DataFrame({"shop": ["7"], "sales": [1]}).write_parquet("2.parquet")
    assert "'shop' is Int64 in 1.parquet but String in 2.parquet" in best(None, file="*.parquet")[1]


def test_standard_input_and_pipes(best, monkeypatch):
    pl.read_csv(CLEAN.encode()).write_parquet(saved := io.BytesIO())
    for content, options in [
        (CLEAN.encode(), []),
        (saved.getvalue(), ["--input-format=parquet"]),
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
    assert best(gzip.compress(CLEAN.encode()), file="UP.CSV.GZ") == (MEANS, "")
    assert best(gzip.compress(frame.write_ndjson().encode()), file="a.json.GZ") == (MEANS, "")
    frame.write_parquet("a.parquet.gzip", compression="gzip")
    assert best(None, file="a.parquet.gzip") == (MEANS, "")
    frame.write_ipc_stream("a.arrow")
    assert best(None, file="a.arrow") == (MEANS, "")
    assert "cannot read .zip files" in best(CLEAN, file="a.zip")[1]


def test_a_delta_table_is_refused(best):
    Path("table/_delta_log").mkdir(parents=True)
    for version, sales in enumerate([1, 100]):
        pl.DataFrame({"shop": "a", "sales": sales}).write_parquet(f"table/{version}.parquet")
        assert "is a Delta table" in best(None, file="table")[1]
        assert "is a Delta table" in best(None, file="table/*.parquet")[1]


def test_a_glob_passes_over_sparks_own_folders_unless_it_names_them(best):
    Path("_all/sp/_temporary/0").mkdir(parents=True)
    pl.DataFrame({"shop": "a", "sales": 1}).write_parquet("_all/sp/0.parquet")
    pl.DataFrame({"shop": "a", "sales": 9}).write_parquet("_all/sp/_temporary/0/0.parquet")
    assert best(None, file="_all/sp/**/*.parquet") == ([("a", 1, 1)], "")
    assert best(None, file="_all/sp/*") == ([("a", 1, 1)], "")
    assert best(None, file="_all/sp/_temp*") == ([("a", 1, 9)], "")


def test_an_unused_interval_column_does_no_harm(best):
    with duckdb.connect() as con:
        con.execute("COPY (SELECT INTERVAL 3 DAY, 'a' AS shop, 1 AS sales) TO 'a.parquet'")
    assert best(None, file="a.parquet") == ([("a", 1, 1)], "")


@pytest.mark.parametrize("year", [2024, 9999, 1])
def test_an_int96_time_keeps_its_year(best, year):
    table = pa.table({"shop": [datetime(year, 12, 31)], "sales": [1]})
    parquet.write_table(table, "a.parquet", use_deprecated_int96_timestamps=True)
    assert best(None, file="a.parquet")[0] == [(f"{year:04}-12-31T00:00:00", 1, 1)]


@pytest.mark.parametrize("format", ["parquet", "feather"])
def test_an_ordered_pandas_category_settles_ties_in_its_own_order(best, format):
    sizes = pd.Categorical(["large", "small"], ["small", "medium", "large"], ordered=True)
    getattr(pd.DataFrame({"shop": "a", "sales": sizes}), f"to_{format}")(f"a.{format}")
    assert best(None, file=f"a.{format}", loss="accuracy")[0] == [("a", 2, "small")]


def test_files_of_different_types_are_stacked_only_if_no_value_changes(best):
    pl.DataFrame({"shop": [1.5], "sales": [1]}).write_parquet("1.parquet")
    pl.DataFrame({"shop": [2], "sales": [1]}).write_parquet("2.parquet")
    assert best(None, file="*.parquet")[0] == [(1.5, 1, 1), (2, 1, 1)]
    pl.DataFrame({"shop": [2**53 + 1], "sales": [1]}).write_parquet("2.parquet")
    assert "values that would change as Float64" in best(None, file="*.parquet")[1]


def test_a_uuid_is_a_key_as_it_is_usually_written(best):
    key = "a1000000-0000-4000-8000-00000000000f"
    with duckdb.connect() as con:
        con.execute(f"COPY (SELECT '{key}'::UUID AS shop, 1 AS sales) TO 'a.parquet'")
    assert best(None, file="a.parquet")[0] == [(key, 1, 1)]


@pytest.mark.parametrize("format", ["csv", "parquet"])
def test_outer_spaces_and_unicode_form_do_not_count(best, format):
    frame = pl.DataFrame({"shop": ["caf\xe9", " cafe\u0301 "], "sales": [1, 3]})
    getattr(frame, f"write_{format}")(f"a.{format}")
    assert best(None, file=f"a.{format}") == ([("caf\xe9", 2, 2)], "")


def test_a_glob_matches_columns_by_name(best):
    Path("1.csv").write_text("shop,sales\nnorth,1.5\nnorth,2.5\n")
    Path("2.csv").write_text("sales,shop\n1200,south\n")
    assert best(None, file="*.csv") == (MEANS, "")
    Path("3.csv").write_text("shop,other\nsouth,1\n")
    assert "no column 'sales' in 3.csv" in best(None, file="*.csv")[1]
    Path("4.parquet").write_text("rows")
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
        ('shop,sales\na,"1,200"\n', [], "--decimal-comma reads it as 1.2; --thousands reads it as"),
        ("shop;sales\na;4.923,98\n", ["--decimal-comma"], "--thousands reads it as 4923.98"),
        ('shop,sales\na,"1,5"\n', ["--thousands"], "--decimal-comma reads it as 1.5"),
        ('shop,sales\na,"0,125"\n', ["--thousands"], "'0,125', which is not a number"),
        ("shop,sales\na,$5\na,€5\n", [], "'$5', but a.csv, line 3: column 'sales' holds '€5'"),
        ("shop,sales\na,$5\na,5\n", [], "one currency sign, or none"),
        ("shop,sales\na,$5€\n", [], "'$5€', which is not a number"),
        ("shop,sales\na,5 kg\n", [], "with no unit"),
        ("shop,sales\na,x\na,y\n", ["--positive=z"], "its labels include 'x', 'y'"),
        ("shop,sales\na,x\na,y\na,z\n", ["--positive=z"], "'z' and one other label"),
        ("shop,sales\na,Yes\n", ["--positive=yes"], "'Yes' and 'yes'"),
        ("shop,sales\na,1\nb,2,5\nc,3\n", [], "line 3: the header on line 1 has 2 fields"),
        ("shop,sales,note\na,1,\nb,1,200,\n", [], "but 'b,1,200,' has 4"),
        ("shop,sales,note\na,1,\nb,1\n", [], "but 'b,1' has 2"),
        ("shop,sales,sales\na,1,2\n", [], "2 columns named 'sales'"),
        (CLEAN.encode("utf-16-le"), [], "--encoding utf-16"),
        (CLEAN, ["--encoding=nope"], "unknown encoding: nope"),
        ('shop,sales\na,1\n"b,2\nc,3\n', [], "Close the quote"),
        ("shop,sale\na,1\n", [], "the columns are 'shop', 'sale'. Did you mean 'sale'?"),
        ("shop,Sales,SALES\na,1,2\n", [], "2 columns named 'sales'"),
        ("shop,sales\na,yes\na,no\n", [], "Labels need a loss such as cross_entropy"),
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


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('[{"shop": "a", "sales": 1},', "its array of records never closes"),
        ('[{"shop": "a", "sales": 1}, 3]', "record 2 is not a JSON object"),
        ('{"shop": "a", "sales": 1, "sales": 2}', "record 1 has 2 fields named 'sales'"),
        ("[]", "is empty"),
    ],
)
def test_json_that_is_not_whole_records_is_refused(best, content, cause):
    assert cause in best(content, file="a.json")[1]


@pytest.mark.parametrize(
    "content",
    [
        '{"SALES": 100, "sales": 1, "shop": "a"}',
        '{"": 0, "sales": 1, "shop": "a"}',
        '\ufeff[{"sales": 1, "shop": "a"}]',
    ],
)
def test_json_with_awkward_names_or_a_byte_order_mark(best, content):
    assert best(content, file="a.json") == ([("a", 1, 1)], "")


@pytest.mark.parametrize(
    ("extension", "lines"), [("csv", "shop,sales\n"), ("jsonl", '{"shop": "a", "sales": 1}\n')]
)
def test_a_compressed_file_that_is_cut_or_damaged_is_refused(best, extension, lines):
    with pa.output_stream("whole.zst") as stream:
        stream.write(lines.encode())
        stream.flush()
        first_block = Path("whole.zst").read_bytes()
        stream.write(lines.encode())
    assert "cannot read all of" in best(first_block, file=f"a.{extension}.zst")[1]
    damaged = gzip.compress(lines.encode(), compresslevel=0).replace(b"sales", b"sails")
    assert "cannot read all of" in best(damaged, file=f"a.{extension}.gz")[1]


def test_an_arrow_stream_that_is_cut_between_batches_is_refused(best):
    stream = pl.read_csv(CLEAN.encode()).write_ipc_stream(None).getvalue()
    assert "cut short" in best(stream[:-8], file="a.arrows")[1]


def test_a_currency_sign_is_shared_by_all_batches_and_files(best, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 16)
    assert "one currency sign" in best("shop,sales\na,$1\n" + "a,1\n" * 9)[1]
    Path("b.csv").write_text("shop,sales\na,-£3\n", "utf-8")
    assert best("shop,sales\na,£1\n") == ([("a", 1, 1)], "")
    assert best(None, file="*.csv") == ([("a", 2, -1)], "")
    best("shop,sales\na,$1\n")
    assert "one currency sign" in best(None, file="*.csv")[1]


@pytest.mark.parametrize(
    ("labels", "positive"), [(["Yes", "No"], "Yes"), ([2, 1], "2"), ([False, True], "false")]
)
@pytest.mark.parametrize("format", ["csv", "parquet"])
def test_the_positive_label_counts_as_one(best, format, labels, positive):
    event, other = labels
    frame = pl.DataFrame({"shop": "a", "sales": [event, other, other, other, None]})
    getattr(frame, f"write_{format}")(f"a.{format}")
    found = best(None, f"--positive={positive}", file=f"a.{format}", loss="log_loss")
    assert found == ([("a", 4, 0.25)], "")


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
        ("shop;sales\na;980\na;1.200\n", "line 3: column 'sales' holds '1.200', a decimal as"),
        ("shop;sales\na;€980\na;€1.200\n", "pass --thousands --decimal-comma"),
        ("shop;sales\na;1.200\n", "line 2: column 'sales' holds '1.200'"),
        (CLEAN + "Total,1204\n", "line 5: this row holds a total"),
        (CLEAN + "Average,401.33\n", "line 5: this row holds a total"),
        (CLEAN.replace("sales\n", "sales\nTotal,1204\n"), "line 2: this row holds a total"),
        ("id,shop,sales\n1,a,2\n2,a,3\nSum,,5\n3,a,1\n", "line 4: this row holds a total"),
        ("shop,sales\nE,1\nE,4\nE Total,5\nW,10\nW,30\nW Total,40\n", "line 4: this row holds"),
        (CLEAN + "Average,4\nAverage,2\nTotal,1210\nb,1\n", "line 7: this row holds"),
        ("shop,sales\n" + "Total Wine,2\n" * 10 + "Total,20\n", "line 12: this row holds"),
        (CLEAN + ",1204\n,\n", "line 5: this row holds a total"),
        ("shop,sales\n" + "a,2\n" * 10 + "Gesamt,20\n", "line 12: this row holds a total"),
    ],
)
def test_text_that_may_mean_something_else_stops_the_run(best, content, finding):
    rows, message = best(content)
    assert rows is None
    assert finding in message
    assert "--as-written" in message
    rows, _ = best(content, "--as-written")
    assert sum(count for _, count, _ in rows) == len(content.removesuffix(",\n").splitlines()) - 1


@pytest.mark.parametrize(
    "content",
    [
        "shop,sales\nmax,9\nmean,4\nsum,20\n",
        "shop,sales\n" + "a,1\nb,1\nsum,2\n" + "a,1\nb,1\nsum,7\n" * 2,
        "shop,sales\nPoor,1\nAverage,2\nGood,3\n",
        "shop,sales\nShell,3\nBP,4\nTotal,5\n",
        "shop,sales\na,1\na,1.125\na,2\n",
        "shop\tsales\na\t1.125\na\t2.250\n",
        "shop;sales\na;1\na;0.125\na;1.125\n",
    ],
)
def test_an_ordinary_file_raises_no_doubt(best, content):
    rows, _ = best(content)
    assert sum(count for _, count, _ in rows) == content.count("\n") - 1


def test_a_header_among_labels_stops_the_run(best):
    assert "line 3: the header comes again" in best("shop,sales\na,x\n" * 2, loss="accuracy")[1]


def test_a_label_may_be_its_columns_name(best):
    assert best("shop,spam\na,spam\n", target="spam", loss="accuracy")[0] == [("a", 1, "spam")]


@pytest.mark.parametrize(
    ("cells", "options", "later"),
    [
        (["10", "9"], "", 10),
        (["2024-02", "2024-01-31"], "", "2024-02-01"),
        (["2024/01/03", "2024/1/2"], "", "2024-01-03"),
        (["3 Jan 2024", "December 31, 2023"], "", "2024-01-03"),
        (["2024-01-31 10:30", "2024-01-31"], "", "2024-01-31T10:30:00"),
        (["2024-01-31T10:00+02:00", "2024-01-31T07:00Z"], "", "2024-01-31T08:00:00+00:00"),
        (["01/02/2024", "02/01/2024"], "--time-format %d/%m/%Y", "2024-02-01"),
    ],
)
@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_times_are_read_if_they_can_mean_only_one_thing(cli, kind, cells, options, later):
    getattr(pl.DataFrame({"t": cells, "y": [1, 5], "p": 2}), f"write_{kind}")(f"a.{kind}")
    line = f"report a.{kind} --target y --pred p --loss mae --forward t --segment t {options}"
    scored = [row for row in json.loads(cli(f"{line} --format json").out) if row["rows"]]
    assert [(row["t"], row["baseline_score"]) for row in scored] == [(None, 4), (later, 4)]


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (["01/02/2024"], "--time-format"),
        (["12.2023", "01.2024"], "--time-format"),
        (["2024-01-31T10:00Z", "2024-01-31T10:00"], "with and without a time zone"),
    ],
)
def test_other_times_are_refused(cli, cells, cause):
    pl.DataFrame({"t": cells, "y": 1, "p": 2}).write_csv("a.csv")
    assert cause in cli("report a.csv --target y --pred p --loss mae --forward t", 2).err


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
def test_rows_keep_their_order_over_batches_and_files(cli, monkeypatch, kind, save):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 100_000)
    rows = pl.select(a=pl.int_range(150_000), b=pl.int_range(150_000) // 999)
    for index, part in enumerate(rows.iter_slices(120_000)):
        getattr(part, save)(f"part{index}.{kind}")
    cli("fit part1.* --target a --by b --loss mse --prior 0 --output base.parquet")
    cli("predict part* --train base.parquet --output out.parquet")
    assert pl.read_parquet("out.parquet").drop("constant").cast(pl.Int64).equals(rows)


def test_json_records_with_hundreds_of_fields(best):
    record = {"shop": "north", "sales": 2} | {f"feature{i}": i for i in range(300)}
    assert best(json.dumps(record), file="a.jsonl") == ([("north", 1, 2.0)], "")
