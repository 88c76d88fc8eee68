"""What a file cannot say about itself: how it is written, and what its columns are for."""

import codecs
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Literal

InputFormat = Literal["csv", "json", "xlsx", "parquet", "arrow"]


class Role(Enum):
    """What a column is read as. One that has several roles takes the first of them."""

    NUMBER = auto()
    TIME = auto()
    LABEL = auto()
    FEATURE = auto()  # a key that may be binned, so numbers or times where it can be
    KEY = auto()


@dataclass(frozen=True)
class Dialect:
    """The options for reading."""

    input_format: InputFormat | None = None
    encoding: str = "utf-8"
    sheet: str | None = None
    skip: int | None = None
    null: Sequence[str] = ()
    decimal_comma: bool = False
    no_quotes: bool = False
    as_written: bool = False
    time_format: str | None = None

    def __post_init__(self) -> None:
        try:
            codecs.lookup(self.encoding)
        except LookupError:
            raise ValueError(f"unknown --encoding {self.encoding!r}; try cp1252") from None

    def doubt(self, finding: str, remedy: str) -> None:
        """Stop at text that may not mean what it says, unless the user has vouched for it."""
        if not self.as_written:
            raise ValueError(f"{finding}. {remedy}, or pass --as-written to go on")
