"""A fitted model, in terms that do not depend on its library. `libraries/` has the subclasses.

A boosted model's raw prediction is its *origin* plus one leaf of each tree. Its *start* is the raw
prediction before any step: the origin, plus what has been *folded* into the first round's leaves.
LightGBM has no origin, and folds all of its start. `refit` folds its change to the start, and never
touches the origin: exporters and further training may take that from the model's parameters.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from polars_const.groups.columns import Column, same
from polars_const.groups.scattered import Scattered, sizes_of
from polars_const.solvers.rules import TEXT
from polars_const.support.threads import cached_property
from polars_const.trees.aliases import Fitted, Floats, Ids, Label, Matrix, Rates
from polars_const.trees.note import Note, digest
from polars_const.trees.objective import Objective


class Tree(NamedTuple):
    """`values[leaf id, i]` is what the tree adds to the raw prediction of `outputs[i]`."""

    round: int  # the trees of one round were all fitted to the same earlier prediction
    outputs: Sequence[int]
    values: Floats
    rate: float | None  # the learning rate in `values`, if the model states one
    counts: Floats | None = None  # of the training rows in each leaf, if recorded
    weights: Floats | None = None  # their weights or Hessians, if recorded
    leaves: NDArray[np.bool_] | slice = slice(None)  # the other ids are those of inner nodes


class Statistic(NamedTuple):
    """A feature that CatBoost computes from columns: of each, its label or its side of a split."""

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


class Folded(NamedTuple):
    """For each output, the part of the start that is inside the first round's leaves."""

    values: Floats
    known: bool = True  # if not, the values are only near it, and no table may rest on them


class Targets(NamedTuple):
    """The user's y, weights and offsets, for the rows with no null and some weight."""

    y: Floats  # rows by targets, with a class as its position
    weight: Floats | None  # with the class weights
    offset: Floats | None  # outputs by rows
    used: NDArray[np.intp] | slice  # which of the user's rows these are
    height: int  # the number of all the user's rows
    plain: bool  # the user gave neither a weight nor an offset


class Sample(NamedTuple):
    """The user's rows, to compare with what a model's first tree recorded of its training rows."""

    X: Matrix
    targets: Targets
    ids: Ids  # each row's leaf in the first tree
    hessians: Floats | None  # what each used row would add to its leaf's record


