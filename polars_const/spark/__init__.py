"""Polars aggregates on Spark. `best_by`, `fit`, `predict` and `report` come here by themselves."""

from polars_const.support.extras import needing

with needing("spark"):
    from polars_const.spark.aggregate import agg

__all__ = ["agg"]
