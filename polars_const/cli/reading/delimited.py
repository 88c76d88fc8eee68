"""CSV and its kin, through Arrow's reader, which refuses a row of the wrong length.

Only the columns that a command needs are converted. A stray quote in any other column could swallow
rows unseen, so the file's lines are counted too. All columns are read only if there are more lines
than rows, or to find the line of a row for a message.
"""

import csv
import math
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

import numpy as np
import polars as pl
import pyarrow as pa
from pyarrow.csv import ConvertOptions, InvalidRow, ParseOptions, ReadOptions, open_csv

from polars_const.cli.messages import say
from polars_const.cli.reading.dialect import Dialect
from polars_const.cli.reading.files import File
from polars_const.cli.reading.header import Header, candidate_lines, choose
from polars_const.cli.reading.numbers import quoted
from polars_const.cli.reading.text import Batch, carried_column, used_column

BLOCK_BYTES = 4 << 20  # Arrow parses this much text at a time, so no row can be longer
_COUNTED_BYTES = 256 << 10  # at a time; few enough to stay in the processor's cache
_HEADER_LINES = 10  # the most lines that a header with line breaks in its names may take
_QUOTE_REMEDY = "Close the quote, pass --no-quotes if quotation marks are plain text"


@dataclass(frozen=True, kw_only=True)
class _BrokenField:
    """A quoted field with line breaks in it.

    Attributes:
        row: The number of its row.
        breaks: How many line breaks it holds.
        runs_on: Whether text follows a break.
        is_like_rows: Whether it holds just the separators that its lines would have as rows.
    """

    row: int
    breaks: int
    runs_on: bool
    is_like_rows: bool


class Delimited:
    """A text file with a header. It is a `TextFile`, whose header's number is that of its line."""

    has_filler_rows = True

    def __init__(self, file: File, asked: Collection[str], dialect: Dialect) -> None:
        self._file = file.as_utf8(dialect.encoding)
        self._dialect = dialect
        self._ragged_row: InvalidRow | None = None
        self._blank_rows: list[int] = []  # for each one that Arrow skipped, the next row's number
        self.header = choose(self._candidate_headers(), asked)
        self._header_row = self.header.title_lines + 1

    def _candidate_headers(self) -> Iterator[Header]:
        """Each of the first lines, split by each separator. The earlier separator wins a tie."""
        starts = candidate_lines(self._dialect)
        lines = self._first_lines(starts.stop + _HEADER_LINES)
        if not any(map(str.strip, lines[starts.start :])):
            where = " below --skip" if self._dialect.skip else ""
            raise ValueError(f"{self._file.name} is empty{where}")
        if "\0" in lines[0]:  # UTF-16 without its mark, or no text at all
            raise self._file.wrong_encoding(self._dialect.encoding)
        separators = "|\t;," if self._dialect.decimal_comma else ",;\t|"
        for start in starts:
            for separator in separators:
                names = self._first_row(lines[start:], separator)
                yield Header(names=names, title_lines=start, separator=separator)

    def _first_lines(self, count: int) -> list[str]:
        try:
            with self._file.path.open(encoding="utf-8-sig", newline="") as text:
                return list(islice(text, count))
        except UnicodeError:
            raise self._file.wrong_encoding(self._dialect.encoding) from None

    def _first_row(self, lines: list[str], separator: str) -> list[str]:
        quote = None if self._dialect.no_quotes else '"'
        rows = csv.reader(lines, delimiter=separator, quotechar=quote)
        try:
            return next(rows, [])
        except csv.Error:  # one vast field, under the wrong separator
            return []

    def batches(self, used: Sequence[int], carried: Sequence[int]) -> Iterator[Batch]:
        """Every row below the header, as text. An empty cell is null, unless a `""` is carried."""
        names = [*map(used_column, used), *map(carried_column, carried)]
        selected = list(map(str, [*used, *carried]))
        last_place = len(self.header.names) - 1
        places = {*used, *carried}
        if b'"' in self._file.tail(2 * BLOCK_BYTES):  # the last row may hold a quote that is open
            places.add(last_place)
        last_cell = ""
        next_row = self._header_row
        try:
            for rows in self._parse(places, self._on_ragged_row, keep_empty_text=bool(carried)):
                if len(rows) and last_place in places:
                    last_cell = rows[str(last_place)][-1].as_py() or ""
                header_rows = 1 if next_row == self._header_row else 0
                cells = rows.select(selected).rename_columns(names)
                yield Batch(cells=cells[header_rows:], first_row=next_row + header_rows)
                next_row += len(rows)
            last_row = next_row - 1
            self._check_last_quote(last_cell, last_row)
            if _count_lines(self._file) != last_row + len(self._blank_rows):
                self._check_long_fields()
        except (pa.ArrowInvalid, UnicodeError) as error:
            raise self._refusal(error) from None

    def locate(self, row: int) -> str:
        """The file and the line on which a row starts."""
        line = row + sum(next_row <= row for next_row in self._blank_rows)
        with suppress(pa.ArrowInvalid):  # the fault that is being located may end the search
            for field in self._broken_fields(before_row=row):
                line += field.breaks
        return f"{self._file.name}, line {line}"

    def _parse(
        self,
        places: Collection[int],
        on_ragged_row: Callable[[InvalidRow], str],
        *,
        keep_empty_text: bool = False,
    ) -> Iterator[pa.RecordBatch]:
        """The rows from the header on, with the columns at these places, named by their places."""
        names = list(map(str, range(len(self.header.names))))
        reading = ReadOptions(
            use_threads=False,  # with threads it is no faster, and it does not number a bad row
            block_size=BLOCK_BYTES,
            skip_rows=self.header.title_lines,
            column_names=names,
        )
        parsing = ParseOptions(
            delimiter=self.header.separator,
            quote_char=False if self._dialect.no_quotes else '"',
            newlines_in_values=True,
            ignore_empty_lines=False,  # so that rows and lines keep in step
            invalid_row_handler=on_ragged_row,
        )
        converting = ConvertOptions(
            include_columns=[names[place] for place in places],
            column_types=dict.fromkeys(names, pa.string()),
            null_values=[""],
            strings_can_be_null=True,
            quoted_strings_can_be_null=not keep_empty_text,
        )
        stream = pa.input_stream(self._file.path, compression=None)
        yield from open_csv(stream, reading, parsing, converting)

    def _on_ragged_row(self, row: InvalidRow) -> str:
        """Tell Arrow to stop at a row of the wrong length, unless the row holds nothing."""
        number = row.number - len(self._blank_rows)  # Arrow also counts the rows that it skipped
        content = row.text.replace(self.header.separator, "")
        if content.strip():
            self._ragged_row = row._replace(number=number)
            return "error"
        self._blank_rows.append(number)
        return "skip"

    def _broken_fields(self, *, before_row: float = math.inf) -> Iterator[_BrokenField]:
        """The fields that hold a line break, from a new pass over all columns."""
        first_row = self._header_row
        all_places = range(len(self.header.names))
        for rows in self._parse(all_places, lambda _: "skip"):
            for field in _broken_fields_of(rows, first_row, self.header.separator):
                if field.row < before_row:
                    yield field
            first_row += len(rows)
            if first_row >= before_row:
                return

    def _check_last_quote(self, last_cell: str, last_row: int) -> None:
        """Refuse a file that ends inside a quoted field, which Arrow takes as closed."""
        if self._dialect.no_quotes:
            return
        unclosed = ('"' + last_cell.replace('"', '""')).encode()
        ending = self._file.tail(len(unclosed) + 1)
        starts_field = ending[:1] in (self.header.separator.encode(), b"\n", b"\r")
        if starts_field and ending[1:] == unclosed:
            raise ValueError(
                f"{self.locate(last_row)}: a quote opens and never closes. "
                f"{_QUOTE_REMEDY}, or check that the file is whole"
            )

    def _check_long_fields(self) -> None:
        """Stop at quoted fields that seem to have swallowed rows, and count the others."""
        long_fields = 0
        suspects = []
        for field in self._broken_fields():
            if field.runs_on:
                long_fields += 1
                if field.is_like_rows:
                    suspects.append(field.row)
        # Prose has commas, so one of many long fields may look like rows by chance. It has no tabs.
        is_telling = self.header.separator == "\t" or len(suspects) == long_fields
        if suspects and is_telling:
            where = self.locate(min(suspects))
            finding = f"{where}: a quoted field runs on over what look like rows"
            self._dialect.doubt(finding, _QUOTE_REMEDY)
        if long_fields:
            say(f"Quoted fields of several lines in {self._file.name}: {long_fields:,}.")

    def _refusal(self, error: ValueError) -> ValueError:
        """An error of Arrow's reader, in the user's terms."""
        if "straddl" in str(error):  # Arrow's word for a row that no block holds
            finding = f"{self._file.name} has a row of over {BLOCK_BYTES:,} bytes"
            return ValueError(f"{finding}. {_QUOTE_REMEDY}, or use Parquet")
        row = self._ragged_row
        if row is None:
            return self._file.wrong_encoding(self._dialect.encoding)
        has_open_quote = row.text.count('"') % 2 == 1
        remedy = _QUOTE_REMEDY if has_open_quote else "Mend or remove the line"
        finding = f"the header on line {self._header_row} has {row.expected_columns} fields"
        finding += f", but {quoted(row.text)} has {row.actual_columns}"
        return ValueError(
            f"{self.locate(row.number)}: {finding}. {remedy}, "
            "or pass --skip N if the header is on line N + 1"
        )