class Model(ABC):
    """Reads one fitted model, and writes copies of it. The constructor refuses unread modes."""

    library: ClassVar[str]
    boosted: ClassVar[bool] = True
    precision: ClassVar[type[np.floating[Any]]] = np.float64  # of the leaves and their sums
    records_hessians: ClassVar[bool] = False  # in `Tree.weights`, in place of the rows' weights
    counts_weightless: ClassVar[bool] = False  # a leaf's count includes rows of no weight
    offset_replaces_origin: ClassVar[bool] = False

    fitted: Fitted
    trained: Objective
    origin: Floats  # for each output
    width: int  # the number of features
    names: Sequence[str] | None = None
    classes: Sequence[Label] | None = None
    positive: Label | None = None  # the class whose probability a single output is
    outputs: int = 1
    targets: int = 1  # the columns of y
    labelled: bool = False  # some features are categories, known by their labels
    parallel: int = 1  # the trees of one round and output
    monotone: bool = False
    balances_weights: bool = False  # "balanced" classes get equal weights, and not equal counts
    missing: float | None = None  # what stands for a missing feature value, besides NaN
    obstacle: ValueError | None = None  # why the leaves cannot be read, though the start can
    note: Note | None = None
    usual_rate: float | None = None  # what `refit` takes for a tree that states no rate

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

    @abstractmethod
    def write(self, trees: Sequence[Tree], note: Note) -> Fitted:
        """A copy of the user's model, with these leaves and this note."""

    @cached_property
    def trees(self) -> Sequence[Tree]:
        """The trees, with the rates at which `refit` wrote them if it did."""
        rates = self.note.rates if self.note else {}
        return [
            tree._replace(rate=rates.get(digest(tree.values[tree.leaves]), tree.rate))
            for tree in ([] if self.obstacle else self.read_trees())
        ]

    def rates(self, given: Rates | None) -> list[float | None]:
        """Each tree's learning rate: its share of the user's for its round, or else its own."""
        if given is None:
            return [tree.rate for tree in self.trees]
        if not self.boosted:
            raise ValueError("learning_rate needs a boosted model")
        rounds, rates = self.trees[-1].round + 1, np.asarray(given)
        numbers = rates.dtype.kind in "iuf" and rates.shape in ((), (rounds,))
        if not (numbers and (np.isfinite(rates) & (rates > 0)).all()):
            rule = f"a positive number, or one for each of the {rounds} rounds"
            raise ValueError(f"learning_rate must be {rule}, got {given!r}")
        shares = np.broadcast_to(rates / self.parallel, rounds)
        return [float(shares[tree.round]) for tree in self.trees]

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

    def folded(self, targets: Targets | None) -> Folded:
        """What `refit`, or else the library, has folded. The training targets may help to tell."""
        note = self.noted(slice(1))
        return Folded(np.array(note.folded)) if note else self.folded_in_training(targets)

    def folded_in_training(self, targets: Targets | None) -> Folded:
        """`folded`, for a model as its library trained it."""
        return Folded(np.zeros(self.outputs))

    def unfolded_start(self, offset: bool) -> Floats:
        """The start without what is folded, and without the offset if there is one."""
        return np.zeros(self.outputs) if offset and self.offset_replaces_origin else self.origin

    def matches(
        self, tree: Tree, ids: Ids, targets: Targets, hessians: Column | None
    ) -> bool | None:
        """Whether rows in these leaves give all that a tree recorded; None if it kept nothing."""
        if tree.counts is not None and not self.counts_match(tree, ids, targets):
            return False
        if tree.weights is None or hessians is None:
            return None if tree.counts is None else True
        leaves = Scattered(ids[targets.used], len(tree.values), hessians)
        sums = leaves.sum(same, hessians)[tree.leaves]
        # Hessians are computed in float32, where those of confident rows lose most digits.
        return np.allclose(sums, tree.weights[tree.leaves], 1e-4, 1e-7 * sums.sum())

    def counts_match(self, tree: Tree, ids: Ids, targets: Targets) -> bool:
        """Whether each leaf has as many rows as in training."""
        counted = ids if self.counts_weightless else ids[targets.used]
        if tree.counts is None or len(counted) != tree.counts[tree.leaves].sum():
            return False
        counts = sizes_of(counted, len(tree.counts))
        return np.array_equal(counts[tree.leaves], tree.counts[tree.leaves])

    def require_training_inputs(self, sample: Sample) -> None:
        """Refuse where the first tree shows a weight or an offset that the user has not given."""
        tree, ids, targets = self.trees[0], sample.ids, sample.targets
        counted = targets.plain and self.counts_match(tree, ids, targets)
        if counted and not self.matches(tree, ids, targets, sample.hessians):
            raise self.needs_weight("give the counts of its first tree, but not the weights")

    def require_refittable(self, sample: Sample) -> None:
        """Refuse a model that the best leaves for these rows would spoil."""
        if self.monotone:
            raise self.refusal("monotone constraints", "refitted leaves would not keep them")

    def class_factors(self, codes: NDArray[np.intp], weight: Floats | None) -> Floats:
        """The weight of each class, for rows with these classes and weights."""
        if not isinstance(given := self.objective.class_weight, str):
            return np.array(given, float)
        weight = weight if self.balances_weights else None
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

    def needs_weight(self, evidence: str) -> ValueError:
        """The error for training rows that have come without their weights or offset."""
        return ValueError(
            f"pass the weight= (with any class weights) or offset= that this {self.library} model "
            f"was trained with: these rows {evidence}. To judge them as they are, pass weight=1"
        )

    def needs_offset(self, evidence: str) -> ValueError:
        """The error for a model that adds to an offset."""
        way_on = f"pass the offset= that this {self.library} model adds to"
        return ValueError(f"{way_on}: {evidence}. If it has none, pass offset=0")

    def refusal(self, what: str, why: str) -> ValueError:
        """The error for something that cannot be analysed exactly."""
        return ValueError(f"cannot analyse {self.library}'s {what}: {why}")


def unfitted(model: object) -> ValueError:
    """The error for a model that has no trees yet."""
    return ValueError(f"the {type(model).__name__} is not fitted")
