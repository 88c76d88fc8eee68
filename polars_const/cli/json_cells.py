"""Columns in which each cell has a type of its own, as in JSON records and spreadsheets.

Such a column holds the JSON text of each value, so `1.10`, `"1.10"` and `null` stay as they are.
Its type is Arrow's standard one for JSON. A null cell stands for a field that its record lacks.
"""

import polars as pl

JSON = pl.Extension("arrow.json", pl.String)


def is_json(dtype: pl.DataType) -> bool:
    """Whether this is the type of a column of JSON text."""
    return isinstance(dtype, pl.Extension) and dtype.ext_name() == JSON.ext_name()


def plain_text(column: pl.Series) -> pl.Series:
    """A column of JSON as people read it: strings without their quotes, and null as a null cell."""
    texts = column.ext.storage().replace("null", None)
    is_string = texts.str.starts_with('"').fill_null(False)
    only_strings = texts.set(~is_string, None)
    return only_strings.str.json_decode(pl.String).fill_null(texts)


def with_own_types(rows: pl.LazyFrame) -> pl.LazyFrame:
    """The rows, with an ordinary type for each column of JSON whose values all fit one exactly.

    The other columns stay JSON: those that mix types, and those of objects or lists.
    """
    schema = rows.collect_schema()
    names = [name for name, dtype in schema.items() if is_json(dtype)]
    if not names:
        return rows
    fitting = {name: [pl.String(), pl.Boolean(), pl.Int64(), pl.Float64()] for name in names}
    for batch in rows.select(names).collect_batches():
        for name, dtypes in fitting.items():
            texts = batch[name].ext.storage().drop_nulls()
            texts = texts.filter(texts != "null")
            fitting[name] = [dtype for dtype in dtypes if _all_fit(texts, dtype)]
    for name, dtypes in fitting.items():
        if dtypes:
            rows = rows.with_columns(_decoded(pl.col(name), dtypes[0]))
    return rows


def _all_fit(texts: pl.Series, dtype: pl.DataType) -> bool:
    """Whether a type holds each of these JSON values, with no digit lost."""
    if dtype == pl.String:
        return texts.str.starts_with('"').all()
    if dtype == pl.Boolean:
        return texts.is_in(["true", "false"]).all()
    numbers = texts.cast(dtype, strict=False)
    if numbers.has_nulls():
        return False
    return _digits(numbers.cast(pl.String)).equals(_digits(texts))


def _digits(numbers: pl.Series) -> pl.Series:
    """The significant digits of numbers that are written as text: 11 for both 1.10 and 11e-1."""
    digits = numbers.str.replace_all(r"[eE].*|\D", "")
    return digits.str.strip_chars("0")


def _decoded(column: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    texts = column.ext.storage()
    if dtype.is_numeric():  # a cast also takes NaN and Infinity, which Python's JSON may hold
        return texts.cast(dtype, strict=False)
    return texts.str.json_decode(dtype)
