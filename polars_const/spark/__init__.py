"""Polars aggregates on Spark. `best_by`, `fit`, `predict` and `report` come here by themselves."""

try:
    from polars_const.spark.aggregate import agg
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        f'polars_const.spark needs {error.name}: run pip install ".[spark]" in the project folder',
        name=error.name,
    ) from None

__all__ = ["agg"]
