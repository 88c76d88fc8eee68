"""Text that can be read exactly as written, but may not mean what it says."""

import math
from dataclasses import dataclass

import polars as pl

from polars_const.cli.reading.dialect import Dialect
from polars_const.cli.reading.text import Batch

_TOTAL = r"(?i)^\s*(grand |sub-? ?)?(totals?|sum):?\s*$"
_GROUPED = r"^\s*-?[1-9]\d{0,2}\.\d{3}\s*$"
_REMOVE_SUM = "Remove the row if it is a sum"


def about_spellings(subject: str, text: pl.Series, dialect: Dialect) -> None:
    """Distinct values that a person would take for the same one."""
    text = text.drop_nulls()
    folded = text.str.normalize("NFKC").str.to_lowercase()
    folded = folded.str.replace_all(r"\s+", " ").str.replace_all(r"\p{C}|^ |[ .]+$", "")
    folded = folded.str.replace(r"^(-?\d+)\.0*$", "${1}")
    if (alike := folded.filter(folded.is_duplicated())).len():
        one, other, *_ = text.filter(folded == alike.min()).sort()
        dialect.doubt(
            f"{one!a} and {other!a} in {subject} would count as different values",
            "Spell them alike",
        )


def about_na(name: str, labels: pl.Series, dialect: Dialect) -> None:
    """NA is R's missing value, and also Namibia and North America."""
    if not dialect.null and (labels.str.strip_chars() == "NA").any():
        dialect.doubt(
            f"'NA' in column {name!r} may be a label or a missing value",
            "Pass --null NA if it is missing, --null '' if it is a label",
        )


def find_total(text: pl.Series) -> int | None:
    """The place of the first cell that announces a spreadsheet's row of sums."""
    return next(iter(text.str.contains(_TOTAL).arg_true()), None)


def about_total(where: str, cell: str, dialect: Dialect) -> None:
    dialect.doubt(f"{where}: the row of {cell!r} would be read as data", _REMOVE_SUM)


@dataclass
class Numbers:
    """What one file's column of numbers has shown so far, of a row of sums and of thousands."""

    name: str
    may_be_grouped: bool
    grouped: str | None = None  # the place and text of the first cell like 1.200
    has_whole: bool = False
    total: float = 0.0
    nonzero: int = 0
    last: float | None = None

    def add(self, values: pl.Series, text: pl.Series, batch: Batch) -> None:
        self.total += float(values.sum())
        self.nonzero += int((values != 0).sum()) if self.nonzero < 100 else 0
        self.last = values[-1]
        if self.may_be_grouped and not text.str.contains(".", literal=True).any():
            self.has_whole |= values.count() > 0
            self.may_be_grouped = not (values.abs() >= 1000).any()
        elif self.may_be_grouped:
            text = text.set(values.is_null(), None)
            grouped, whole = text.str.contains(_GROUPED), text.str.contains(r"^\s*-?\d{1,3}\s*$")
            self.may_be_grouped = (grouped | whole).all()
            self.has_whole |= whole.any()
            if self.grouped is None and grouped.any():
                row = grouped.arg_true()[0]
                self.grouped = f"{batch.where(row)}: {text[row]!r}"

    def conclude(self, last_row: str, is_labelled: bool, dialect: Dialect) -> None:
        if self.may_be_grouped and self.grouped and self.has_whole:
            dialect.doubt(
                f"{self.grouped} in column {self.name!r} would be read as a decimal",
                "Remove the points if they group thousands",
            )
        # A few small numbers, such as 1, 2, 3, add up by chance.
        telling = self.nonzero >= (10 if is_labelled else 3)
        if telling and self.last and math.isclose(2 * self.last, self.total, rel_tol=1e-9):
            finding = f"{last_row}: column {self.name!r} holds the sum of the rows above"
            dialect.doubt(finding, _REMOVE_SUM)
