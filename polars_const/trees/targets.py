"""Check the user's y, weights and offsets against a model."""

from collections.abc import Sequence
from numbers import Real

import numpy as np
import polars as pl
from numpy.typing import NDArray

from polars_const.tables import frames
from polars_const.trees.aliases import Floats, Label, Matrix, Values
from polars_const.trees.model import Model
from polars_const.trees.records import Targets


def read_targets(
    model: Model, X: Matrix | None, *, y: Values, weight: Values | None, offset: Values | None
) -> Targets:
    """The values of the rows with no null and some weight."""
    y_columns = _targets(model, y, None if X is None else X.shape[0])
    y_values = np.column_stack(y_columns)
    height = len(y_values)
    offset_columns = [] if offset is None else _offsets(model, offset, height)
    nulls = [column.is_null().to_numpy() for column in y_columns + offset_columns]
    complete = ~np.any(nulls, axis=0)
    weights = _weights(model, weight, y_values, complete)
    counts = complete if weights is None else complete & (weights != 0)
    used = slice(None) if counts.all() else np.flatnonzero(counts)
    offsets = None
    if offset_columns:
        offsets = np.broadcast_to(np.array(offset_columns), (model.outputs, height))[:, used]
        bad = offsets[~np.isfinite(offsets)]
        if len(bad):
            raise ValueError(f"offset must be finite, got {bad[0]}; a weight of 0 leaves a row out")
    return Targets(
        y=y_values[used],
        weight=None if weights is None else weights[used],
        offset=offsets,
        used=used,
        height=height,
        plain=weight is None and offset is None,
    )


def _targets(model: Model, y: Values, height: int | None) -> list[pl.Series]:
    """A column of floats for each target. A class is its position among the model's."""
    given = _columns("y", y, height)
    if len(given) != model.targets:
        raise ValueError(f"y must have the model's {model.targets} targets, got {len(given)}")
    if model.classes:
        return [_positions(column, model.classes) for column in given]
    return [_numbers("y", column) for column in given]


def _offsets(model: Model, offset: Values, height: int) -> list[pl.Series]:
    """A column for each output, or one for all."""
    if not model.boosted:
        raise ValueError("offset needs a boosted model; a tree or a forest predicts y itself")
    given = [_numbers("offset", column) for column in _columns("offset", offset, height)]
    if len(given) not in (1, model.outputs):
        raise ValueError(f"offset must have the model's {model.outputs} outputs, got {len(given)}")
    return given


def _weights(
    model: Model, weight: Values | None, y: Floats, complete: NDArray[np.bool_]
) -> Floats | None:
    """Each row's weight times its class's, or None if there is neither. A null weight is 0."""
    weights = None
    if weight is not None:
        column = _columns("weight", weight, len(y))[0]
        weights = _numbers("weight", column).fill_null(0).to_numpy()
    if model.objective.class_weight is None:
        return weights
    classes = np.nan_to_num(y[:, 0]).astype(np.intp)
    if weights is None:
        return model.class_factors(classes[complete], None)[classes]
    factors = model.class_factors(classes[complete], weights[complete])
    return np.asarray(factors[classes] * weights)


def _columns(name: str, data: Values, height: int | None) -> list[pl.Series]:
    """The columns of a number, a vector, a matrix or a frame. In pandas, NaN is null."""
    if isinstance(data, str | pl.Expr):
        raise ValueError(f"{name} must hold the values, not a column name, got {str(data)!r}")
    if isinstance(data, Real) and height:
        data = np.full(height, float(data))
    if isinstance(data, pl.LazyFrame) or hasattr(data, "columns"):
        columns = frames.lazy(data).collect().get_columns()
    elif not isinstance(data, pl.Series) and np.ndim(data) == 2:
        columns = [frames.series(column) for column in np.transpose(data)]
    else:
        columns = [frames.series(data)]
    if height is not None and len(columns[0]) != height:
        raise ValueError(f"{name} must have {height} rows, got {len(columns[0])}")
    return columns


def _numbers(name: str, column: pl.Series) -> pl.Series:
    """A column as floats."""
    if not (column.dtype.is_numeric() or column.dtype == pl.Boolean):
        raise ValueError(f"{name} must be numeric for this model, got {column.dtype}")
    return column.cast(pl.Float64)


def _positions(column: pl.Series, classes: Sequence[Label]) -> pl.Series:
    """Each label's position among the model's classes."""
    position_of = {label: position for position, label in enumerate(classes)}
    present = column.drop_nulls().unique(maintain_order=True)
    for label in present:
        if label not in position_of:
            raise ValueError(f"y must be one of the model's classes {list(classes)}, got {label!r}")
    positions = [position_of[label] for label in present]
    return column.replace_strict(present, positions, return_dtype=pl.Float64)
