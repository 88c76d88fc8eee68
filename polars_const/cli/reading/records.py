"""JSON, through DuckDB's reader, which takes both lines of records and an array of them."""

import codecs
import glob
import json
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial

import duckdb
import polars as pl

from polars_const.cli import json_cells
from polars_const.cli.reading.dialect import Dialect
from polars_const.cli.reading.files import File
from polars_const.cli.reading.header import Header
from polars_const.cli.reading.text import Batch, carried_column, used_column
from polars_const.cli.reading.totals import ROW
from polars_const.tables import sql_text

BATCH_RECORDS = 100_000
_PEEK_BYTES = 4096  # enough to see past the white space at either end of a file


class Records:
    """A file of JSON objects. It is a `TextFile` whose first record is number 1."""

    has_filler_rows = False

    def __init__(self, file: File, dialect: Dialect) -> None:
        file = file.as_utf8(dialect.encoding)
        if file.head(len(codecs.BOM_UTF8)) == codecs.BOM_UTF8:  # DuckDB refuses the mark
            file = file.as_utf8("utf-8-sig")
        _check_array_ends(file)
        self._name = file.name
        path = sql_text.text(glob.escape(str(file.path.absolute())))
        # Each record as its own text, `json`. DuckDB's reader of columns confuses "Y" with "y".
        self._records = f"read_json_objects({path}, compression = none, hive_partitioning = false)"
        self._connection = duckdb.connect(config={"threads": pl.thread_pool_size()})
        self._connection.execute("SET enable_progress_bar = false")
        try:
            names = self._field_names()
        except duckdb.Error as error:
            first_line = str(error).splitlines()[0]
            cause, _, _advice_for_duckdb = first_line.partition(" Try ")
            raise ValueError(f"cannot read {file.name} as JSON records: {cause}") from None
        if not names:
            raise ValueError(f"{file.name} is empty: it has no record with a field")
        self.header = Header(names=names)

    def finish(self) -> None:
        """Nothing is left to check."""

    def locate(self, row: int) -> str:
        """The file and the number of a record."""
        return f"{self._name}, record {row}"

    def _field_names(self) -> list[str]:
        """The names of all records' fields, in the order in which they first appear."""
        names: dict[str, None] = {}
        shapes = self._connection.execute(f"""
            SELECT json_type(json) = 'OBJECT', json_keys(json), min(ordinality) AS first_record
            FROM {self._records} WITH ORDINALITY
            GROUP BY ALL
            ORDER BY first_record
        """)
        for is_object, fields, number in iter(shapes.fetchone, None):
            if not is_object:
                raise ValueError(f"{self.locate(number)} is not a JSON object")
            for name, count in Counter(fields).items():
                if count > 1:
                    raise ValueError(f"{self.locate(number)} has {count} fields named {name!r}")
                names[name] = None
        return list(names)

    def batches(self, used: Sequence[int], carried: Sequence[int]) -> Iterator[Batch]:
        """Every record. The carried columns are columns of JSON."""
        pointers = [_pointer(self.header.names[place]) for place in used]
        cells = f"json_extract_string(json, [{', '.join(pointers)}]) AS used"
        if carried:
            cells += ", json::VARCHAR AS record"
        first_record = 1
        with self._connection:
            result = self._connection.sql(f"SELECT {cells} FROM {self._records}")
            for records in map(pl.DataFrame, result.to_arrow_reader(BATCH_RECORDS)):
                columns = self._carried(records["record"], carried) if carried else []
                for index, place in enumerate(used):
                    text = records["used"].list.get(index)
                    columns.append(text.alias(used_column(place)))
                yield partial(pl.DataFrame(columns).with_row_index, ROW, first_record)
                first_record += len(records)

    def _carried(self, texts: pl.Series, places: Sequence[int]) -> list[pl.Series]:
        """The fields of records as JSON text. Python parses these, as DuckDB rounds numbers."""
        records = list(map(_EXACT_DECODER.decode, texts))
        columns = []
        for place in places:
            name = self.header.names[place]
            cells = [_json_text(record[name]) if name in record else None for record in records]
            column = pl.Series(carried_column(place), cells, pl.String)
            columns.append(column.ext.to(json_cells.JSON))
        return columns


def _check_array_ends(file: File) -> None:
    """Refuse an array that was cut after a comma, which DuckDB would read as far as it goes."""
    is_array = file.head(_PEEK_BYTES).lstrip().startswith(b"[")
    is_closed = file.tail(_PEEK_BYTES).rstrip().endswith(b"]")
    if is_array and not is_closed:
        raise ValueError(f"{file.name} is cut short: its array of records never closes")


def _pointer(name: str) -> str:
    """The JSON pointer to the field of this name (RFC 6901), as SQL."""
    escaped = name.replace("~", "~0").replace("/", "~1")
    return sql_text.text(f"/{escaped}")


class _Number(str):
    """A JSON number, as it is written."""


_EXACT_DECODER = json.JSONDecoder(parse_float=_Number, parse_int=_Number, parse_constant=_Number)
_ENCODER = json.JSONEncoder(ensure_ascii=False)


def _json_text(value: object) -> str:
    """A value from `_EXACT_DECODER` as JSON again."""
    if isinstance(value, _Number):
        return str(value)
    if isinstance(value, list):
        return "[" + ", ".join(map(_json_text, value)) + "]"
    if isinstance(value, dict):
        members = [f"{_json_text(name)}: {_json_text(item)}" for name, item in value.items()]
        return "{" + ", ".join(members) + "}"
    return _ENCODER.encode(value)
