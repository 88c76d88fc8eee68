"""The predictions that a report judges: columns, arrays, or class probabilities."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from operator import mul
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import polars as pl

from polars_const.catalogue import Loss, Params, Target
from polars_const.catalogue.lists import Losses, listed_losses
from polars_const.groups import temporal
from polars_const.groups.codes import encode
from polars_const.groups.columns import Array, expanded
from polars_const.per_group import checks, labels
from polars_const.solvers import label_matching, rules
from polars_const.solvers.label_solvers import Cheapest, Chooser
from polars_const.tables import frames
from polars_const.tables.frames import Data
from polars_const.tables.rows import Names, Rows, listed_names, partial_mask

# A column or several, or a model's name and its values: a column, an array, or with `classes` a
# matrix or a list of columns.
Pred: TypeAlias = Names | Mapping[str, Any]


class Forecast(NamedTuple):
    """A model's or a rival's predictions under one loss.

    Attributes:
        slot: Our name for their array.
        mask_slot: Our name for the mask of the rows that have one.
    """

    loss: Loss
    name: str
    slot: str
    mask_slot: str

    def present(self, rows: Rows) -> Array | None:
        """The mask of the rows that have this prediction."""
        return partial_mask(rows.table.arrays.get(self.mask_slot))


def listed_models(pred: Pred) -> dict[str, Any]:
    """Each model's name, and its values as they were given."""
    if isinstance(pred, Mapping | list | tuple) and not pred:
        raise ValueError("pred names no model; leave it out to judge the constants themselves")
    if not isinstance(pred, Mapping):
        if np.ndim(pred) and not isinstance(pred, list | tuple):  # type: ignore[arg-type]
            raise ValueError('pred must be column names; give an array as {"my model": values}')
        return {name: name for name in listed_names("pred", pred)}
    if not all(isinstance(name, str) for name in pred):
        raise ValueError(f"pred must map each model's name to its values, got {[*pred]!r}")
    return dict(pred)


def paired(loss: Losses, params: Params, models: Sequence[str]) -> dict[Loss, list[str]]:
    """The models to judge under each loss: all of them, unless a list of q pairs them off."""
    if not models or not np.ndim(q := params.get("q")):  # type: ignore[arg-type]
        return {each: [*models] for each in listed_losses(loss, params)}
    assert isinstance(q, Iterable)
    if len(levels := [*q]) != len(models):
        counts = f"{len(levels)} and {len(models)}"
        raise ValueError(f"a list of q pairs with pred, but there are {counts}")
    judged: dict[Loss, list[str]] = {}
    for level, model in zip(levels, models, strict=True):
        for each in listed_losses(loss, params | {"q": level}):
            judged.setdefault(each, []).append(model)
    return judged


