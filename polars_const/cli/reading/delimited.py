"""CSV and its kin, through Arrow's reader, which refuses a row of the wrong length."""

import csv
import io
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.csv

from polars_const.cli.output import say
from polars_const.cli.reading.dialect import Dialect
from polars_const.cli.reading.text import Batch, in_order

SEPARATORS = ",;\t|"
MAX_TITLE_LINES = 50
PIECE_BYTES = 4 << 20


@dataclass
class _Block:
    """What a piece of the text holds."""

    rows: pa.Table
    lines: int
    ragged: pyarrow.csv.InvalidRow | None
    long_fields: int = 0
    suspects: list[tuple[int, int]] = field(default_factory=list)  # the row, and its line breaks


class Delimited:
    """A text file whose header is the first row that names one of the `known` columns."""

    def __init__(self, path: Path, name: str, known: Collection[str], dialect: Dialect) -> None:
        self.path, self.name, self.dialect = path, name, dialect
        self.titles, self.separator, self.columns = self._header(known)

    def _header(self, known: Collection[str]) -> tuple[int, str, list[str]]:
        skip = self.dialect.skip or 0
        try:
            with io.TextIOWrapper(pa.input_stream(self.path), self.dialect.encoding) as text:
                lines = [line.lstrip("\ufeff") for line in islice(text, skip, skip + 100)]
        except UnicodeError:
            raise self._wrong_encoding() from None
        if not any(line.strip() for line in lines):
            raise ValueError(f"{self.name} is empty" + (f" after line {skip}" if skip else ""))
        if "\0" in lines[0]:
            raise self._wrong_encoding()
        starts = range(min(len(lines), MAX_TITLE_LINES + 1) if self.dialect.skip is None else 1)
        separators = SEPARATORS[::-1] if self.dialect.decimal_comma else SEPARATORS  # for a tie
        rows = [(skip + i, s, self._fields(lines[i:], s)) for i in starts for s in separators]

        def fitness(row: tuple[int, str, list[str]]) -> tuple[int, ...]:
            start, _, fields = row
            matches, filled = sum(name in fields for name in known), sum(map(bool, fields))
            # A title may be a column's name alone. With no match, the error lists the best guess.
            return matches > 0, filled > 1, -start, matches, len(fields)

        return max(rows, key=fitness)

    def _fields(self, lines: list[str], separator: str) -> list[str]:
        quote = None if self.dialect.no_quotes else '"'
        try:
            fields = next(csv.reader(lines, delimiter=separator, quotechar=quote))
        except csv.Error:  # one vast field, under the wrong separator
            return []
        return [name.strip() for name in fields]

    def batches(self, names: Sequence[str]) -> Iterator[Batch]:
        if self.titles and self.dialect.skip is None:
            say(f"Lines skipped above the header of {self.name}: {self.titles}.")
        places = [self.columns.index(name) for name in names]
        start, long_fields, suspects = 1, 0, []
        try:
            for block in in_order(partial(self._parse, places), enumerate(self._pieces())):
                place = f"{self.name}, {'at or below line' if block.long_fields else 'line'}"
                if block.ragged:
                    raise self._wrong_length(block.ragged, place, start - 1)
                header = int(start == 1)
                top = start + header * self.titles
                yield Batch(names, block.rows[header:], place, top + header)
                suspects += [(top + row, breaks) for row, breaks in block.suspects]
                start, long_fields = start + block.lines, long_fields + block.long_fields
        except UnicodeError:
            raise self._wrong_encoding() from None
        # Prose has commas, so one of many such fields may look like rows by chance. It has no tabs.
        if suspects and (self.separator == "\t" or len(suspects) == long_fields):
            line, breaks = min(suspects)
            self.dialect.doubt(
                f"{self.name}, line {line}: a quoted field runs on to line {line + breaks}, "
                "over what look like rows",
                "Close the quote, pass --no-quotes if quotation marks are plain text",
            )
        if long_fields:
            say(f"Quoted fields of several lines in {self.name}: {long_fields:,}.")

    def _pieces(self) -> Iterator[bytearray]:
        """The text as UTF-8, cut between rows. Arrow alone would use one thread, or hold it all."""
        stream = pa.transcoding_input_stream(
            pa.input_stream(self.path), self.dialect.encoding, "utf-8"
        )
        with io.BufferedReader(stream) as file:
            titles = b"".join(islice(file, self.titles))
            while titles or file.peek(1):
                piece = bytearray(PIECE_BYTES)
                del piece[file.readinto(piece) :]
                piece += file.readline()
                is_open = self._is_quoted(piece) and piece.count(b'"') % 2
                while is_open and len(piece) < 2 * PIECE_BYTES and (line := file.readline()):
                    piece += line
                    is_open ^= line.count(b'"') % 2
                piece[:0] = titles
                yield piece
                titles = b""

    def _is_quoted(self, text: bytearray) -> bool:
        return not self.dialect.no_quotes and b'"' in text

    def _parse(self, places: Sequence[int], numbered: tuple[int, bytearray]) -> _Block:
        index, piece = numbered
        skip, width = 0 if index else self.titles, len(self.columns)
        table, odd = self._read(piece, skip, places, pa.string())
        ragged = next((row for row in odd if row.text.replace(self.separator, "").strip()), None)
        block = _Block(table, skip + len(table) + len(odd), ragged)
        if not self._is_quoted(piece):
            return block
        lines = piece.count(b"\n") + (not piece.endswith(b"\n"))
        if lines != block.lines:  # a stray quote may have taken rows into one field
            for column in pl.DataFrame(self._read(piece, skip, range(width), pa.binary())[0]):
                for row in (column.bin.contains(b"\n") | column.bin.contains(b"\r")).arg_true():
                    text = column[row].rstrip()
                    breaks, separators = (
                        len(text.splitlines()[1:]),
                        text.count(self.separator.encode()),
                    )
                    block.long_fields += 1
                    if breaks and separators == breaks * (width - 1):
                        block.suspects.append((row, breaks))
            block.lines = max(lines, block.lines)
        return block

    def _read(
        self, piece: bytearray, skip: int, places: Sequence[int], kind: pa.DataType
    ) -> tuple[pa.Table, list[pyarrow.csv.InvalidRow]]:
        """The rows of the header's length, empty lines among them, and then the other rows."""
        names = [str(place) for place in range(len(self.columns))]
        is_quoted = self._is_quoted(piece)
        odd: list[pyarrow.csv.InvalidRow] = []

        def set_aside(row: pyarrow.csv.InvalidRow) -> str:
            odd.append(row)
            return "skip"

        reading = pyarrow.csv.ReadOptions(
            use_threads=False, block_size=len(piece) + 1, skip_rows=skip, column_names=names
        )
        parsing = pyarrow.csv.ParseOptions(
            delimiter=self.separator,
            quote_char='"' if is_quoted else False,
            newlines_in_values=is_quoted,
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
        )
        converting = pyarrow.csv.ConvertOptions(
            include_columns=[names[place] for place in places],
            column_types=dict.fromkeys(names, kind),
            null_values=[""],
            strings_can_be_null=True,
            check_utf8=False,
        )
        if not piece.isascii():
            piece.decode()  # raises UnicodeError, for unused columns too
        return pyarrow.csv.read_csv(pa.py_buffer(piece), reading, parsing, converting), odd

    def _wrong_length(
        self, row: pyarrow.csv.InvalidRow, place: str, lines_before: int
    ) -> ValueError:
        advice = "Mend or remove the line"
        if row.actual_columns > row.expected_columns:
            advice = f"Put quotes around a value that holds {self.separator!r}"
        elif '"' in row.text:
            advice = "Look for an unclosed quote, or pass --no-quotes if quotes are plain text"
        return ValueError(
            f"{place} {lines_before + row.number}: the header on line {self.titles + 1} has "
            f"{row.expected_columns} fields, but {row.text[:80]!r} has {row.actual_columns}. "
            f"{advice}; --skip N reads the header from line N + 1"
        )

    def _wrong_encoding(self) -> ValueError:
        return ValueError(
            f"{self.name} is not {self.dialect.encoding} text. Give its encoding, such as "
            "--encoding cp1252 or --encoding utf-16; or its format, with --input-format"
        )
