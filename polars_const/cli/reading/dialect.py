"""What a file cannot say about itself: how it is written, and what its columns are for."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum, auto
from typing import Literal, get_args

from click import Choice, IntRange

from polars_const.cli.declaring import option

InputFormat = Literal["csv", "json", "xlsx", "parquet", "arrow"]


class Role(IntEnum):
    """What a column is read as. One that has several roles takes the first of them."""

    NUMBER = auto()
    TIME = auto()
    LABEL = auto()
    FEATURE = auto()  # a key that may be binned, so numbers or times where it can be
    KEY = auto()
    COPY = auto()  # only copied to the output, as numbers where it can be
    TEXT = auto()  # only copied, as it is written


@dataclass(frozen=True)
class Dialect:
    """The options for reading."""

    null: Sequence[str] = option("Text for null. Default: NA in numbers.", "TEXT", ())
    decimal_comma: bool = option("Read 1,5 as 1.5.", default=False)
    time_format: str | None = option("How times are written, such as %d/%m/%Y.", "FORMAT")
    encoding: str = option("Such as cp1252 or utf-16.", "NAME", "utf-8")
    skip: int | None = option("The lines above the header.", "N", type=IntRange(0))
    no_quotes: bool = option('Read " as plain text.', default=False)
    as_written: bool = option("Go on past doubtful text, such as a row of totals.", default=False)
    sheet: str | None = option("The sheet of a workbook.", "NAME")
    input_format: InputFormat | None = option(
        "Default: by the extension of FILE, or csv.", type=Choice(get_args(InputFormat))
    )

    def doubt(self, finding: str, remedy: str) -> None:
        """Stop at text that may not mean what it says, unless the user has vouched for it."""
        if not self.as_written:
            raise ValueError(f"{finding}. {remedy}, or pass --as-written to go on")
