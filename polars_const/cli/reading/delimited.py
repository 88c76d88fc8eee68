"""CSV and its kin, through Arrow's reader, which refuses a row of the wrong length."""

import csv
import io
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.csv

from polars_const.cli.output import say
from polars_const.cli.reading.dialect import Dialect
from polars_const.cli.reading.text import Batch

SEPARATORS = ",;\t|"
MAX_TITLE_LINES = 50
BLOCK_BYTES = 4 << 20


class Delimited:
    """A text file whose header is the first row that names one of the `known` columns."""

    def __init__(self, path: Path, name: str, known: Collection[str], dialect: Dialect) -> None:
        self.path, self.name, self.dialect = path, name, dialect
        self.titles, self.separator, self.columns = self._header(known)
        self.blank_lines = 0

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
        return [field.strip() for field in fields]

    def batches(self, names: Sequence[str]) -> Iterator[Batch]:
        if self.titles and self.dialect.skip is None:
            say(f"Lines skipped above the header of {self.name}: {self.titles}.")
        with ThreadPoolExecutor(1) as pool:
            lines, rows = pool.submit(self._count_lines), 0
            for frame in self._frames([self.columns.index(name) for name in names], pa.string()):
                body = frame if rows else frame[1:]
                start = self.titles + max(rows, 1) + 1
                yield Batch(dict(zip(names, body, strict=True)), f"{self.name}, line", start)
                rows += len(frame)
        if self.titles + rows + self.blank_lines != lines.result():
            self._check_long_fields()

    def _frames(self, places: Sequence[int], kind: pa.DataType) -> Iterator[pl.DataFrame]:
        """The rows from the header on, empty ones included, so that they count as lines do."""
        names = [str(place) for place in range(len(self.columns))]
        ragged: list[pyarrow.csv.InvalidRow] = []

        def on_ragged(row: pyarrow.csv.InvalidRow) -> str:
            if row.text.replace(self.separator, "").strip():
                ragged.append(row)
                return "error"
            self.blank_lines += 1
            return "skip"

        reading = pyarrow.csv.ReadOptions(
            use_threads=False,  # or it cannot number the rows
            block_size=BLOCK_BYTES,
            skip_rows=self.titles,
            column_names=names,
            encoding=self.dialect.encoding,
        )
        parsing = pyarrow.csv.ParseOptions(
            delimiter=self.separator,
            quote_char=False if self.dialect.no_quotes else '"',
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=on_ragged,
        )
        converting = pyarrow.csv.ConvertOptions(
            include_columns=[names[place] for place in places],
            column_types=dict.fromkeys(names, kind),
            null_values=[""],
            strings_can_be_null=True,
        )
        try:
            with pyarrow.csv.open_csv(self.path, reading, parsing, converting) as reader:
                yield from map(pl.DataFrame, reader)
        except (pa.ArrowInvalid, UnicodeError) as error:
            if ragged:
                raise self._wrong_length(ragged[0]) from None
            if isinstance(error, UnicodeError) or "invalid UTF8" in str(error):
                raise self._wrong_encoding() from None
            cause = "a row does not end; look for an unclosed quote"
            raise ValueError(
                f"{self.name}: {cause if 'straddl' in str(error) else error}"
            ) from None

    def _count_lines(self) -> int:
        block, count, last = np.empty(1 << 18, np.uint8), 0, ord("\n")
        with pa.input_stream(self.path) as stream:
            while size := stream.readinto(block):
                count += int(np.count_nonzero(block[:size] == ord("\n")))
                last = int(block[size - 1])
        return count + (last != ord("\n"))

    def _check_long_fields(self) -> None:
        """Account for the lines that began no row: a stray quote takes rows into one field."""
        width, start = len(self.columns), self.titles + 1
        fields, suspects = 0, []
        for frame in self._frames(range(width), pa.binary()):
            for column in frame:
                for row in column.bin.contains(b"\n").arg_true():
                    field = column[row].rstrip()
                    breaks, fields = field.count(b"\n"), fields + 1
                    if breaks and field.count(self.separator.encode()) == breaks * (width - 1):
                        suspects.append((start + row, breaks))
            start += len(frame)
        # Prose has commas, so one of many such fields may look like rows by chance. It has no tabs.
        if suspects and (self.separator == "\t" or len(suspects) == fields):
            line, breaks = min(suspects)
            self.dialect.doubt(
                f"{self.name}, line {line}: a quoted field runs on to line {line + breaks}, "
                "over what look like rows",
                "Close the quote, pass --no-quotes if quotation marks are plain text",
            )
        if fields:
            say(f"Quoted fields of several lines in {self.name}: {fields:,}.")

    def _wrong_length(self, row: pyarrow.csv.InvalidRow) -> ValueError:
        advice = "Mend or remove the line"
        if row.actual_columns > row.expected_columns:
            advice = f"Put quotes around a value that holds {self.separator!r}"
        elif '"' in row.text:
            advice = "Look for an unclosed quote, or pass --no-quotes if quotes are plain text"
        return ValueError(
            f"{self.name}, line {row.number}: the header on line {self.titles + 1} has "
            f"{row.expected_columns} fields, but {row.text[:80]!r} has {row.actual_columns}. "
            f"{advice}; --skip N reads the header from line N + 1"
        )

    def _wrong_encoding(self) -> ValueError:
        return ValueError(
            f"{self.name} is not {self.dialect.encoding} text. Give its encoding, such as "
            "--encoding cp1252 or --encoding utf-16; or its format, with --input-format"
        )
