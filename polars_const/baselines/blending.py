"""Pull each cell toward its parent: Z * own + (1 - Z) * parent's, with Z = W / (W + prior)."""

import polars as pl

from polars_const.catalogue import Loss
from polars_const.verbs import best

# Blending gives every cell a share of each of its parent's labels.
MAX_SHARES = 50_000_000


def blend(cells: pl.DataFrame, parents: pl.DataFrame, loss: Loss, prior: float) -> pl.DataFrame:
    """Blend cells, whose column `parent` is a row of `parents`."""
    # Neither form overflows or cancels, whatever the scale of the weights.
    z, rest = 1 / (1 + prior / pl.col("weight")), 1 / (1 + pl.col("weight") / prior)
    if loss.definition.on_labels:
        return _blend_shares(cells.with_columns(z=z, rest=rest), parents, loss)
    own, parent = pl.col("constant"), pl.lit(parents["constant"]).gather("parent")
    # A step from the nearer end is exact at that end, and temporal values can take it.
    down, up = own + (parent - own) * rest, parent + (own - parent) * z
    return cells.select(constant=pl.when(z > 0.5).then(down).otherwise(up))


def _blend_shares(cells: pl.DataFrame, parents: pl.DataFrame, loss: Loss) -> pl.DataFrame:
    cells = cells.with_row_index("cell")
    own = _long(cells.select("cell", "label", "share"), "cell")
    above = _long(parents.select("label", "share").with_row_index("parent"), "parent")
    heirs = cells.lazy().select("cell", "parent", "rest")
    if loss.name in ("zero_one", "accuracy"):
        # Of the labels that a cell lacks, only its parent's mode can win.
        modes = cells.select("cell", label=pl.lit(parents["constant"]).gather("parent")).lazy()
        rivals = pl.concat([own.drop("share"), modes]).unique()
        inherited = rivals.join(heirs, on="cell").join(above, on=["parent", "label"])
    else:
        count = parents["label"].list.n_unique().cast(pl.Int64).gather(cells["parent"]).sum()
        if count > MAX_SHARES:
            rule = f"blending takes at most {MAX_SHARES:,} shares (groups x folds x labels)"
            raise loss.error(f"{rule}, so use prior=0 or fewer keys", f"{count:,}")
        inherited = heirs.join(above, on="parent")
    kept = own.with_columns(pl.col("share") * pl.lit(cells["z"]).gather("cell"))
    given = inherited.select("cell", "label", pl.col("share") * pl.col("rest"))
    mixed = pl.concat([kept, given]).group_by("cell", "label").agg(pl.col("share").sum())
    chosen = best("label", loss, weight="share").alias("constant")
    return mixed.group_by("cell").agg("label", "share", chosen).sort("cell").collect()


def _long(lists: pl.DataFrame, key: str) -> pl.LazyFrame:
    """A row for each label of each list; the lists have an entry per fold, and for skipped rows."""
    flat = lists.lazy().explode("label", "share").drop_nulls("label")
    return flat.group_by(key, "label").agg(pl.col("share").sum()).collect().lazy()
