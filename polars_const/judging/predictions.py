"""Read the predictions of models and rivals: columns, arrays, or class probabilities."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from operator import mul
from typing import Any, Literal, TypeAlias

import numpy as np
import polars as pl

from polars_const.catalogue import Loss, Target
from polars_const.groups import temporal
from polars_const.groups.codes import encode
from polars_const.groups.columns import Array, ByRow, expanded
from polars_const.per_group import checks, labels
from polars_const.solvers import label_matching, rules
from polars_const.solvers.label_solvers import Cheapest, Chooser
from polars_const.tables import frames
from polars_const.tables.frames import Data
from polars_const.tables.rows import Rows, all_of, partial_mask

Argument: TypeAlias = Literal["pred", "baseline"]


@dataclass(frozen=True, kw_only=True)
class Given:
    """A model or a rival, as the user gave it.

    Attributes:
        title: How a report names it as a baseline.
        inputs: Our name for its column or array, or for each of them.
        is_wide: Whether it has an input for each class, or for each level of a set of quantiles.
    """

    argument: Argument
    name: str
    title: str
    inputs: tuple[str, ...]
    is_wide: bool

    def __str__(self) -> str:
        return f"{self.argument} {self.name!r}"


@dataclass(frozen=True, kw_only=True)
class Slot:
    """One column of predictions under one loss, and our names for the arrays that it is read into.

    Attributes:
        name: That of its floats: the prediction of a number, the seconds by which a time was
            missed, or under a label loss the row's loss.
    """

    loss: Loss
    given: Given
    name: str

    @property
    def mask_name(self) -> str:
        """That of the mask of the rows that have a prediction."""
        return f"{self.name} present"

    @property
    def stand_for_name(self) -> str:
        """That of numbers which stand for labels or times, and are equal where those are."""
        return f"{self.name} as a number"


@dataclass(frozen=True, kw_only=True)
class Forecast:
    """A model or a rival under one loss. A set of quantiles has a slot for each level."""

    given: Given
    slots: tuple[Slot, ...]

    def present(self, rows: Rows) -> ByRow | None:
        """The mask of the rows that have a prediction; of a set of quantiles, at every level."""
        masks = (rows.table.arrays.get(slot.mask_name) for slot in self.slots)
        return partial_mask(all_of(*masks))

    def as_numbers(self, rows: Rows) -> list[ByRow]:
        """For each slot, numbers that are equal where its predictions are."""
        arrays = rows.table.arrays
        return [arrays.get(slot.stand_for_name, arrays[slot.name]) for slot in self.slots]


@dataclass
class Predictions:
    """Reads forecasts in the same pass as the rows: `tables.rows.read` calls `check` and `convert`.

    Attributes:
        classes: The label of each column of a matrix of probabilities.
        columns: For each input that is a column of the table, the user's name for it.
    """

    classes: Sequence[Any] | None
    columns: dict[str, str] = field(default_factory=dict)
    _arrays: dict[str, pl.Series] = field(default_factory=dict)  # by input, named as in errors
    _pandas_indexes: dict[str, Any] = field(default_factory=dict)  # by the name in errors
    _expressions: dict[Slot, pl.Expr] = field(default_factory=dict)
    # Predictions that do not suit one batch's labels are refused, unless another batch clears them.
    _suspicions: dict[Slot, ValueError] = field(default_factory=dict)
    _cleared: set[Slot] = field(default_factory=set)
    _uses_classes: bool = False
    _rows_read: int = 0

    @property
    def has_arrays(self) -> bool:
        """Whether any values were given beside the table, and so rely on the order of its rows."""
        return bool(self._arrays)

    def take(self, argument: Argument, name: str, values: Any, *, has_levels: bool) -> Given:
        """Note the values of a model or a rival. If `has_levels`, the report has a list of `q`."""
        subject = f"{argument} {name!r}"
        title = f"the rival {name!r}"
        is_wide = True
        if isinstance(values, str):
            inputs = [self._column(values)]
            is_wide = False
            if values == name:
                title = f"column {name!r}"
        elif self._lists_columns(values, has_levels):
            inputs = [self._column(column) for column in values]
        elif isinstance(values, pl.DataFrame) or np.ndim(values) == 2:
            inputs = [self._array(subject, column) for column in np.asarray(values).T]
        else:
            inputs = [self._array(subject, values)]
            is_wide = False
        if hasattr(values, "iloc"):
            self._pandas_indexes[subject] = values.index
        return Given(
            argument=argument, name=name, title=title, inputs=tuple(inputs), is_wide=is_wide
        )

    def _lists_columns(self, values: Any, has_levels: bool) -> bool:
        """Whether values are the names of columns, rather than a predicted label for each row."""
        if not isinstance(values, list | tuple):
            return False
        is_one_per_class = self.classes is not None and len(values) == len(self.classes)
        return (has_levels or is_one_per_class) and all(isinstance(item, str) for item in values)

    def _column(self, name: str) -> str:
        own_name = f"column {name}"
        self.columns[own_name] = name
        return own_name

    def _array(self, subject: str, values: Any) -> str:
        if not isinstance(values, pl.Series) and np.ndim(values) != 1:
            raise ValueError(f"{subject} must be a column, an array or a matrix, got {values!r}")
        own_name = f"array {len(self._arrays)}"
        self._arrays[own_name] = frames.series(values).alias(subject)
        return own_name

    def are_same(self, model: Given, rival: Given) -> bool:
        """Whether a rival is the model itself: the same columns, or the same name and values."""
        if model.inputs == rival.inputs:
            return True
        if model.name != rival.name or len(model.inputs) != len(rival.inputs):
            return False
        if not self._arrays.keys() >= {*model.inputs, *rival.inputs}:
            return False
        both = zip(model.inputs, rival.inputs, strict=True)
        return all(self._arrays[ours].equals(self._arrays[theirs]) for ours, theirs in both)

    def forecast(self, losses: Sequence[Loss], given: Given) -> Forecast:
        """Have a model or a rival read under a loss, or under the loss of each of its levels."""
        expressions = [pl.col(name) for name in given.inputs]
        if given.is_wide and len(losses) == 1:
            expressions = [self._from_probabilities(losses[0], given, expressions)]
        slots = []
        for loss, expression in zip(losses, expressions, strict=True):
            slot = Slot(loss=loss, given=given, name=f"prediction {len(self._expressions)}")
            self._expressions[slot] = expression
            slots.append(slot)
        return Forecast(given=given, slots=tuple(slots))

    def _from_probabilities(self, loss: Loss, given: Given, chances: list[pl.Expr]) -> pl.Expr:
        """What a loss scores, given a probability per class: that of class 1, a label, or all."""
        self._uses_classes = True
        if self.classes is None or len(self.classes) != len(chances):
            raise ValueError(
                f"{given} has {len(chances)} columns, so classes must name each, as a model's "
                "classes_ does. For a set of quantiles, give a list of q instead"
            )
        classes = frames.series(self.classes)
        if classes.n_unique() < len(classes) or classes.has_nulls():
            raise ValueError(f"classes must be distinct labels, got {classes.to_list()}")
        if loss.definition.y_domain == rules.UNIT:
            if set(classes) != {0, 1}:
                rule = "classes must be 0 and 1 (for other labels, use cross_entropy)"
                raise loss.error(rule, classes.to_list())
            return chances[classes.to_list().index(1)]
        if isinstance(loss.definition.solver, Chooser):
            return _best_label(loss, classes, chances)
        return pl.struct(map(pl.Expr.alias, chances, classes.cast(pl.String)))

    def check(self, data: Data, frame: pl.LazyFrame) -> None:
        """Refuse values of the wrong length, index or type, before any row is read."""
        if self.classes is not None and not self._uses_classes:
            example = 'pred={"my model": values}'
            raise ValueError(f"classes goes with a matrix or a column per class: {example}")
        if self._arrays:
            height = frame.select(pl.len()).collect().item()
            self._check_lengths(height)
            self._check_indexes(data, height)
        schema = self._completed(frame.clear().collect()).schema
        for slot in self._expressions:
            types = {"y": schema["y"], slot.given.argument: schema[slot.name]}
            checks.check_types(slot.loss, types)

    def _check_lengths(self, height: int) -> None:
        for array in self._arrays.values():
            if len(array) == height:
                continue
            message = f"{array.name} has {len(array):,} values for {height:,} rows"
            if array.dtype == pl.String:
                message += ". A list of columns needs a list of q, or classes, of the same length"
            raise ValueError(message)

    def _check_indexes(self, data: Data, height: int) -> None:
        """Refuse pandas values that pandas itself would match with other rows of the data."""
        if not hasattr(data, "iloc"):
            return
        for subject, index in self._pandas_indexes.items():
            # A plain 0, 1, 2... means the row order, unless those are the data's labels too.
            is_plain = np.array_equal(index, np.arange(height))
            is_by_position = is_plain and not data.index.isin(index).all()
            if not (is_by_position or index.equals(data.index)):
                raise ValueError(
                    f"{subject} and the data have different indexes; "
                    "pass an array in the order of the data's rows"
                )

    def _completed(self, batch: pl.DataFrame) -> pl.DataFrame:
        """The next batch of rows, with each slot's predictions under its name."""
        start = self._rows_read
        self._rows_read += len(batch)
        arrays = [
            array.slice(start, len(batch)).alias(name) for name, array in self._arrays.items()
        ]
        named = {slot.name: expression for slot, expression in self._expressions.items()}
        return batch.hstack(arrays).with_columns(**named)

    def convert(self, batch: pl.DataFrame, used: pl.Series | None) -> dict[str, Array | None]:
        """The arrays of each slot for the next batch of rows, of which those `used` count."""
        batch = self._completed(batch)
        targets = batch["y"]
        arrays: dict[str, Array | None] = {}
        for slot in self._expressions:
            predicted = batch[slot.name]
            present = rules.counted(slot.loss.name, [predicted], None)
            arrays[slot.mask_name] = None if present is None else present.to_numpy()
            if slot.loss.definition.on_labels:
                is_scored = _both(used, present, len(batch))
                losses = self._losses(slot, targets.filter(is_scored), predicted.filter(is_scored))
                arrays[slot.name] = expanded(losses, is_scored.to_numpy())
                arrays[slot.stand_for_name] = rules.floats(predicted.hash())
            elif temporal.kind(targets.dtype):
                arrays[slot.name] = temporal.gap(targets, predicted)
                arrays[slot.stand_for_name] = rules.floats(predicted.hash())
            else:
                arrays[slot.name] = predicted.cast(pl.Float64).to_numpy()
        return arrays

    def _losses(self, slot: Slot, targets: pl.Series, predicted: pl.Series) -> Array:
        """Each row's loss under a label loss."""
        if not len(targets):
            return np.empty(0)
        if slot.loss.definition.target is Target.SHARES:
            self._match_names(slot, targets, predicted)
        elif targets.dtype.is_float() and predicted.dtype.is_float():
            self._match_fractions(slot, targets, predicted)
        solver = labels.defined(slot.loss).solver
        return solver.row_losses(slot.loss.name, slot.given.argument, targets, predicted)

    def _match_names(self, slot: Slot, targets: pl.Series, probabilities: pl.Series) -> None:
        """Note whether a batch's probabilities name any of its labels."""
        if slot in self._cleared:
            return
        if isinstance(probabilities.dtype, pl.Struct):
            names = pl.Series(probabilities.struct.fields)
        else:
            names = probabilities.map.keys().explode(empty_as_null=False).unique()
        _, distinct_labels = encode(targets)
        is_named = label_matching.find(distinct_labels, names) < len(names)
        if is_named.any():
            self._cleared.add(slot)
            return
        rule = f"the probabilities of {slot.given.name!r} must name the labels; give classes"
        got = f"names such as {names.head(3).to_list()} for labels such as {targets[0]!r}"
        self._suspicions[slot] = slot.loss.error(rule, got)

    def _match_fractions(self, slot: Slot, targets: pl.Series, predicted: pl.Series) -> None:
        """Note a prediction such as 0.7 for labels that are whole numbers, but stored as floats."""
        fractions = predicted.filter(predicted != predicted.floor())
        if (targets != targets.floor()).any():
            self._cleared.add(slot)
        elif len(fractions):
            rule = f"{slot.given.argument} must be a label like y, a whole number"
            got = f"{fractions[0]}; {label_matching.FOR_PROBABILITIES}"
            self._suspicions[slot] = slot.loss.error(rule, got)

    def check_labels(self) -> None:
        """Once all rows are read, refuse predictions that suit none of their labels."""
        for slot, error in self._suspicions.items():
            if slot not in self._cleared:
                raise error


def _best_label(loss: Loss, classes: pl.Series, chances: list[pl.Expr]) -> pl.Expr:
    """Each row's likeliest class, or under `cost` the label with the least expected cost."""
    solver = loss.definition.solver
    choices = classes
    gains = chances
    if isinstance(solver, Cheapest):
        solver, codes, choices = solver.coded(loss.name, *encode(classes))
        costs_by_choice = solver.matrix[codes].T
        gains = [-pl.sum_horizontal(map(mul, chances, costs)) for costs in costs_by_choice]
    is_complete = pl.all_horizontal(chance.fill_nan(None).is_not_null() for chance in chances)
    best = pl.concat_list(gains).list.arg_max()
    return pl.when(is_complete).then(pl.lit(choices).gather(best))


def _both(first: pl.Series | None, second: pl.Series | None, height: int) -> pl.Series:
    """The rows that two masks both select, where None selects all."""
    both = pl.repeat(True, height, eager=True)
    for mask in (first, second):
        if mask is not None:
            both &= mask
    return both
