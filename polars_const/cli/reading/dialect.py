"""What a file cannot say about itself: how it is written, and what its columns are for."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum, auto
from typing import Literal, get_args

from click import Choice, IntRange

from polars_const.cli.declaring import option

InputFormat = Literal["csv", "json", "xlsx", "parquet", "arrow"]


class Role(IntEnum):
    """What a column is read as. A column that has several roles takes the first of them."""

    EVENT = auto()  # two labels, of which --positive names the one that counts as 1
    NUMBER = auto()
    TIME = auto()
    LABEL = auto()
    FEATURE = auto()  # a key that may be binned, so it is read as numbers or times if it can be
    KEY = auto()


@dataclass(frozen=True, kw_only=True)
class Dialect:
    """The options that say how a file is written."""

    null: Sequence[str] = option(
        "Text that means a missing value. Default: NA, among numbers and times.",
        metavar="TEXT",
        default=(),
    )
    decimal_comma: bool = option("Read 1,5 as 1.5.", default=False)
    thousands: bool = option(
        "Read grouped digits: 4,923.98, or 4.923,98 with --decimal-comma.", default=False
    )
    time_format: str | None = option("How times are written, such as %d/%m/%Y.", metavar="FORMAT")
    encoding: str = option(
        "The encoding of a text file, such as cp1252 or utf-16. Default: utf-8.",
        metavar="NAME",
        default="utf-8",
    )
    skip: int | None = option(
        "The number of lines above the header. Default: found from your column names.",
        metavar="N",
        type=IntRange(0),
    )
    no_quotes: bool = option("Read quotation marks in CSV as plain text.", default=False)
    as_written: bool = option(
        "Go on past text that may not mean what it says, such as a row of totals.", default=False
    )
    sheet: str | None = option(
        "The sheet of a workbook. Default: the one that has your columns.", metavar="NAME"
    )
    input_format: InputFormat | None = option(
        "The format of FILE. Default: by its extension, or else csv.",
        type=Choice(get_args(InputFormat)),
    )

    def doubt(self, finding: str, remedy: str) -> None:
        """Stop at text that may not mean what it says, unless the user has vouched for it."""
        if not self.as_written:
            raise ValueError(f"{finding}. {remedy}, or pass --as-written to go on")
