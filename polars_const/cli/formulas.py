"""The apostrophe that keeps a spreadsheet from running a CSV cell as a formula."""

import polars as pl

_FORMULA_START = r"\s*[=+@-]|[\t\r]"
# A signed number, however it is written, runs nothing: -1.5e3, -1.200,50, -$5 or +3%.
_DIGITS = r"[.,]?\d[\d.,]*([eE][+-]?\d+)?|(?i:inf|infinity)"
_SIGNED_NUMBER = rf"^\s*[+-]\p{{Sc}}?({_DIGITS}) ?[\p{{Sc}}%]?\s*$"


def escaped(text: pl.Series) -> pl.Series:
    """Text with an apostrophe before each cell that a spreadsheet would run.

    >>> escaped(pl.Series(["=1+1", "-1,5", "-", "a"])).to_list()
    ["'=1+1", '-1,5', "'-", 'a']
    """
    suspect_rows = text.str.contains(f"^({_FORMULA_START})").arg_true()
    is_number = text[suspect_rows].str.contains(_SIGNED_NUMBER)
    formula_rows = suspect_rows.filter(~is_number)
    return text.clone().scatter(formula_rows, "'" + text[formula_rows])


def unescaped(text: pl.Series) -> pl.Series:
    """Text without the apostrophes that `escaped` adds."""
    return text.str.replace(f"^'({_FORMULA_START})", "${1}")
