"""Check the user's y, weights and offsets against a model."""

from collections.abc import Sequence
from numbers import Real

import numpy as np
import polars as pl

from polars_const.tables import frames
from polars_const.trees.aliases import Floats, Label, Matrix, Values
from polars_const.trees.model import Model, Targets


def columns(name: str, data: Values, rows: int | None) -> list[pl.Series]:
    """The columns of a vector, matrix or frame. In pandas, NaN is null."""
    if isinstance(data, str | pl.Expr):
        raise ValueError(f"{name} must hold the values, not a column name, got {str(data)!r}")
    if isinstance(data, Real) and rows:
        data = np.full(rows, float(data))
    if isinstance(data, pl.LazyFrame) or hasattr(data, "columns"):
        found = frames.lazy(data).collect().get_columns()
    elif not isinstance(data, pl.Series) and np.ndim(data) == 2:
        found = [*map(frames.series, np.transpose(data))]
    else:
        found = [frames.series(data)]
    if rows is not None and len(found[0]) != rows:
        raise ValueError(f"{name} must have {rows} rows, got {len(found[0])}")
    return found


def numbers(name: str, column: pl.Series) -> pl.Series:
    """A column as floats."""
    if not (column.dtype.is_numeric() or column.dtype == pl.Boolean):
        raise ValueError(f"{name} must be numeric for this model, got {column.dtype}")
    return column.cast(pl.Float64)


def positions(column: pl.Series, classes: Sequence[Label]) -> pl.Series:
    """Each label's position among the model's classes."""
    position = {label: i for i, label in enumerate(classes)}
    present = column.drop_nulls().unique(maintain_order=True)
    for label in present:
        if label not in position:
            raise ValueError(f"y must be one of the model's classes {[*classes]}, got {label!r}")
    found = [position[label] for label in present]
    return column.replace_strict(present, found, return_dtype=pl.Float64)


def offsets(model: Model, offset: Values, rows: int) -> list[pl.Series]:
    """A column for each output, or one for all."""
    if not model.boosted:
        raise ValueError("offset needs a boosted model; a tree or a forest predicts y itself")
    given = [numbers("offset", column) for column in columns("offset", offset, rows)]
    if len(given) not in (1, model.outputs):
        raise ValueError(f"offset must have the model's {model.outputs} outputs, got {len(given)}")
    return given


def read_targets(
    model: Model, X: Matrix | None, y: Values, weight: Values | None, offset: Values | None
) -> Targets:
    """The values of the rows with no null and some weight."""
    given = columns("y", y, None if X is None else X.shape[0])
    if len(given) != model.targets:
        raise ValueError(f"y must have the model's {model.targets} targets, got {len(given)}")
    given = [positions(c, model.classes) if model.classes else numbers("y", c) for c in given]
    values = np.column_stack(given)
    added = [] if offset is None else offsets(model, offset, len(values))
    used = ~np.any([column.is_null().to_numpy() for column in given + added], axis=0)
    w: Floats | None = None
    if weight is not None:
        w = numbers("weight", columns("weight", weight, len(values))[0]).fill_null(0).to_numpy()
    if model.objective.class_weight is not None:
        codes = np.nan_to_num(values[:, 0]).astype(np.intp)
        factors = model.class_factors(codes[used], None if w is None else w[used])
        w = factors[codes] * (1 if w is None else w)
    if w is not None:
        used &= w != 0
    kept = slice(None) if used.all() else np.flatnonzero(used)
    raw = np.broadcast_to(np.array(added), (model.outputs, len(values)))[:, kept] if added else None
    if raw is not None and len(bad := raw[~np.isfinite(raw)]):
        raise ValueError(f"offset must be finite, got {bad[0]}; a weight of 0 leaves a row out")
    plain = weight is None and offset is None
    return Targets(values[kept], None if w is None else w[kept], raw, kept, len(values), plain)
