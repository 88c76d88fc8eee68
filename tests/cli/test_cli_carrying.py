"""`predict` hands on every column and value as it came, from each format to each format."""

import csv
import json
import random
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path

import duckdb
import openpyxl
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import polars_const as const

NAMES = ["", " padded ", "*", "^a.*$", 'a "b"', "a,b", "a/b~", "0", "line", "é", "Y", "y", "=x"]
KEYS = {"a": 1.0, " a ": 1.0, "b": 3.0, "new": 2.0, None: 2.0}  # with their constants
TEXTS = ["1.10", "12E3", "+4930111", "12345678901234567.89", "007", "true", "NA", "null", "NaN"]
TEXTS += [" x ", 'say "no"', "a,b;c", "two\nlines", "-", "=1+1", "'=1", "-1,5", "\\", "日本", "{}"]
# Each pool makes a column of one type.
POOLS = {
    "text": TEXTS,
    "digits": ["1", "20", "-3"],
    "integer": [0, -7, 2**40],
    "float": [0.1, -2.5e-7, 1e22],
    "truth": [True, False],
    "empty text": ["", "a"],
    "wide integer": [2**63 - 1, 1],
    "list": [[1, None], []],
    "object": [{"a": "x", "b": 1}, {"a": None, "b": 2}],
    "mixed": [1, "1", True, 2.5, "true"],
}
SCALARS = ["text", "digits", "integer", "float", "truth"]
TYPED = [*SCALARS, "empty text", "wide integer", "list", "object"]
POOLS_OF_FORMAT = {
    "csv": ["text", "digits"],
    "tsv": ["text", "digits"],
    "xlsx": [*SCALARS, "mixed"],
    "parquet": TYPED,
    "arrow": TYPED,
    "json": [*TYPED, "mixed"],
    "jsonl": [*TYPED, "mixed"],
}
FORMULAS = {"-": "'-", "=1+1": "'=1+1", "=x": "'=x"}  # as CSV output must write them


@pytest.fixture
def predict(cli):
    rows = pl.DataFrame({"shop": ["a", "b"], "sales": [1, 3]})
    const.fit(rows, "sales", "mse", by="shop", prior=0).save("base.parquet")
    return lambda line, status=0: cli(f"predict {line} --train base.parquet", status)


def awkward_table(format, rng):
    """Columns by name, with every value of every pool that the format can hold, and nulls."""
    height = len(TEXTS) + 2
    pools = POOLS_OF_FORMAT[format]
    columns = [("Shop", rng.choices([*KEYS], k=height)), ("id", [*map(str, range(height))])]
    for name, pool in zip(rng.sample(NAMES, len(pools)), pools, strict=True):
        values = POOLS[pool] + rng.choices([*POOLS[pool], None], k=height - len(POOLS[pool]))
        columns.append((name, rng.sample(values, height)))
    return dict(rng.sample(columns, len(columns)))


def save(table, path):
    rows = [*zip(*table.values(), strict=True)]
    records = [dict(zip(table, row, strict=True)) for row in rows]
    if path.suffix in (".csv", ".tsv"):
        with path.open("w", encoding="utf-8", newline="") as file:
            writer = csv.writer(file, delimiter="," if path.suffix == ".csv" else "\t")
            writer.writerows([table, *rows])
    elif path.suffix == ".xlsx":
        book = openpyxl.Workbook()
        for row in ([*table], *rows):
            book.active.append(row)
        for row in book.active:
            for cell in row:
                cell.data_type = "s" if cell.data_type == "f" else cell.data_type
        book.save(path)
    elif path.suffix == ".json":
        path.write_text(json.dumps(records, indent=1))
    elif path.suffix == ".jsonl":
        path.write_text("\n".join(map(json.dumps, records)))
    else:
        frame = pl.DataFrame(dict(zip(map(str, range(99)), table.values(), strict=False)))
        frame.columns = [*table]
        (frame.write_parquet if path.suffix == ".parquet" else frame.write_ipc)(path)


def load(path):
    """The columns of an output by name. Those of CSV are text."""
    if path.suffix == ".csv":
        with path.open(encoding="utf-8", newline="") as file:
            return {name: cells for name, *cells in zip(*csv.reader(file), strict=True)}
    if path.suffix == ".parquet":
        return {column.name: values_of(column) for column in pl.read_parquet(path)}
    text = path.read_text("utf-8")
    is_list = path.suffix == ".json"
    records = json.loads(text) if is_list else [*map(json.loads, text.splitlines())]
    return {name: [record[name] for record in records] for name in records[0]}


def values_of(column):
    is_json = isinstance(column.dtype, pl.Extension)
    return [*map(json.loads, column.to_list())] if is_json else column.to_list()


def is_csv_cell(cell, value):
    if isinstance(value, str | None):
        return cell == FORMULAS.get(value, value or "")
    return repr(json.loads(cell)) == repr(value)


@pytest.mark.parametrize("output", ["csv", "json", "jsonl", "parquet"])
@pytest.mark.parametrize("format", POOLS_OF_FORMAT)
@pytest.mark.parametrize("seed", range(2))
def test_every_cell_comes_back(predict, seed, format, output):
    table = awkward_table(format, random.Random(f"{seed} {format} {output}"))
    save(table, Path(f"in.{format}"))
    predict(f"in.{format} --output out.{output}")
    found = load(Path(f"out.{output}"))
    want = table | {"constant": [KEYS[key] for key in table["Shop"]]}
    if output != "csv":
        assert repr(found) == repr(want)  # which tells 1 from 1.0 and from True
        return
    assert [*found] == [FORMULAS.get(name, name) for name in want]
    for cells, values in zip(found.values(), want.values(), strict=True):
        assert all(map(is_csv_cell, cells, values)), (cells, values)


