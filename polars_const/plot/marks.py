"""What the charts have in common."""

import polars as pl

WIDTH = 420  # pixels; with its labels, a chart then fits a notebook's column
LABEL_WIDTH = 300  # pixels; a longer label on an axis is cut short


def finite(name: str) -> pl.Expr:
    """A column, with null in place of NaN and the infinities, which a chart cannot place."""
    return pl.when(pl.col(name).is_finite()).then(name)


def label(words: pl.Expr) -> pl.Expr:
    """Text that stays text: line breaks and the like break SVG, and "</" ends a script."""
    on_one_line = words.str.replace_all(r"[\p{Cc}\p{Zl}\p{Zp}]", "\ufffd")
    return on_one_line.str.replace_all("<([/!])", "< ${1}")


def text(words: str) -> str:
    """The same for a title. An encoding's own title would be pasted into a Vega expression."""
    return str(pl.select(label(pl.lit(words))).item())
