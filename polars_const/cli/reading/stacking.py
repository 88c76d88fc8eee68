"""The rows of several files as one scan, with no value changed on the way."""

from collections.abc import Mapping

import polars as pl

TEXT = (pl.String, pl.Categorical, pl.Enum)


def stacked(parts: Mapping[str, pl.LazyFrame], names: Mapping[str, str]) -> pl.LazyFrame:
    """The rows of all files, in order. A column that a file lacks is null in its rows.

    Args:
        parts: The rows of each file, by the file's name.
        names: The user's name for each column of the result, by the column's name in the parts.
    """
    parts = dict(parts)
    schemas = {file: rows.collect_schema() for file, rows in parts.items()}
    for column, name in names.items():
        dtypes = {file: schema.get(column, pl.Null()) for file, schema in schemas.items()}
        typed = {file: dtype for file, dtype in dtypes.items() if dtype != pl.Null}
        if len(set(typed.values())) <= 1:
            continue
        common = _common_type(name, typed)
        for file, dtype in typed.items():
            if dtype != common and not _survives(parts[file].select(column), dtype, common):
                raise ValueError(
                    f"column {name!r} is {dtype} in {file}, with values that would change as "
                    f"{common}, which the other files need. Give the column one type"
                )
            parts[file] = parts[file].with_columns(pl.col(column).cast(common))
    rows = pl.concat(parts.values(), how="diagonal_relaxed")
    return rows.select(list(names))


def _common_type(name: str, dtypes: Mapping[str, pl.DataType]) -> pl.DataType:
    """The type for a column whose files differ in a number's width, say, but not in what it is."""
    examples = {_family(dtype): f"{dtype} in {file}" for file, dtype in dtypes.items()}
    if len(examples) > 1:
        listed = " but ".join(examples.values())
        raise ValueError(f"column {name!r} is {listed}. Give the column one type")
    if "text" in examples:
        return pl.String()
    empty_columns = [pl.DataFrame(schema={"column": dtype}) for dtype in dtypes.values()]
    return pl.concat(empty_columns, how="vertical_relaxed").dtypes[0]


def _family(dtype: pl.DataType) -> str:
    if dtype.is_numeric():
        return "number"
    if isinstance(dtype, TEXT):
        return "text"
    return dtype.base_type().__name__


def _survives(column: pl.LazyFrame, dtype: pl.DataType, common: pl.DataType) -> bool:
    """Whether every value of a frame's one column comes back from a cast to the common type."""
    values = pl.first()
    cast_back = values.cast(common, strict=False).cast(dtype, strict=False)
    is_unchanged = cast_back.eq_missing(values)
    return bool(column.select(is_unchanged.all()).collect().item())
