"""Take a table from any supported library, and take its columns by their literal names."""

from collections.abc import Mapping
from typing import Any, TypeAlias

import polars as pl

# A Polars frame (eager or lazy), a pandas frame, an Arrow table or a DuckDB relation. Naming those
# types here would mean importing their libraries.
Data: TypeAlias = Any


def lazy(data: Data) -> pl.LazyFrame:
    """A Polars, pandas, Arrow or DuckDB table as a lazy frame. NaN in pandas becomes null.

    A DuckDB relation is run once, here: its connection refuses the concurrent reads of a scan.

    >>> lazy(pl.DataFrame({"y": [1, 2]})).collect().height
    2
    """
    if isinstance(data, pl.DataFrame | pl.LazyFrame):
        return data.lazy()
    if not hasattr(data, "__arrow_c_stream__"):
        raise ValueError(
            "data must be a Polars frame, a pandas frame, an Arrow table or a DuckDB relation, "
            f"got {type(data).__name__}"
        )
    return pl.LazyFrame(data)


def pick(data: Data, columns: Mapping[str, str]) -> pl.LazyFrame:
    """Only the given columns, as `{new name: the user's name}`. A name is never read as a pattern.

    >>> pick(pl.DataFrame({"*": [1], "b": [2]}), {"y": "*"}).collect().to_dicts()
    [{'y': 1}]
    """
    pandas = hasattr(data, "iloc") and hasattr(data, "columns")
    relation = type(data).__name__ == "DuckDBPyRelation"
    data = data if pandas or relation else lazy(data)
    names = [*map(str, data.columns)] if pandas or relation else data.collect_schema().names()
    for name in columns.values():
        if not isinstance(name, str) or name not in names:
            raise ValueError(f"no column {name!r}; the columns are {', '.join(map(repr, names))}")
    places = {new: names.index(name) for new, name in columns.items()}
    if not places:
        # A frame with no columns would have no rows either.
        height = len(data) if pandas or relation else data.select(pl.len()).collect().item()
        return pl.LazyFrame().select(row=pl.int_range(height))
    if pandas:
        # Its other columns may be costly to convert, or hold objects that cannot be.
        return lazy(data.iloc[:, [*places.values()]].set_axis([*places], axis=1))
    if relation:
        # Polars cannot import an INTERVAL, so it travels as microseconds.
        spans = [new for new, place in places.items() if data.types[place] == "INTERVAL"]
        cells = (
            f"epoch_us(#{i + 1})" if new in spans else f"#{i + 1}" for new, i in places.items()
        )
        taken = lazy(data.project(", ".join(f"{cell} AS c{i}" for i, cell in enumerate(cells))))
        taken = taken.select(pl.nth(i).alias(new) for i, new in enumerate(places))
        return taken.cast(dict.fromkeys(spans, pl.Duration("us")))
    frame: pl.LazyFrame = data.select(pl.nth(place).alias(new) for new, place in places.items())
    return frame
