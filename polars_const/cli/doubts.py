"""Warnings about text that is read exactly as written, but may not mean what it says."""

import re

import polars as pl

from polars_const.cli.output import say

TOTALS = ("Total", "TOTAL", "total", "Totals", "Subtotal", "Grand Total", "Grand total")


def about_labels(name: str, values: pl.Series) -> None:
    """Warn of distinct values that a person would take for the same one."""
    folded = values.str.normalize("NFKC").str.to_lowercase()
    folded = folded.str.replace_all(r"\p{C}|^\s+|\.0*\s*$|\s+$", "")
    if (alike := folded.filter(folded.is_duplicated())).len():
        one, other, *_ = values.filter(folded == alike.min()).sort()
        say(f"Warning: {one!a} and {other!a} in column {name!r} count as different values.")
    elif (padded := values.filter(values != values.str.strip_chars())).len():
        say(
            f"Warning: the spaces around {padded.min()!r} in column {name!r} are part of the value."
        )


def about_numbers(name: str, cells: list[str]) -> None:
    """Warn of a column such as 980, 1.200, 12.500, whose points may group thousands."""
    pointed = [cell for cell in cells if "." in cell]
    grouped = all(re.fullmatch(r"\s*-?[1-9]\d{0,2}\.\d{3}\s*", cell) for cell in pointed)
    if pointed and grouped and any(cell.strip().isdecimal() for cell in cells):
        say(f"Warning: {pointed[0]!r} in column {name!r} is read as a decimal, not as thousands.")


def about_totals(found: str | None) -> None:
    """Warn of a spreadsheet's row of sums, given the word that starts it."""
    if found:
        say(f"Warning: a row that starts with {found!r} is read as data. Remove it if it is a sum.")
