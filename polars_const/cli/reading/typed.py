"""Parquet and Arrow files, which have types of their own."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import polars as pl

TEXT = pl.String, pl.Categorical, pl.Enum


def scan(path: Path, name: str, format: str) -> tuple[list[str], pl.LazyFrame]:
    """The names of a file's columns, and the columns as `at0` and so on."""
    try:
        if format == "parquet":
            rows = pl.scan_parquet(path, glob=False, hive_partitioning=False)
        else:
            with path.open("rb") as file:
                is_stream = file.read(6) != b"ARROW1"
            if is_stream:
                rows = pl.read_ipc_stream(path).lazy()
            else:
                rows = pl.scan_ipc(path, glob=False, hive_partitioning=False)
        schema = rows.collect_schema()
    except (pl.exceptions.PolarsError, OSError) as error:
        raise ValueError(f"cannot read {name} as {format}: {str(error).splitlines()[0]}") from None
    columns = [pl.nth(place).alias(f"at{place}") for place in range(len(schema))]
    if format == "parquet" and pl.Binary in schema.dtypes():
        from pyarrow.parquet import read_schema

        for place, field in enumerate(read_schema(path)):  # Polars gives a UUID as bare bytes
            if "uuid" in str(field.type):
                digits = columns[place].bin.encode("hex")
                columns[place] = digits.str.replace("(.{8})(.{4})(.{4})(.{4})", "$1-$2-$3-$4-")
    return schema.names(), rows.select(columns)


def stacked(parts: Mapping[Path, pl.LazyFrame], names: Sequence[str]) -> pl.LazyFrame:
    """The rows of several files, which may differ in a number's width but not in what it is."""

    def family(kind: pl.DataType) -> object:
        return "number" if kind.is_numeric() else "text" if kind in TEXT else kind.base_type()

    schemas = {path: rows.collect_schema().dtypes() for path, rows in parts.items()}
    for place, name in enumerate(names):
        kinds = {kinds[place]: path for path, kinds in schemas.items() if kinds[place] != pl.Null}
        examples = {family(kind): f"{kind} in {path}" for kind, path in kinds.items()}
        if len(examples) > 1:
            raise ValueError(f"column {name!r} is {' but '.join(examples.values())}")
    return pl.concat(parts.values(), how="vertical_relaxed")
