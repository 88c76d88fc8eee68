"""Rows that sum up or average other rows, as at the foot of a spreadsheet. They are not data."""

from collections.abc import Callable, Sequence

import polars as pl

from polars_const.cli.reading.dialect import Dialect

ROW = "row"  # the column of each row's number

_TOTAL = r"(?i-u)\b((sub)?totals?|sum)\b"
_AVERAGE = "Average"

# The names of the marks.
_NAMED_TOTAL = "is named as a total"
_NAMED_AVERAGE = "is named as an average"
_UNLABELLED = "has an empty first cell"

# A last row needs no name to be a total. But a few small numbers, such as 1, 2, 3, add up by
# chance, so the column must have this many numbers other than 0.
_NUMBERS_FOR_LABELLED_SUM = 10
_NUMBERS_FOR_SUM = 3
_ROWS_FOR_AVERAGE = 3  # the mean of fewer is too often another ordinary value
_FLOAT_TOLERANCE = 1e-9
_ROUNDING_TOLERANCE = 0.002  # a summary may be printed with only three digits


def marks(rows: pl.DataFrame, columns: Sequence[str]) -> list[pl.Expr]:
    """What `check` needs to know of each row, from these columns. The first is the file's first."""
    says_total = pl.lit(False)
    says_average = pl.lit(False)
    for name in columns:
        if _mentions_summary(rows[name]):
            text = pl.col(name).cast(pl.String).fill_null("")
            says_total |= text.str.contains(_TOTAL)
            says_average |= text.str.ends_with(_AVERAGE)
    is_unlabelled = pl.col(columns[0]).is_null()
    return [
        says_total.alias(_NAMED_TOTAL),
        says_average.alias(_NAMED_AVERAGE),
        is_unlabelled.alias(_UNLABELLED),
    ]


def _mentions_summary(column: pl.Series) -> bool:
    """Whether any cell may name a summary. One search of all is quicker than a search of each."""
    if column.dtype.is_numeric():
        return False
    cells = column.unique() if isinstance(column.dtype, pl.Categorical) else column
    all_text = cells.cast(pl.String).str.join("\n")
    return all_text.str.contains(f"{_AVERAGE}|{_TOTAL}").any()


def check(rows: pl.LazyFrame, column: str, locate: Callable[[int], str], dialect: Dialect) -> None:
    """Stop at rows that summarise others in a column. `rows` also has `ROW` and the `marks`."""
    value = pl.col(column)
    is_any_named = pl.col(_NAMED_TOTAL, _NAMED_AVERAGE).any()
    nonzero = (value != 0).sum()
    summary = rows.select(is_any_named, sum=value.sum(), nonzero=nonzero).collect()
    facts = summary.row(0, named=True)
    if facts["nonzero"] < _NUMBERS_FOR_SUM:
        return

    holds_sum_of_others = (2 * value).is_close(facts["sum"], rel_tol=_FLOAT_TOLERANCE)
    is_telling = pl.col(_UNLABELLED) | (facts["nonzero"] >= _NUMBERS_FOR_LABELLED_SUM)
    last_row = rows.tail(1).filter(holds_sum_of_others, value != 0, is_telling)
    found = last_row.collect()[ROW].to_list()
    for mark in (_NAMED_TOTAL, _NAMED_AVERAGE):
        if facts[mark]:
            found += _named_summaries(rows, value, pl.col(mark))
    if found:
        finding = f"{locate(min(found))}: this row holds a total or an average of other rows"
        dialect.doubt(finding, "Remove such rows")


def _named_summaries(rows: pl.LazyFrame, value: pl.Expr, is_named: pl.Expr) -> list[int]:
    """The named rows that hold a sum or a mean: of the run above or below them, or of all rows.

    There are none unless most named rows do so. A key may be spelt `sum`, and a few of its many
    rows will then hold a sum by chance.
    """
    ordinary = pl.when(~is_named).then(value)
    sum_of_all = rows.select(ordinary.sum()).collect().item()
    running = rows.with_columns(sum=ordinary.fill_null(0).cum_sum(), count=ordinary.cum_count())
    named = running.filter(is_named, value != 0)

    running_sum = pl.col("sum")
    running_count = pl.col("count")
    sum_above = running_sum - running_sum.shift(fill_value=0)
    sum_below = running_sum.shift(-1, fill_value=sum_of_all) - running_sum
    count_above = running_count - running_count.shift(fill_value=0)
    mean_above = pl.when(count_above >= _ROWS_FOR_AVERAGE).then(sum_above / count_above)

    summaries = (sum_above, sum_below, sum_of_all, mean_above)
    matches = [value.is_close(summary, rel_tol=_ROUNDING_TOLERANCE) for summary in summaries]
    row_if_summary = pl.when(pl.any_horizontal(matches)).then(ROW)
    found = named.select(row_if_summary).collect().to_series()
    if 2 * found.count() <= len(found):
        return []
    return found.drop_nulls().to_list()
