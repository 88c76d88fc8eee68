"""Text as numbers, with the decimal comma, grouped digits and currency sign that it may have."""

from collections.abc import Callable
from dataclasses import dataclass

import polars as pl

from polars_const.cli import formulas
from polars_const.cli.reading.dialect import Dialect

_SHOWN_CHARACTERS = 80  # of a cell or a row that a message quotes
_FIRST_LOOK = 100  # cells, which are enough to clear most columns of a doubt

_SIGN = r"\p{Sc}"
_SIGN_BEFORE = rf"^([+-]?){_SIGN}\s?([+-]?[\d.,])"
_SIGN_AFTER = rf"^([^{_SIGN}]*\d)\s?{_SIGN}$"
# Groups of three, or India's groups of two before the last three. Some countries part them with a
# space or an apostrophe.
_GROUP_MARK = r"[,\s'\u2019]"
_GROUPS = rf"\d{{0,2}}({_GROUP_MARK}\d{{3}})+|\d?(,\d{{2}})+,\d{{3}}"
_GROUPED = rf"^[+-]?[1-9]({_GROUPS})(\.\d*)?$"


@dataclass(frozen=True, kw_only=True)
class Cell:
    """A cell that a message may point to. `location` is its file and line, if those are known."""

    column: str
    text: str
    location: str | None = None

    def __str__(self) -> str:
        holding = f"column {self.column!r} holds {quoted(self.text)}"
        return f"{self.location}: {holding}" if self.location else holding


# The currency signs of a column, each with a cell that has it. "" stands for no sign.
Signs = dict[str, Cell]
# Gives the cell at an index of the column that is being read.
CellAt = Callable[[int], Cell]


@dataclass(frozen=True, kw_only=True)
class Numbers:
    """A column of text as Float64, and the currency signs that were passed over."""

    values: pl.Series
    signs: Signs


class NotANumber(ValueError):
    """A cell is neither a number nor a missing value."""


def quoted(cell: str) -> str:
    """The start of a cell, in quotes, for a message."""
    return repr(cell[:_SHOWN_CHARACTERS])


def present(text: pl.Series, dialect: Dialect) -> pl.Series:
    """The cells of a column of numbers or times, trimmed, with null for the missing ones."""
    missing = ["", *(dialect.null or ["NA"])]
    trimmed = formulas.unescaped(text).str.strip_chars()
    is_missing = trimmed.is_in(missing).fill_null(False)
    return trimmed.set(is_missing, None)


def truths(text: pl.Series) -> pl.Series:
    """True and false in any letter case as Booleans, and any other text as null."""
    lower_case = text.str.to_lowercase()
    return lower_case.replace_strict({"true": True, "false": False}, default=None)


def in_plain_digits(text: pl.Series, dialect: Dialect) -> pl.Series:
    """Numbers as Polars reads them: with a decimal point, and no marks between groups of digits.

    >>> dialect = Dialect(decimal_comma=True, thousands=True)
    >>> in_plain_digits(pl.Series(["4.923,98", "4.92"]), dialect).to_list()
    ['4923.98', '4,92']
    """
    if dialect.decimal_comma:  # a swap, so that a point which is left over makes no number
        text = text.str.replace_many([",", "."], [".", ","])
    if dialect.thousands:
        ungrouped = text.str.replace_all(_GROUP_MARK, "")
        text = ungrouped.zip_with(text.str.contains(_GROUPED), text)
    return text


def read(text: pl.Series, dialect: Dialect, cell_at: CellAt) -> Numbers:
    """The cells as numbers, where true and false are 1 and 0. Any other text is `NotANumber`."""
    if not dialect.null and not dialect.decimal_comma:
        values = text.cast(pl.Float64, strict=False)
        if values.null_count() == text.null_count():  # the usual column, which needs nothing more
            first = values.is_not_null().arg_max() if values.count() else None
            return Numbers(values=values, signs={} if first is None else {"": cell_at(first)})
    cells = present(text, dialect)
    values = _parsed(cells, dialect)
    signs = pl.Series(dtype=pl.String).extend_constant("", len(cells))
    if values.null_count() > cells.null_count():
        signs = cells.str.extract(_SIGN, 0).fill_null("")
        values = _parsed(_without_sign(cells), dialect)
        values = values.fill_null(truths(cells).cast(pl.Float64))
    unread = (values.is_null() & cells.is_not_null()).arg_true()
    if len(unread):
        row = unread[0]
        remedy = _remedy(cells[row], dialect)
        raise NotANumber(f"{cell_at(row)}, which is not a number. {remedy}")
    signs = signs.set(cells.is_null(), None)
    firsts = (signs.is_first_distinct() & signs.is_not_null()).arg_true()
    return Numbers(values=values, signs={signs[row]: cell_at(row) for row in firsts})


def _parsed(cells: pl.Series, dialect: Dialect) -> pl.Series:
    return in_plain_digits(cells, dialect).cast(pl.Float64, strict=False)


def _without_sign(cells: pl.Series) -> pl.Series:
    """The cells without one currency sign, which stands before or after the digits."""
    return cells.str.replace(_SIGN_AFTER, "${1}").str.replace(_SIGN_BEFORE, "${1}${2}")


def _remedy(cell: str, dialect: Dialect) -> str:
    """What to do about a cell that is not a number: the options that would read it, if any do."""
    if not any(map(str.isdigit, cell)):
        return (
            "If it is a missing value, pass it to --null. Labels need a loss such as "
            "cross_entropy or accuracy; for two labels, see --positive"
        )
    digits = _without_sign(pl.Series([cell]))
    others = {
        "--decimal-comma": Dialect(decimal_comma=True),
        "--thousands": Dialect(thousands=True),
        "--decimal-comma with --thousands": Dialect(decimal_comma=True, thousands=True),
    }
    readings: dict[float, str] = {}
    for flags, other in others.items():
        value = _parsed(digits, other).item()
        if value is not None and other.decimal_comma >= dialect.decimal_comma:
            readings.setdefault(value, f"{flags} reads it as {value:.15g}")
    if readings:
        return "; ".join(readings.values())
    return "Write numbers as plain digits, with no unit. A target of times needs Parquet or Arrow"


def check_signs(signs: Signs) -> None:
    """Refuse a column whose numbers do not all have the same currency sign, or all have none."""
    if len(signs) > 1:
        one, other, *_ = sorted(map(str, signs.values()))
        raise NotANumber(f"{one}, but {other}. Give all its numbers one currency sign, or none")


def check_points(text: pl.Series, separator: str, dialect: Dialect, cell_at: CellAt) -> None:
    """Stop at a cell like 1.200, if every number could be a whole one whose digits are grouped."""
    if dialect.decimal_comma or separator == ",":
        return
    may_be_whole = r"^[^\d.]*((0|[1-9]\d{0,2}(\.\d{3})?)[^\d.]*)?$"
    for cells in (text[:_FIRST_LOOK], text):
        if not cells.str.contains(may_be_whole).all():
            return
    # Three decimals in every cell are ordinary, except where semicolons suggest a decimal comma.
    has_whole_numbers = text.str.contains(r"^\D*\d+\D*$").any()
    with_point = text.str.contains(r"\d\.\d").arg_true()
    if len(with_point) and (separator == ";" or has_whole_numbers):
        finding = f"{cell_at(with_point[0])}, a decimal as written"
        dialect.doubt(finding, "If the point groups thousands, pass --thousands --decimal-comma")