def _count_lines(file: File) -> int:
    """The number of lines in a file. A line ends with LF, CR or both."""
    lines = 0
    with file.path.open("rb") as content:
        while block := content.read(_COUNTED_BYTES):
            if block.endswith(b"\r"):  # keep CR and LF together
                block += content.read(1)
            codes = np.frombuffer(block, np.uint8)  # NumPy counts five times as fast as `bytes`
            is_line_feed = codes == ord("\n")
            lines += int(np.count_nonzero(is_line_feed))
            if b"\r" in block:
                ends_line = codes == ord("\r")
                ends_line[:-1] &= ~is_line_feed[1:]
                lines += int(np.count_nonzero(ends_line))
    is_last_line_ended = file.tail(1) in (b"\n", b"\r")
    return lines if is_last_line_ended else lines + 1


def _broken_fields_of(
    rows: pa.RecordBatch, first_row: int, separator: str
) -> Iterator[_BrokenField]:
    """The fields of a batch of all columns that hold a line break."""
    separators_in_row = rows.num_columns - 1
    for column in rows.columns:
        all_bytes = np.frombuffer(column.buffers()[-1], np.uint8)
        if all_bytes.min(initial=255) > ord("\r"):  # far quicker than a search of each cell
            continue
        text = pl.Series(column)
        breaks = text.str.count_matches(r"\r\n?|\n")
        further_lines = text.str.count_matches(r"[\r\n]\s*\S")  # an empty line is no row
        separators = text.str.count_matches(separator, literal=True)
        is_like_rows = separators == further_lines * separators_in_row
        for index in (breaks > 0).arg_true():
            yield _BrokenField(
                row=first_row + index,
                breaks=breaks[index],
                runs_on=further_lines[index] > 0,
                is_like_rows=is_like_rows[index],
            )
