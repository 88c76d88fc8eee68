"""What an adapter reads from a fitted model, in terms that no longer depend on the library."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from polars_const.catalogue import Loss, loss

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Objective:
    """The loss that a library trains on."""

    name: str  # as the library spells it
    losses: Sequence[Loss]  # one for all outputs, or one for each; none if not in the catalogue
    scale: float = 1.0  # link value = scale * raw prediction
    relative: int = 0  # the row loss is divided by max(1, |y|) to this power
    huber_share: float | None = None  # delta is this quantile of |r|, renewed in every round
    class_weight: Sequence[float] | Literal["balanced"] | None = None
    positive_weight: float = 1.0
    unbalance: bool = False  # the rarer of the two classes is weighted up to the other's count


class Tree(NamedTuple):
    """`values[leaf id, i]` is what the tree adds to the raw prediction of `outputs[i]`."""

    round: int  # the trees of one round were all fitted to the same earlier prediction
    outputs: Sequence[int]
    values: Floats
    rate: float | None = 1.0  # the learning rate in `values`; None if the model does not keep it


class Split(NamedTuple):
    """Rows go left if they are up to a threshold, or among a set of categories."""

    feature: int | tuple[str, Sequence[int]]  # a column, or a named function of some columns
    test: float | frozenset[Any]
    left: int
    right: int
    missing_left: bool
    strict: bool = False  # the threshold itself goes right
    negated: bool = False  # the categories go right


class Model(ABC):
    """A fitted model. The constructor of an adapter refuses modes that it cannot read."""

    library: str
    objective: Objective
    width: int  # the number of features
    names: Sequence[str] | None = None
    classes: Sequence[Any] | None = None
    outputs: int = 1
    targets: int = 1  # the columns of y
    labelled: bool = False  # some features are categories, known by their labels
    boosted: bool = True
    folds_start: bool = False  # the first round's values include the start value
    rate_remedy: str = ""  # what to do about a tree whose learning rate is unknown
    missing: float = np.nan  # what stands for a missing feature value, besides NaN
    epsilon: float = float(np.finfo(np.float64).eps)  # of the library's sums

    @abstractmethod
    def start(self, y: Floats | None, weight: Floats | None) -> Floats:
        """The raw prediction before any tree, for each output."""

    @abstractmethod
    def trees(self) -> Sequence[Tree]:
        """All trees, in the library's order."""

    @abstractmethod
    def splits(self, tree: int, X: Any) -> Mapping[int, Split]:
        """A tree's inner nodes by id, the root first. Any other id is that of a leaf."""

    @abstractmethod
    def leaf_ids(self, X: Any, rounds: range) -> NDArray[Any]:
        """Where the library sends each row: trees of these rounds by rows."""

    @abstractmethod
    def predict(self, X: Any) -> NDArray[Any]:
        """The library's own raw prediction, from all trees."""

    def first_rate(self, X: Any, y: Floats, weight: Floats | None, start: Floats) -> float | None:
        """The first round's learning rate, for a model that overwrites it with `folds_start`."""
        return None

    def origin(self) -> Floats:
        """What the trees' values are added to."""
        separate = self.boosted and not self.folds_start
        return self.start(None, None) if separate else np.zeros(self.outputs)

    def convert(self, X: Any) -> Any:
        """X in a form that the library takes."""
        if not isinstance(X, pl.DataFrame):
            return X
        if not self.labelled:
            if text := [c.name for c in X if c.dtype in (pl.String, pl.Categorical, pl.Enum)]:
                raise ValueError(f"the model's features are numeric, got categories in {text}")
            return X.cast(pl.Float64).to_numpy()
        # LightGBM and CatBoost crash the interpreter on a Polars categorical column.
        return X.cast({pl.Decimal: pl.Float64, pl.String: pl.Categorical}).to_pandas()

    def refusal(self, what: str, why: str) -> ValueError:
        """The error for something that cannot be analysed exactly."""
        return ValueError(f"cannot analyse {self.library}'s {what}: {why}")


def losses_of(entry: str | None, values: Callable[[str], Iterable[float]]) -> list[Loss]:
    """The losses for text like "pinball q=alpha": one for each value of the library's `alpha`."""
    if entry is None:
        return []
    name, _, parameter = entry.partition(" ")
    ours, _, theirs = parameter.partition("=")
    each: Any = [{ours: value} for value in values(theirs)] if ours else [{}]
    return [loss(name, **params) for params in each]


def unfitted(model: object) -> ValueError:
    """The error for a model that has no trees yet."""
    return ValueError(f"the {type(model).__name__} is not fitted")


def class_weights(given: Any, classes: Sequence[Any]) -> Any:
    """A scikit-learn style `class_weight`, with a dict put in class order."""
    return [given.get(label, 1.0) for label in classes] if isinstance(given, dict) else given
