"""Text that can be read exactly as written, but may not mean what it says."""

import polars as pl

from polars_const.cli.reading.dialect import Dialect


def about_spellings(name: str, text: pl.Series, dialect: Dialect) -> None:
    """Stop at distinct values that a person would take for the same one."""
    text = text.drop_nulls().unique()
    folded = text.str.normalize("NFKC").str.to_lowercase()
    folded = folded.str.replace_all(r"\s+", " ").str.replace_all(r"\p{C}|[ .]+$", "")
    folded = folded.str.replace(r"^(-?\d+)\.0*$", "${1}")
    if (alike := folded.filter(folded.is_duplicated())).len():
        one, other, *_ = text.filter(folded == alike.min()).sort()
        finding = f"{one!a} and {other!a} in {name!r} would count as different values"
        dialect.doubt(finding, "Spell them alike")


def about_labels(name: str, labels: pl.Series, dialect: Dialect) -> None:
    """Stop at the header among labels, and at NA, which is R's missing value and also Namibia."""
    if name in labels:
        dialect.doubt(f"the header {name!r} seems to come again among the rows", "Remove it")
    if "NA" in labels and not dialect.null:
        remedy = "Pass --null NA if it is missing, --null '' if it is a label"
        dialect.doubt(f"'NA' in column {name!r} may be a label or a missing value", remedy)


def find_thousands(text: pl.Series, separator: str) -> int | None:
    """The place of a cell like 1.200, if every number could be a whole one that is written so."""
    may_be_whole = r"^\s*-?(0|[1-9]\d{0,2}(\.\d{3})?|\D*)\s*$"
    if separator == "," or not all(x.str.contains(may_be_whole).all() for x in (text[:99], text)):
        return None
    # Three decimals in every cell are ordinary, except where semicolons suggest a decimal comma.
    is_doubtful = separator == ";" or text.str.contains(r"^\s*-?\d+\s*$").any()
    return next(iter(text.str.contains(r"\d\.").arg_true()), None) if is_doubtful else None


def names_a_total() -> pl.Expr:
    """Whether a row has text such as `Total`, `East Total` or `Average`."""
    words = r"(?i-u)\b((sub)?totals?|sum|average)\b"
    return pl.any_horizontal(False, pl.col(pl.String).str.contains(words).fill_null(False))


def about_totals(rows: pl.LazyFrame, column: str, place: str, dialect: Dialect) -> None:
    """Stop at rows that summarise others in a column of numbers.

    `rows` also has each row's `line`, whether its text `is_total`, and whether its first cell
    `is_bare`. A name is no evidence alone, since a key may be spelt `sum`.
    """
    value, is_total = pl.col(column), pl.col("is_total")
    plain = pl.when(~is_total).then(value)
    facts = rows.select(is_total.any(), sum=plain.sum(), nonzero=(plain != 0).sum()).collect()
    has_names, whole, nonzero = facts.row(0)
    # A few small numbers, such as 1, 2, 3, add up by chance.
    is_telling = nonzero >= pl.when("is_bare").then(3).otherwise(10)
    found = rows.tail(1).filter(is_telling, (2 * value).is_close(whole, rel_tol=1e-9), value != 0)
    if has_names and nonzero > 1:
        running = {"sum": plain.fill_null(0).cum_sum(), "count": plain.cum_count()}
        named = rows.with_columns(**running).filter(is_total, value != 0).collect()
        above, count = (pl.col(name) - pl.col(name).shift(fill_value=0) for name in running)
        below = pl.col("sum").shift(-1, fill_value=whole) - pl.col("sum")
        summaries = (above, below, whole, pl.when(count > 2).then(above / count))
        holds = pl.any_horizontal(value.is_close(x, rel_tol=0.002) for x in summaries)
        # Of the many rows of an ordinary key, a few hold a sum by chance.
        if 2 * len(holding := named.filter(holds)) > len(named):
            found = holding.lazy()
    for line in found.collect()["line"].head(1):
        dialect.doubt(f"{place} {line}: this row holds a total of other rows", "Remove such rows")