def test_a_column_of_only_some_files_is_kept(predict):
    Path("parts/year=2024").mkdir(parents=True)
    Path("parts/1.csv").write_text("shop,a\na,1\n")
    Path("parts/year=2024/2.csv").write_text("a,SHOP,extra\n2,b,x\n")
    want = "shop,a,extra,year,constant\na,1,,,1.0\nb,2,x,2024,3.0\n"
    assert predict("parts --format csv").out == want


def test_csv_keeps_names_that_are_empty_or_come_twice(predict):
    Path("in.csv").write_text(',shop,a,a\nr1,b,"",y\n\n,,,\n')
    out, err = predict("in.csv --format csv")
    assert out == '"",shop,a,a,constant\nr1,b,"",y,3.0\n'
    assert "Empty rows left out: 2." in err
    assert "2 columns named 'a', which JSON cannot hold" in predict("in.csv --format json", 2).err


def test_json_keeps_each_number_as_written_and_each_record_as_it_is(predict):
    lines = ['{"shop": "a", "x": 1.10, "id": 12345678901234567.89, "deep": {"b": [12E3]}', "{"]
    Path("in.jsonl").write_text("".join(f"{line}}}\n" for line in lines))
    want = f'{lines[0]}, "constant": 1.0}}\n{{"constant": 2.0}}\n'
    assert predict("in.jsonl --format jsonl").out == want
    predict("in.jsonl --output out.parquet")
    first = pl.read_parquet("out.parquet").row(0)
    assert first == ("a", 1.1, "12345678901234567.89", '{"b": [12E3]}', 1.0)


def test_typed_values_keep_their_type_or_their_every_digit(predict):
    frame = pl.DataFrame(
        {
            "shop": pl.Series(["a"], dtype=pl.Enum(["b", "a"])),
            "day": [date(2024, 1, 2)],
            "at": [datetime(2024, 1, 2, 3, tzinfo=UTC)],
            "clock": [time(1, 2, 3, 4)],
            "wait": [timedelta(days=10_000, microseconds=1)],
            "price": [Decimal("12345678901234567.80")],
            "small": pl.Series([0.1], dtype=pl.Float32),
            "huge": pl.Series([2**100], dtype=pl.Int128),
            "bytes": [b"\0\xff"],
            "tag": pl.Series(["x"], dtype=pl.Categorical),
            "map": pl.Series([{1: date(2024, 1, 2)}], dtype=pl.Map(pl.Int8, pl.Date)),
            "pair": pl.Series([[float("nan"), 1]], dtype=pl.Array(pl.Float64, 2)),
            "nothing": [None],
        }
    )
    frame.write_parquet("in.parquet")
    predict("in.parquet --output out.parquet")
    assert_frame_equal(pl.read_parquet("out.parquet").drop("constant"), frame)
    [record] = json.loads(predict("in.parquet --format json").out, parse_float=Decimal)
    assert [*record.values()] == [
        *("a", "2024-01-02", "2024-01-02T03:00:00+00:00", "01:02:03.000004"),
        *(Decimal("864000000.000001"), "12345678901234567.80", Decimal("0.1"), 2**100),
        *("00ff", "x", {"1": "2024-01-02"}, ["NaN", 1], None, 1),
    ]
    assert "12345678901234567.80" in predict("in.parquet").out


def test_duckdbs_own_types_are_handed_on(predict):
    key = "a1000000-0000-4000-8000-00000000000f"
    rows = f"""
        SELECT INTERVAL '1 month 3 days 1.5 seconds' AS wait, 'a' AS shop,
            '[1,\n2]'::JSON AS note, '{key}'::UUID AS id
        UNION ALL SELECT NULL, 'b', 'null', NULL
    """
    with duckdb.connect() as con:
        con.execute(f"COPY ({rows}) TO 'in.parquet'")
    records = map(json.loads, predict("in.parquet --format jsonl").out.splitlines())
    assert [[*record.values()] for record in records] == [
        [{"months": 1, "days": 3, "time": 1.5}, "a", [1, 2], key, 1],
        [None, "b", None, None, 3],
    ]


def test_the_dates_of_a_sheet_stay_dates(predict):
    table = {"shop": ["a"], "day": [date(2024, 1, 2)], "at": [datetime(2024, 1, 2, 3)]}
    save(table, Path("in.xlsx"))
    predict("in.xlsx --output out.parquet")
    assert load(Path("out.parquet")) == table | {"constant": [1]}


def test_cells_of_a_sheet_that_have_only_a_style_make_no_rows_or_columns(predict):
    book = openpyxl.Workbook()
    for row in (["shop", "n"], ["a", 1], [], [None, 2]):
        book.active.append(row)
    book.active["E6"].number_format = "0.0"
    book.save("in.xlsx")
    out, err = predict("in.xlsx --format csv")
    assert out == "shop,n,constant\na,1,1.0\n,2,2.0\n"
    assert "Empty rows left out: 3." in err


@pytest.mark.parametrize("output", ["csv", "json", "parquet", "txt"])
def test_a_file_without_rows_keeps_its_columns(predict, output):
    Path("in.csv").write_text("shop,a\n")
    assert predict(f"in.csv --output out.{output}").err.startswith("Rows: 0.")
    if output == "parquet":
        assert pl.read_parquet("out.parquet").columns == ["shop", "a", "constant"]
    else:
        first_line = {"csv": "shop,a,constant", "json": "[", "txt": "shop  a  constant"}[output]
        assert Path(f"out.{output}").read_text("utf-8").splitlines()[0] == first_line
