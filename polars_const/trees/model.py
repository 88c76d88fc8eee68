"""What a reader takes from a fitted model, in terms that no longer depend on the library."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Literal, NamedTuple, TypeAlias

import numpy as np
import polars as pl
from numpy.typing import NDArray

from polars_const.catalogue import Loss, loss
from polars_const.groups.columns import Column, same
from polars_const.groups.scattered import Scattered, sizes_of
from polars_const.rules import TEXT
from polars_const.trees.hessians import Hessian
from polars_const.trees.note import Note, digest

Floats: TypeAlias = NDArray[np.float64]
Ids: TypeAlias = NDArray[Any]  # leaf ids, in whatever type the library gives them
# Naming the types of these would mean importing libraries that the user may not have.
Fitted: TypeAlias = Any  # the user's model
Matrix: TypeAlias = Any  # features: a Polars or pandas frame, an array or a sparse matrix
Label: TypeAlias = Any  # a class or a category


@dataclass(frozen=True)
class Objective:
    """The loss that a library trains on."""

    name: str  # as the library spells it
    losses: Sequence[Loss]  # one for all outputs, or one for each; none if not in the catalogue
    hessian: Hessian | None = None  # what a row adds to the weight that a leaf records
    scale: float = 1.0  # link value = scale * raw prediction
    relative: int = 0  # the row loss is divided by max(1, |y|) to this power
    huber_share: float | None = None  # delta is this quantile of |r|, renewed in every round
    class_weight: Sequence[float] | Literal["balanced"] | None = None
    positive_weight: float = 1.0
    unbalance: bool = False  # the rarer of the two classes is weighted up to the other's count
    any_link: bool = False  # the name may stand for a custom objective


class Tree(NamedTuple):
    """`values[leaf id, i]` is what the tree adds to the raw prediction of `outputs[i]`."""

    round: int  # the trees of one round were all fitted to the same earlier prediction
    outputs: Sequence[int]
    values: Floats
    rate: float | None = 1.0  # the learning rate in `values`; None if the model does not show it
    counts: Floats | None = None  # of the training rows in each leaf, if recorded
    weights: Floats | None = None  # their weights or Hessians, if recorded
    leaves: NDArray[np.bool_] | slice = slice(None)  # the other ids are those of inner nodes


class Statistic(NamedTuple):
    """A feature that a library computes from columns: of each, its label or its side of a split."""

    name: str
    parts: tuple["int | Split", ...]


class Split(NamedTuple):
    """Rows go left if they are up to a threshold, or among a set of categories."""

    feature: int | Statistic
    test: float | frozenset[Label]
    left: int
    right: int
    missing_left: bool
    negated: bool = False  # the categories go right


class Reading(NamedTuple):
    """How a library compares features with thresholds."""

    precision: type[np.floating[Any]] = np.float32
    strict: bool = False  # a value on a threshold goes right
    markers: Sequence[float] = ()  # numbers that go the way of a missing value
    coded: Sequence[int] = ()  # the categorical columns in which they do so too
    absent: float = 0  # what the entries that a sparse matrix leaves out stand for


@dataclass(frozen=True)
class Targets:
    """`y` is rows by targets, with a class as its position. `offset` is outputs by rows."""

    y: Floats
    weight: Floats | None  # with the class weights
    offset: Floats | None
    used: NDArray[np.intp] | slice  # the rows with no null and some weight
    plain: bool  # the user gave neither a weight nor an offset


class Sample(NamedTuple):
    """The user's rows, beside a model's first tree. Without X, they have no leaves."""

    X: Matrix | None
    labels: Targets
    ids: Ids | None
    weights: Callable[[], Floats | None]  # what each used row would add to its leaf's record


class Model(ABC):
    """A fitted model. The constructor of a reader refuses modes that it cannot read."""

    library: ClassVar[str]
    boosted: ClassVar[bool] = True
    precision: ClassVar[type[np.floating[Any]]] = np.float64  # of the leaves and their sums
    counts_weightless: ClassVar[bool] = False  # a leaf's count includes rows of no weight
    takes_offset: ClassVar[bool] = True  # in training
    offset_replaces_origin: ClassVar[bool] = False

    fitted: Fitted
    trained: Objective
    origin: Floats  # what the trees' values are added to
    width: int  # the number of features
    names: Sequence[str] | None = None
    classes: Sequence[Label] | None = None
    positive: Label | None = None  # the class whose probability a single output is
    outputs: int = 1
    targets: int = 1  # the columns of y
    labelled: bool = False  # some features are categories, known by their labels
    parallel: int = 1  # the trees of one round and output
    monotone: bool = False
    missing: float | None = None  # what stands for a missing feature value, besides NaN
    obstacle: ValueError | None = None  # why the leaves cannot be read, though the start can
    note: Note | None = None
    usual_rate: float | None = None  # what `refit` takes for a tree that does not show its own

    @abstractmethod
    def read_trees(self) -> Sequence[Tree]:
        """All trees, in the library's order."""

    @abstractmethod
    def splits(self, tree: int, X: Matrix) -> Mapping[int, Split]:
        """A tree's inner nodes by id, the root first. Any other id is that of a leaf."""

    @abstractmethod
    def leaf_ids(self, X: Matrix, rounds: range) -> Ids:
        """Where the library sends each row: rows by the trees of these rounds."""

    @abstractmethod
    def predict(self, X: Matrix) -> NDArray[Any]:
        """The library's own raw prediction, from all trees."""

    @cached_property
    def trees(self) -> Sequence[Tree]:
        """The trees, with the rates at which `refit` wrote them if it did."""
        rates = self.note.rates if self.note else {}
        return [
            tree._replace(rate=rates.get(digest(tree.values[tree.leaves]), tree.rate))
            for tree in ([] if self.obstacle else self.read_trees())
        ]

    def noted(self, trees: slice) -> Note | None:
        """The note of `refit`, unless these trees have been replaced or added since."""
        if self.note is None:
            return None
        found = [digest(tree.values[tree.leaves]) for tree in self.trees[trees]]
        first = found[:1] == [*self.note.rates][:1]
        return self.note if first and self.note.rates.keys() >= {*found} else None

    @cached_property
    def objective(self) -> Objective:
        """What the leaves were last fitted to."""
        if (note := self.noted(slice(None))) is None or note.loss is None:
            return self.trained
        return replace(self.trained, losses=[note.loss], relative=0, huber_share=None)

    def folded(self, labels: Targets | None) -> Floats:
        """The part of the start value that is inside the first round's leaves."""
        note = self.noted(slice(1))
        return np.array(note.folded) if note else self.recover_folded(labels)

    def recover_folded(self, labels: Targets | None) -> Floats:
        """`folded`, for a model as the library trained it."""
        return np.zeros(self.outputs)

    def origin_under(self, offset: bool) -> Floats:
        """What the trees' values are added to, besides an offset if there is one."""
        return np.zeros(self.outputs) if offset and self.offset_replaces_origin else self.origin

    def start(self, labels: Targets | None, offset: bool) -> Floats:
        """The raw prediction before any tree, for each output."""
        return self.origin_under(offset) + self.folded(labels)

    def rates(self, chosen: Sequence[int], sample: Sample) -> list[float | None]:
        """These trees' learning rates, where the model shows them or these rows bear them out."""
        return [self.trees[i].rate for i in chosen]

    def matches(
        self, tree: Tree, ids: Ids, labels: Targets, weights: Callable[[], Column | None]
    ) -> bool | None:
        """Whether rows with these leaves give all that a tree recorded; None if it kept nothing."""
        if tree.counts is not None and not self.counts_match(tree, ids, labels):
            return False
        if tree.weights is None or (given := weights()) is None:
            return None if tree.counts is None else True
        sums = Scattered(ids[labels.used], len(tree.values), given).sum(same, given)[tree.leaves]
        # Hessians are computed in float32, where those of confident rows lose most digits.
        return np.allclose(sums, tree.weights[tree.leaves], 1e-4, 1e-7 * sums.sum())

    def counts_match(self, tree: Tree, ids: Ids, labels: Targets) -> bool:
        """Whether each leaf has as many rows as in training."""
        counted = ids if self.counts_weightless else ids[labels.used]
        if tree.counts is None or len(counted) != tree.counts[tree.leaves].sum():
            return False
        counts = sizes_of(counted, len(tree.counts))
        return np.array_equal(counts[tree.leaves], tree.counts[tree.leaves])

    def require_training_inputs(self, sample: Sample) -> None:
        """Refuse where the first tree shows a weight or an offset that the user has not given."""
        tree, ids, labels = self.trees[0], sample.ids, sample.labels
        if not labels.plain or tree.counts is None:
            return
        if ids is None:  # rows of one weight may stand in for each other
            counts = tree.counts[tree.leaves].astype(np.intp)
            given = sample.weights() if counts.sum() == len(labels.y) else None
            if given is None or np.ptp(given):
                return
            ids = np.repeat(np.arange(len(tree.counts))[tree.leaves], counts)
        counted = self.counts_match(tree, ids, labels)
        if counted and not self.matches(tree, ids, labels, sample.weights):
            raise self.needs_weight("give the counts of its first tree, but not the weights")

    def require_refittable(self, sample: Sample) -> None:
        """Refuse a model that the best leaves for these rows would spoil."""
        if self.monotone:
            raise self.refusal("monotone constraints", "refitted leaves would not keep them")

    def needs_weight(self, evidence: str) -> ValueError:
        """The error for training rows that have come without their weights or offset."""
        either = "weight= (with any class weights)" + " or offset=" * self.takes_offset
        return ValueError(
            f"pass the {either} that this {self.library} model was trained with: these rows "
            f"{evidence}. To judge them as they are, pass weight=1"
        )

    def needs_offset(self, evidence: str) -> ValueError:
        """The error for a model that adds to an offset."""
        return ValueError(
            f"pass the offset= that this {self.library} model adds to: {evidence}. "
            "If it has none, pass offset=0"
        )

    def class_factors(self, codes: NDArray[np.intp], weight: Floats | None) -> Floats | None:
        """The weight of each class, for rows with these classes and weights."""
        if (given := self.objective.class_weight) is None:
            return None
        return self.balanced(codes, None) if isinstance(given, str) else np.array(given, float)

    def balanced(self, codes: NDArray[np.intp], weight: Floats | None) -> Floats:
        """The factors that give every class the same total."""
        totals = np.bincount(codes, weight, len(self.classes or ()))
        return np.asarray(totals.sum() / np.count_nonzero(totals) / np.where(totals, totals, 1))

    def convert(self, X: Matrix) -> Matrix:
        """X in a form that the library takes."""
        if not isinstance(X, pl.DataFrame):
            return X
        if not self.labelled:
            if text := [c.name for c in X if isinstance(c.dtype, TEXT)]:
                raise ValueError(f"the model's features are numeric, got categories in {text}")
            return X.cast(pl.Float64).to_numpy()
        # LightGBM and CatBoost crash the interpreter on a Polars categorical column.
        X = X.with_columns(pl.selectors.temporal().to_physical())
        return X.cast({pl.Decimal: pl.Float64, pl.String: pl.Categorical}).to_pandas()

    def reading(self, X: Matrix) -> Reading:
        """How the library reads the numbers of the converted X."""
        return Reading()

    def mark_missing(self, marker: float) -> None:
        """Take a number to stand for a missing value."""
        raise ValueError(f"missing is for XGBoost; {self.library} has no such marker")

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


def class_weights(
    given: Mapping[Label, float] | Literal["balanced"] | None, keys: Iterable[Label]
) -> list[float] | Literal["balanced"] | None:
    """A scikit-learn style `class_weight`, with a dict put in class order."""
    return [given.get(key, 1.0) for key in keys] if isinstance(given, Mapping) else given
