"""Text that can be read exactly as written, but may not mean what it says."""

import polars as pl

from polars_const.cli.reading.dialect import Dialect


def about_spellings(name: str, text: pl.Series, dialect: Dialect) -> None:
    """Stop at distinct values that a person would take for the same one."""
    text = text.drop_nulls().unique()
    folded = text.str.normalize("NFKC").str.to_lowercase()
    folded = folded.str.replace_all(r"\s+", " ").str.replace_all(r"\p{C}|^ |[ .]+$", "")
    folded = folded.str.replace(r"^(-?\d+)\.0*$", "${1}")
    if (alike := folded.filter(folded.is_duplicated())).len():
        one, other, *_ = text.filter(folded == alike.min()).sort()
        finding = f"{one!a} and {other!a} in {name!r} would count as different values"
        dialect.doubt(finding, "Spell them alike")


def about_na(name: str, labels: pl.Series, dialect: Dialect) -> None:
    """Stop at NA among labels: it is R's missing value, and also Namibia."""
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


def marks() -> list[pl.Expr]:
    """What `about_totals` needs to know of each row's text, of which `at0` is the first cell."""
    text = pl.col(pl.String).fill_null("")
    is_total = text.str.contains(r"(?i-u)\b((sub)?totals?|sum)\b")
    return [
        pl.any_horizontal(False, is_total).alias("is_total"),
        pl.any_horizontal(False, text.str.ends_with("Average")).alias("is_average"),
        pl.col("at0").is_null().alias("is_bare"),
    ]


def about_totals(rows: pl.LazyFrame, column: str, place: str, dialect: Dialect) -> None:
    """Stop at rows that summarise others in a column. `rows` also has `line` and the `marks`."""
    value, names = pl.col(column), ["is_total", "is_average"]
    facts = rows.select(pl.col(names).any(), value.sum(), nonzero=(value != 0).sum()).collect()
    # A last row needs no name, but a few small numbers, such as 1, 2, 3, add up by chance.
    is_telling = facts["nonzero"][0] >= pl.when("is_bare").then(3).otherwise(10)
    is_sum = (2 * value).is_close(facts[column][0], rel_tol=1e-9) & (value != 0)
    lines = [*rows.tail(1).filter(is_telling, is_sum).collect()["line"]]
    for name in names:
        if facts[name][0] and facts["nonzero"][0] > 2:
            lines += _summaries(rows, value, pl.col(name))
    if lines:
        finding = f"{place} {min(lines)}: this row holds a total or an average of other rows"
        dialect.doubt(finding, "Remove such rows")


def _summaries(rows: pl.LazyFrame, value: pl.Expr, is_named: pl.Expr) -> list[int]:
    """The lines of the named rows that hold a sum or mean: of the run above or below, or of all.

    There are none unless most named rows do so. A key may be spelt `sum`, and a few of its many
    rows will then hold a sum by chance.
    """
    plain = pl.when(~is_named).then(value)
    whole = rows.select(plain.sum()).collect().item()
    running = {"sum": plain.fill_null(0).cum_sum(), "count": plain.cum_count()}
    named = rows.with_columns(**running).filter(is_named, value != 0)
    above, count = (pl.col(name) - pl.col(name).shift(fill_value=0) for name in running)
    below = pl.col("sum").shift(-1, fill_value=whole) - pl.col("sum")
    summaries = (above, below, whole, pl.when(count > 2).then(above / count))
    holds = pl.any_horizontal(value.is_close(each, rel_tol=0.002) for each in summaries)  # rounded
    found = named.select(pl.when(holds).then("line")).collect().to_series()
    return found.drop_nulls().to_list() if 2 * found.count() > len(found) else []
