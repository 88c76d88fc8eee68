"""Turn the user's labels into what a model fits each output to: a target, weights and a loss."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from polars_const import catalogue
from polars_const.catalogue import Loss
from polars_const.trees.model import Floats, Model


@dataclass(frozen=True)
class Labels:
    """`y` is rows by targets, with a class as its position. `weight` includes class weights."""

    y: Floats
    weight: Floats | None
    used: NDArray[np.intp] | slice  # the rows with no null and some weight

    def start(self, model: Model) -> Floats:
        """The model's start value, for which it may need these labels."""
        return model.start(self.y[:, 0], self.weight)


def response(link: str | None, raw: Floats) -> Floats:
    """Raw predictions on the scale of y. For a softmax, they are those of all classes."""
    with np.errstate(over="ignore"):
        if link == "centred_log":
            odds = np.exp(raw - raw.max())
            return np.asarray(odds / odds.sum())
        if link in ("logit", "half_logit"):
            return np.asarray(1 / (1 + np.exp(raw * (-1 if link == "logit" else -2))))
        return np.exp(raw) if link == "log" else raw


def columns(name: str, data: Any, rows: int | None) -> list[pl.Series]:
    """The columns of a vector, matrix or frame. In pandas, NaN is null."""
    if isinstance(data, str | pl.Expr):
        raise ValueError(f"{name} must hold the values, not a column name, got {str(data)!r}")
    if isinstance(data, np.ndarray) and data.dtype == object:
        data = data.ravel().tolist() if data.size == len(data) else data.astype(float)
    if hasattr(data, "iloc"):
        data = pl.from_pandas(data)
    found = (
        pl.DataFrame(data).get_columns() if np.ndim(data) == 2 else [pl.Series(data, strict=False)]
    )
    if rows is not None and len(found[0]) != rows:
        raise ValueError(f"{name} must have {rows} rows, got {len(found[0])}")
    return found


def numbers(name: str, column: pl.Series) -> pl.Series:
    """A column as floats."""
    if not (column.dtype.is_numeric() or column.dtype == pl.Boolean):
        raise ValueError(f"{name} must be numeric for this model, got {column.dtype}")
    return column.cast(pl.Float64)


def positions(column: pl.Series, classes: Sequence[Any]) -> pl.Series:
    """Each label's position among the model's classes."""
    position = {label: i for i, label in enumerate(classes)}
    present = column.drop_nulls().unique(maintain_order=True)
    for label in present:
        if label not in position:
            raise ValueError(f"y must be one of the model's classes {[*classes]}, got {label!r}")
    found = [position[label] for label in present]
    return column.replace_strict(present, found, return_dtype=pl.Float64)


def read_labels(model: Model, y: Any, weight: Any, rows: int | None) -> Labels:
    """Check the labels and weights against the model."""
    given = columns("y", y, rows)
    if len(given) != model.targets:
        raise ValueError(f"y must have the model's {model.targets} targets, got {len(given)}")
    given = [positions(c, model.classes) if model.classes else numbers("y", c) for c in given]
    values = np.column_stack(given)
    used = ~np.any([column.is_null() for column in given], axis=0)
    w = None
    if weight is not None:
        column = numbers("weight", columns("weight", weight, len(values))[0])
        w = column.fill_null(0).to_numpy()
    if (by_class := model.objective.class_weight) is not None:
        codes = np.nan_to_num(values[:, 0]).astype(np.intp)
        counts = np.bincount(codes[used], minlength=len(model.classes or ()))
        balanced = used.sum() / (np.count_nonzero(counts) * counts.clip(1))
        factors = balanced if by_class == "balanced" else np.asarray(by_class, dtype=float)
        w = factors[codes] * (1 if w is None else w)
    if w is not None:
        used &= w != 0
    return Labels(values, w, slice(None) if used.all() else np.flatnonzero(used))


def own_loss(model: Model, output: int) -> Loss:
    """The loss that the model trains an output on."""
    if not (losses := model.objective.losses):
        raise model.refusal(f"objective {model.objective.name!r}", "no loss here matches it")
    return losses[output % len(losses)]


def renewed(model: Model, loss: Loss, rows: pl.DataFrame, raw: Floats) -> Loss:
    """The model's own loss in one round. scikit-learn's Huber takes delta from the residuals."""
    if (share := model.objective.huber_share) is None:
        return loss
    weights = rows["w"].to_numpy() if "w" in rows else None
    delta = np.quantile(
        abs(rows["y"].to_numpy() - raw), share, method="inverted_cdf", weights=weights
    )
    if not delta > 0:
        raise model.refusal("'huber'", f"these rows give it a delta of {delta}")
    return catalogue.loss("huber", delta=float(delta))


def target(model: Model, labels: Labels, output: int, own: bool) -> pl.DataFrame:
    """The used rows of one output: `y`, and `w` if they are weighted.

    A relative loss of the model's `own` is a plain one with smaller weights. The weights as they
    were are then in `mass`.
    """
    y = labels.y[labels.used, output % model.targets]
    w = None if labels.weight is None else labels.weight[labels.used]
    if model.classes:
        y = (y == (output if model.outputs > 1 else 1)).astype(np.float64)
    factors = np.array([1, model.objective.positive_weight])
    if model.objective.unbalance:
        counts = np.bincount(y == 1, minlength=2).clip(1)
        factors = counts.max() / counts
    if (factors != 1).any():
        w = np.where(y == 1, factors[1], factors[0]) * (1 if w is None else w)
    if own and model.objective.relative:
        mass = np.ones(len(y)) if w is None else w
        w = mass / np.fmax(1, np.abs(y)) ** model.objective.relative
        return pl.DataFrame({"y": y, "w": w, "mass": mass})
    return pl.DataFrame({"y": y} if w is None else {"y": y, "w": w})


def class_target(model: Model, labels: Labels) -> pl.DataFrame:
    """The used rows of a classifier, with the labels themselves in `y`."""
    y = pl.Series(model.classes).gather(labels.y[labels.used, 0].astype(np.intp))
    w = {} if labels.weight is None else {"w": labels.weight[labels.used]}
    return pl.DataFrame({"y": y, **w})


def weight_of(rows: pl.DataFrame) -> str | None:
    """The `weight` argument of a verb on these rows."""
    return "w" if "w" in rows else None


def output_names(model: Model) -> pl.Series:
    """Each output's class, or its number, as text."""
    per_class = model.classes and model.outputs > 1
    return pl.Series("output", model.classes if per_class else range(model.outputs)).cast(pl.String)