@dataclass
class Predictions:
    """Reads forecasts in the same pass as the rows, as one float per row and forecast.

    That float is the prediction of a number, the seconds by which a time was missed, or under a
    label loss the row's loss.

    Attributes:
        classes: The label of each column of a matrix of probabilities.
        columns: The user's name for each slot that is a column of the table.
    """

    classes: Sequence[Any] | None
    columns: dict[str, str] = field(default_factory=dict)
    _given: dict[str, pl.Series] = field(default_factory=dict)  # arrays, by slot
    _indexes: dict[str, Any] = field(default_factory=dict)  # of pandas values, by model
    _forecasts: dict[Forecast, tuple[str, pl.Expr]] = field(default_factory=dict)
    # For class probabilities, once read: an example while they name no label, and then None.
    _unnamed: dict[Forecast, list[Any] | None] = field(default_factory=dict)
    _by_class: bool = False
    _rows_read: int = 0

    def add(self, loss: Loss, role: str, name: str, values: Any) -> Forecast:
        """Note a forecast to be read. `role` is "pred" or "baseline", for errors."""
        listed = isinstance(values, list | tuple) and all(isinstance(x, str) for x in values)
        if isinstance(values, str):
            expression = self._column(values)
        elif listed and self.classes is not None and len(values) == len(self.classes):
            expression = self._of_classes(loss, name, [*map(self._column, values)])
        elif np.ndim(values) == 2 or isinstance(values, pl.DataFrame):
            each = [self._array(name, column, values) for column in np.asarray(values).T]
            expression = self._of_classes(loss, name, each)
        else:
            expression = self._array(name, values, values)
        slot = f"prediction {len(self._forecasts)}"
        forecast = Forecast(loss, name, slot, f"{slot} present")
        self._forecasts[forecast] = role, expression
        return forecast

    def add_rivals(self, loss: Loss, columns: Names) -> list[Forecast]:
        """Note the columns of a report's `baseline` argument."""
        return [self.add(loss, "baseline", x, x) for x in listed_names("baseline", columns)]

    @property
    def has_arrays(self) -> bool:
        """Whether any values were given beside the table, and so rely on the order of its rows."""
        return bool(self._given)

    def _column(self, name: str) -> pl.Expr:
        self.columns[f"column {name}"] = name
        return pl.col(f"column {name}")

    def _array(self, name: str, values: Any, whole: Any) -> pl.Expr:
        if not isinstance(values, pl.Series) and np.ndim(values) != 1:
            kinds = "a column, an array or a matrix"
            raise ValueError(f"pred {name!r} must be {kinds}, got {values!r}")
        slot = f"given {len(self._given)}"
        self._given[slot] = frames.series(values).alias(name)
        if hasattr(whole, "iloc"):
            self._indexes[name] = whole.index
        return pl.col(slot)

    def _of_classes(self, loss: Loss, name: str, chances: Sequence[pl.Expr]) -> pl.Expr:
        """From a probability per class: that of class 1, the best label, or all, by the loss."""
        self._by_class = True
        if self.classes is None or len(self.classes) != len(chances):
            rule = "classes must name each, as a model's classes_ does"
            raise ValueError(f"pred {name!r} has {len(chances)} columns, so {rule}")
        classes = frames.series(self.classes)
        if classes.n_unique() < len(classes) or classes.has_nulls():
            raise ValueError(f"classes must be distinct labels, got {classes.to_list()}")
        if loss.definition.y_domain == rules.UNIT:
            if set(classes) != {0, 1}:
                rule = "classes must be 0 and 1 (for other labels, use cross_entropy)"
                raise loss.error(rule, classes.to_list())
            return chances[classes.to_list().index(1)]
        if isinstance(solver := loss.definition.solver, Cheapest):
            solver, codes, choices = solver.coded(loss.name, *encode(classes))
            gains = [-pl.sum_horizontal(map(mul, chances, x)) for x in solver.matrix[codes].T]
        else:
            choices, gains = classes, [*chances]
        if isinstance(solver, Chooser):
            complete = pl.all_horizontal(x.fill_nan(None).is_not_null() for x in chances)
            best = pl.concat_list(gains).list.arg_max()
            return pl.when(complete).then(pl.lit(choices).gather(best))
        return pl.struct(map(pl.Expr.alias, chances, classes.cast(pl.String)))

    def check(self, data: Data, frame: pl.LazyFrame) -> None:
        """Refuse values of the wrong length, index or type, before any row is read."""
        if self.classes is not None and not self._by_class:
            example = 'pred={"my model": values}'
            raise ValueError(f"classes goes with a matrix or a column per class: {example}")
        height = frame.select(pl.len()).collect().item() if self._given else 0
        for given in self._given.values():
            if (count := len(given)) != height:
                raise ValueError(f"pred {given.name!r} has {count:,} values for {height:,} rows")
        for name, index in self._indexes.items():
            ours = data.index if hasattr(data, "iloc") else index
            # A plain 0, 1, 2... means the row order, unless those are the data's labels too.
            by_position = np.array_equal(index, np.arange(height))
            if not index.equals(ours) and (not by_position or ours.isin(index).all()):
                cause = f"pred {name!r} and the data have different indexes"
                raise ValueError(f"{cause}; pass an array")
        schema = self._completed(frame.clear().collect()).schema
        for forecast, (role, _) in self._forecasts.items():
            checks.check_types(forecast.loss, {"y": schema["y"], role: schema[forecast.slot]})

    def _completed(self, batch: pl.DataFrame) -> pl.DataFrame:
        """The next batch of rows, with each forecast under its slot."""
        start, self._rows_read = self._rows_read, self._rows_read + len(batch)
        given = [x.slice(start, len(batch)).alias(slot) for slot, x in self._given.items()]
        each = (x.alias(forecast.slot) for forecast, (_, x) in self._forecasts.items())
        return batch.hstack(given).with_columns(each)

    def convert(self, batch: pl.DataFrame, used: pl.Series | None) -> dict[str, Array | None]:
        """Each forecast's floats and mask for the next batch; `used` marks the rows that count."""
        batch = self._completed(batch)
        found: dict[str, Array | None] = {}
        for forecast, (role, _) in self._forecasts.items():
            y, pred = batch["y"], batch[forecast.slot]
            present = rules.counted(forecast.loss.name, [pred], None)
            found[forecast.mask_slot] = None if present is None else present.to_numpy()
            if forecast.loss.definition.on_labels:
                both = [mask for mask in (used, present) if mask is not None]
                rows = both[0] & both[-1] if both else pl.repeat(True, len(y), eager=True)
                losses = self._row_losses(forecast, role, y.filter(rows), pred.filter(rows))
                found[forecast.slot] = expanded(losses, rows.to_numpy())
            elif temporal.kind(y.dtype):
                found[forecast.slot] = temporal.gap(y, pred)
            else:
                found[forecast.slot] = pred.cast(pl.Float64).to_numpy()
        return found

    def _row_losses(self, forecast: Forecast, role: str, y: pl.Series, pred: pl.Series) -> Array:
        if not len(y):
            return np.empty(0)
        if forecast.loss.definition.target is Target.SHARES and self._unnamed.get(forecast, True):
            if isinstance(pred.dtype, pl.Struct):
                names = pl.Series(pred.struct.fields)
            else:
                names = pred.map.keys().explode(empty_as_null=False).unique()
            named = (label_matching.find(encode(y)[1], names) < len(names)).any()
            self._unnamed[forecast] = None if named else [names.head(3).to_list(), y[0]]
        return labels.defined(forecast.loss).solver.row_losses(forecast.loss.name, role, y, pred)

    def check_named(self) -> None:
        """Once all rows are read: refuse probabilities that name none of their labels."""
        for forecast, shown in self._unnamed.items():
            if shown:
                rule = f"the probabilities of {forecast.name!r} must name the labels; give classes"
                got = f"names such as {shown[0]} for labels such as {shown[1]!r}"
                raise forecast.loss.error(rule, got)
