"""Run Polars aggregates per group on a Spark DataFrame."""

try:
    from polars_const.spark.aggregate import agg
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        f'polars_const.spark needs {error.name}: run pip install ".[spark]" in the project folder',
        name=error.name,
    ) from None

__all__ = ["agg"]
