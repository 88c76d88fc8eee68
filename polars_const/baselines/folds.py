"""Deal rows into folds. A row's fold never depends on a target."""

from numbers import Integral

import polars as pl

from polars_const.baselines.rows import Rows, join

# Each fold costs one more fit of nearly all rows.
MAX_FOLDS = 100


def assign(rows: Rows, folds: int | str, seed: int) -> tuple[Rows, int]:
    """The rows with a `fold` from 0, and the number of folds.

    A column of folds comes as `split`, and one of clusters as `cluster`.
    """
    if not isinstance(seed, Integral):
        raise ValueError(f"seed must be a whole number, got {seed!r}")
    if isinstance(folds, str):
        values = _distinct(rows, "split")
        if not 2 <= values.height <= MAX_FOLDS:
            raise ValueError(
                f"the folds column {folds!r} must have 2 to {MAX_FOLDS} values, got {values.height}"
            )
        table = values.select("split", fold=pl.col("row").cast(pl.UInt8))
        return rows.map(lambda batch: join(batch, table, ["split"]).collect().lazy()), len(table)
    if not isinstance(folds, Integral) or not 2 <= folds <= MAX_FOLDS:
        raise ValueError(f"folds must be a column or a count from 2 to {MAX_FOLDS}, got {folds!r}")
    fold = _dealt(int(folds), int(seed))
    if "cluster" not in rows.schema:
        return rows.numbered(lambda batch: batch.with_columns(fold).drop("row")), int(folds)
    table = _distinct(rows, "cluster").select("cluster", fold)
    return rows.map(lambda batch: join(batch, table, ["cluster"]).collect().lazy()), int(folds)


def _dealt(folds: int, seed: int) -> pl.Expr:
    """Each run of `folds` rows goes once round the folds from a random start, so sizes are even."""
    row = pl.col("row")
    return ((row + (row // folds).hash(seed % 2**64)) % folds).cast(pl.UInt8).alias("fold")


def _distinct(rows: Rows, name: str) -> pl.DataFrame:
    def unique(batch: pl.LazyFrame) -> pl.LazyFrame:
        return batch.select(name).unique()

    return rows.reduce(unique, unique, "Finding folds").sort(name).with_row_index("row")
