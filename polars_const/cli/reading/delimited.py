"""CSV and its kin, through Arrow's reader, which reports a row of the wrong length.

Only the columns that a command needs are converted. A stray quote in any other column could swallow
rows unseen, so the rows of each block are compared with its lines. Only a block that has fewer rows
than lines is read again, with all its columns.
"""

import codecs
import csv
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice

import polars as pl
import pyarrow as pa
from pyarrow.csv import ConvertOptions, InvalidRow, ParseOptions, ReadOptions, read_csv

from polars_const.cli.messages import say
from polars_const.cli.reading import blocks
from polars_const.cli.reading.dialect import Dialect
from polars_const.cli.reading.files import File
from polars_const.cli.reading.header import Header, candidate_lines, choose
from polars_const.cli.reading.numbers import quoted
from polars_const.cli.reading.text import Batch, carried_column, used_column
from polars_const.cli.reading.totals import ROW

_HEADER_LINES = 10  # the most lines that a header with line breaks in its names may take


@dataclass(frozen=True, kw_only=True)
class _LongFields:
    """The quoted fields of several lines in one column of a block.

    Attributes:
        count: How many there are.
        suspects: The lines of those that hold just the separators that whole rows would have.
    """

    count: int
    suspects: pl.Series


class Delimited:
    """A text file with a header. It is a `TextFile`, whose rows are numbered by their lines."""

    has_filler_rows = True

    def __init__(self, file: File, asked: Collection[str], dialect: Dialect) -> None:
        self._file = file.as_utf8(dialect.encoding)
        self._dialect = dialect
        self._long_fields: list[_LongFields] = []
        self.header = choose(self._candidate_headers(), asked)
        self._header_line = self.header.title_lines + 1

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

    def locate(self, row: int) -> str:
        """The file and the line on which a row starts."""
        return f"{self._file.name}, line {row}"

    def batches(self, used: Sequence[int], carried: Sequence[int]) -> Iterator[Batch]:
        """Every row below the header, as text. An empty cell is null, unless a `""` is carried."""
        titles = "".join(self._first_lines(self.header.title_lines))
        start = len(titles.encode())
        if self._file.head(len(codecs.BOM_UTF8)) == codecs.BOM_UTF8:
            start += len(codecs.BOM_UTF8)
        for block in blocks.cut(
            self._file,
            start=start,
            first_line=self._header_line,
            separator=self.header.separator,
            has_quotes=not self._dialect.no_quotes,
        ):
            yield partial(self._rows, block, used, carried)

    def _rows(
        self, block: blocks.Block, used: Sequence[int], carried: Sequence[int]
    ) -> pl.DataFrame:
        cells, _ = self._parse(block, {*used, *carried}, keep_empty_text=bool(carried))
        columns = {used_column(place): cells[str(place)] for place in used}
        columns |= {carried_column(place): cells[str(place)] for place in carried}
        rows = pl.DataFrame(columns)
        if len(rows) == block.line_count:
            rows = rows.with_row_index(ROW, block.first_line)
        else:
            lines = self._account_for_lines(block).cast(pl.get_index_type())
            rows.insert_column(0, lines.alias(ROW))
        return rows[1:] if block.first_line == self._header_line else rows

    def _parse(
        self, block: blocks.Block, places: Collection[int], *, keep_empty_text: bool = False
    ) -> tuple[pl.DataFrame, list[InvalidRow]]:
        """The columns at some places, named by their places; and the rows of the wrong length."""
        ragged_rows = []

        def set_aside(row: InvalidRow) -> str:
            ragged_rows.append(row)
            return "skip"

        names = list(map(str, range(len(self.header.names))))
        reading = ReadOptions(use_threads=False, block_size=blocks.BLOCK_BYTES, column_names=names)
        parsing = ParseOptions(
            delimiter=self.header.separator,
            quote_char=False if self._dialect.no_quotes else '"',
            newlines_in_values=True,
            ignore_empty_lines=False,  # so that rows and lines keep in step
            invalid_row_handler=set_aside,
        )
        converting = ConvertOptions(
            include_columns=[names[place] for place in places],
            column_types=dict.fromkeys(names, pa.string()),
            null_values=[""],
            strings_can_be_null=True,
            quoted_strings_can_be_null=not keep_empty_text,
        )
        try:
            table = read_csv(pa.BufferReader(block.text), reading, parsing, converting)
        except (pa.ArrowInvalid, UnicodeError):
            raise self._file.wrong_encoding(self._dialect.encoding) from None
        return pl.DataFrame(table), ragged_rows

    def _account_for_lines(self, block: blocks.Block) -> pl.Series:
        """The line of each row, in a block where fields run over lines or rows were set aside."""
        cells, ragged_rows = self._parse(block, range(len(self.header.names)))
        breaks_in_cells = pl.all().str.count_matches(r"\r\n?|\n")
        breaks = cells.select(pl.sum_horizontal(breaks_in_cells)).to_series()
        for blank_rows, row in enumerate(ragged_rows):
            if row.text.replace(self.header.separator, "").strip():  # it is not just blank
                rows_above = row.number - 1  # Arrow counts a block's rows from 1
                breaks_above = int(breaks[: rows_above - blank_rows].sum())
                raise self._wrong_length(row, block.first_line + rows_above + breaks_above)
        set_aside = [row.number - 1 for row in ragged_rows]
        indices = pl.int_range(len(cells) + len(set_aside), eager=True)
        indices = indices.filter(~indices.is_in(set_aside))
        lines = block.first_line + indices + breaks.cum_sum() - breaks
        for column in cells:
            self._note_long_fields(column, lines)
        return lines

    def _wrong_length(self, row: InvalidRow, line: int) -> ValueError:
        has_odd_quote = row.text.count('"') % 2 == 1
        remedy = blocks.QUOTE_REMEDY if has_odd_quote else "Mend or remove the line"
        finding = f"the header on line {self._header_line} has {row.expected_columns} fields"
        finding += f", but {quoted(row.text)} has {row.actual_columns}"
        return ValueError(
            f"{self.locate(line)}: {finding}. {remedy}, "
            "or pass --skip N if the header is on line N + 1"
        )

    def _note_long_fields(self, column: pl.Series, lines: pl.Series) -> None:
        further_lines = column.str.count_matches(r"[\r\n]\s*\S")  # an empty line is no row
        is_long = further_lines > 0
        if is_long.any():
            separators = column.str.count_matches(self.header.separator, literal=True)
            is_like_rows = separators == further_lines * (len(self.header.names) - 1)
            suspects = lines.filter(is_long & is_like_rows)
            self._long_fields.append(_LongFields(count=int(is_long.sum()), suspects=suspects))

    def finish(self) -> None:
        """Stop at quoted fields that seem to have swallowed rows, and count the others."""
        if not self._long_fields:
            return
        count = sum(found.count for found in self._long_fields)
        suspects = pl.concat(found.suspects for found in self._long_fields).sort()
        # Prose has commas, so one of many long fields may look like rows by chance. It has no tabs.
        is_telling = self.header.separator == "\t" or len(suspects) == count
        if len(suspects) and is_telling:
            finding = f"{self.locate(suspects[0])}: a quoted field runs on over what look like rows"
            self._dialect.doubt(finding, blocks.QUOTE_REMEDY)
        say(f"Quoted fields of several lines in {self._file.name}: {count:,}.")
