"""CSV and its kin, through Arrow's reader, which refuses a row of the wrong length."""

import csv
import io
from collections.abc import Collection, Iterator, Sequence
from itertools import islice
from pathlib import Path
from shutil import copyfileobj

import numpy as np
import polars as pl
import pyarrow as pa
from pyarrow.csv import ConvertOptions, InvalidRow, ParseOptions, ReadOptions, open_csv

from polars_const.cli.output import say
from polars_const.cli.reading.dialect import Dialect
from polars_const.cli.reading.files import compression_of, scratch_folder
from polars_const.cli.reading.header import Header, candidate_lines, choose

BLOCK_BYTES = 4 << 20  # also the longest row
_UNCLOSED = "Close the quote, pass --no-quotes if quotation marks are plain text"


class Delimited:
    """A text file with a header. It is a `TextFile`."""

    def __init__(self, path: Path, name: str, asked: Collection[str], dialect: Dialect) -> None:
        self.path, self.name, self.dialect = path, name, dialect
        self.place = f"{name}, line"
        self.decoded = scratch_folder() / "utf-8"  # asked for now, as only this thread can
        starts = candidate_lines(dialect)
        stream = pa.input_stream(path, compression_of(path))
        try:
            with io.TextIOWrapper(stream, dialect.encoding) as text:
                lines = [line.lstrip("\ufeff") for line in islice(text, starts.stop + 10)]
        except UnicodeError:
            raise self._wrong_encoding() from None
        if not "".join(lines[starts.start :]).strip():
            raise ValueError(f"{name} is empty" + (" below --skip" if dialect.skip else ""))
        if "\0" in lines[0]:  # UTF-16 without its mark, or no text at all
            raise self._wrong_encoding()
        separators = "|\t;," if dialect.decimal_comma else ",;\t|"  # the first one wins a tie
        rows = (Header(i, self._fields(lines[i:], s), s) for i in starts for s in separators)
        self.header = choose(rows, asked)

    def _fields(self, lines: list[str], separator: str) -> list[str]:
        quote = None if self.dialect.no_quotes else '"'
        rows = csv.reader(lines, delimiter=separator, quotechar=quote)
        try:
            return [name.strip() for name in next(rows, [])]
        except csv.Error:  # one vast field, under the wrong separator
            return []

    def batches(self, places: Sequence[int]) -> Iterator[pl.DataFrame]:
        titles, columns, separator, _ = self.header
        names = [str(place) for place in range(len(columns))]
        ragged: list[InvalidRow] = []

        def set_aside(row: InvalidRow) -> str:
            if row.text.replace(separator, "").strip():
                ragged.append(row)
                return "error"
            self.place = f"{self.name}, at or below line"
            return "skip"

        reading = ReadOptions(
            use_threads=False,  # or Arrow would not number the rows that it refuses
            block_size=BLOCK_BYTES,
            skip_rows=titles,
            column_names=names,
        )
        parsing = ParseOptions(
            delimiter=separator,
            quote_char=False if self.dialect.no_quotes else '"',
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
        )
        as_text = dict.fromkeys(names, pa.string())
        converting = ConvertOptions(
            column_types=as_text, null_values=[""], strings_can_be_null=True
        )
        line = titles + 1
        long_fields: list[tuple[int, bool]] = []
        try:
            for index, rows in enumerate(open_csv(self._as_utf8(), reading, parsing, converting)):
                long_fields += _long_fields(rows, line, separator)
                if long_fields:
                    self.place = f"{self.name}, at or below line"
                yield pl.DataFrame(rows.select(places)[0 if index else 1 :])
                line += len(rows)
        except (pa.ArrowInvalid, UnicodeError) as error:
            raise self._refusal(ragged, error) from None
        self._check_quotes(long_fields)

    def _as_utf8(self) -> pa.NativeFile:
        """The text, from a copy if it needs decoding.

        Arrow reads ahead on a thread of its own. If that had to call Python's decoder, a run that
        stopped at a bad row could hang or abort on its way out.
        """
        stream = pa.input_stream(self.path, compression_of(self.path))
        if self.dialect.encoding == "utf-8":
            return stream
        with self.decoded.open("wb") as file, stream:
            copyfileobj(pa.transcoding_input_stream(stream, self.dialect.encoding, "utf-8"), file)
        return pa.input_stream(self.decoded)

    def _check_quotes(self, long_fields: list[tuple[int, bool]]) -> None:
        lines = [line for line, is_like_rows in long_fields if is_like_rows]
        # Prose has commas, so one of many such fields may look like rows by chance. It has no tabs.
        if lines and (self.header.separator == "\t" or len(lines) == len(long_fields)):
            finding = "a quoted field runs on over what look like rows"
            self.dialect.doubt(f"{self.name}, line {min(lines)}: {finding}", _UNCLOSED)
        if long_fields:
            say(f"Quoted fields of several lines in {self.name}: {len(long_fields):,}.")

    def _refusal(self, ragged: list[InvalidRow], error: ValueError) -> ValueError:
        if "straddl" in str(error):  # Arrow's word for a row that no block holds
            return ValueError(f"{self.name} has a row of over {BLOCK_BYTES:,} bytes. {_UNCLOSED}")
        if not ragged:
            return self._wrong_encoding()
        row = ragged[0]
        advice = _UNCLOSED if row.text.count('"') % 2 else "Mend or remove the line"
        return ValueError(
            f"{self.place} {row.number}: the header on line {self.header.titles + 1} has "
            f"{row.expected_columns} fields, but {row.text[:80]!r} has {row.actual_columns}. "
            f"{advice}; --skip N reads the header from line N + 1"
        )

    def _wrong_encoding(self) -> ValueError:
        return ValueError(
            f"{self.name} is not {self.dialect.encoding} text. Give its encoding, such as "
            "--encoding cp1252 or --encoding utf-16; or its format, with --input-format"
        )


def _long_fields(rows: pa.RecordBatch, line: int, separator: str) -> Iterator[tuple[int, bool]]:
    """The line of each field that has several, and whether it has the separators of whole rows."""
    for column in rows.columns:
        content = np.frombuffer(column.buffers()[-1], np.uint8)
        if content.min(initial=255) <= ord("\r"):  # far quicker than a search of each cell
            text = pl.Series(column).str.strip_chars_end()
            breaks = text.str.count_matches(r"\r\n?|\n")
            separators = text.str.count_matches(separator, literal=True)
            is_like_rows = separators == breaks * (rows.num_columns - 1)
            yield from ((line + row, is_like_rows[row]) for row in (breaks > 0).arg_true())
