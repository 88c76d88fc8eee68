"""A fitted model, in terms that do not depend on its library. `libraries/` has the subclasses.

A boosted model's raw prediction is its *origin* plus one leaf of each tree. Its *start* is the raw
prediction before any step: the origin, plus what has been *folded* into the first round's leaves.
LightGBM has no origin, and folds all of its start. `refit` folds its change to the start, and never
touches the origin: exporters and further training may take that from the model's parameters.
"""

import copy
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar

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
from polars_const.trees.records import Folded, Reading, Sample, Split, Targets, Tree

# Libraries compute Hessians in float32, where those of confident rows lose most of their digits.
# So a leaf's sum may be off by this share of itself, plus this share of the whole tree's.
LEAF_TOLERANCE = 1e-4
TREE_TOLERANCE = 1e-7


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
        if self.obstacle:
            return []
        noted_rates = self.note.rates if self.note else {}
        trees = []
        for tree in self.read_trees():
            rate = noted_rates.get(digest(tree.leaf_values), tree.rate)
            trees.append(tree._replace(rate=rate))
        return trees

    @property
    def rounds(self) -> int:
        """The number of rounds. In a forest, each tree is one."""
        return self.trees[-1].round + 1 if self.trees else 0

    @property
    def predicts_shares(self) -> bool:
        """Whether it is a tree or a forest of classes, whose leaves hold each class's share."""
        return bool(self.classes) and not self.boosted

    def rates(self, given: Rates | None) -> list[float | None]:
        """Each tree's learning rate: its share of the user's for its round, or else its own."""
        if given is None:
            return [tree.rate for tree in self.trees]
        if not self.boosted:
            raise ValueError("learning_rate needs a boosted model")
        rates = np.asarray(given)
        are_numbers = rates.dtype.kind in "iuf" and rates.shape in ((), (self.rounds,))
        if not (are_numbers and (np.isfinite(rates) & (rates > 0)).all()):
            rule = f"a positive number, or one for each of the {self.rounds} rounds"
            raise ValueError(f"learning_rate must be {rule}, got {given!r}")
        shares = np.broadcast_to(rates / self.parallel, self.rounds)
        return [float(shares[tree.round]) for tree in self.trees]

    @property
    def note_on_start(self) -> Note | None:
        """The note of `refit`, unless the first tree has been replaced since."""
        if self.note is None or not self.trees:
            return None
        first_noted = next(iter(self.note.rates))
        return self.note if digest(self.trees[0].leaf_values) == first_noted else None

    @property
    def note_on_leaves(self) -> Note | None:
        """The note of `refit`, unless any tree has been replaced or added since."""
        note = self.note_on_start
        if note is None or any(digest(tree.leaf_values) not in note.rates for tree in self.trees):
            return None
        return note

    @cached_property
    def objective(self) -> Objective:
        """What the leaves were last fitted to."""
        note = self.note_on_leaves
        if note is None or note.loss is None:
            return self.trained
        return replace(self.trained, losses=[note.loss], relative=0, huber_share=None)

    def folded(self, targets: Targets | None) -> Folded:
        """What `refit`, or else the library, has folded. The training targets may help to tell."""
        if note := self.note_on_start:
            return Folded(np.array(note.folded))
        return self.folded_in_training(targets)

    def folded_in_training(self, targets: Targets | None) -> Folded:
        """`folded`, for a model as its library trained it."""
        return Folded(np.zeros(self.outputs))

    def unfolded_start(self, offset: bool) -> Floats:
        """The start without what is folded, and without the offset if there is one."""
        if offset and self.offset_replaces_origin:
            return np.zeros(self.outputs)
        return self.origin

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
        recorded = tree.weights[tree.leaves]
        return np.allclose(sums, recorded, rtol=LEAF_TOLERANCE, atol=TREE_TOLERANCE * sums.sum())

    def counts_match(self, tree: Tree, ids: Ids, targets: Targets) -> bool:
        """Whether each leaf has as many rows as in training."""
        counted = ids if self.counts_weightless else ids[targets.used]
        if tree.counts is None or len(counted) != tree.counts[tree.leaves].sum():
            return False
        counts = sizes_of(counted, len(tree.counts))
        return np.array_equal(counts[tree.leaves], tree.counts[tree.leaves])

    def require_training_inputs(self, sample: Sample) -> None:
        """Refuse where the first tree shows a weight or an offset that the user has not given."""
        first = self.trees[0]
        if not (sample.targets.plain and self.counts_match(first, sample.ids, sample.targets)):
            return
        if not self.matches(first, sample.ids, sample.targets, sample.hessians):
            raise self.needs_weight("give the counts of its first tree, but not the weights")

    def require_refittable(self, sample: Sample) -> None:
        """Refuse a model that the best leaves for these rows would spoil."""
        if self.monotone:
            raise self.refusal("monotone constraints", "refitted leaves would not keep them")

    def class_factors(self, codes: NDArray[np.intp], weight: Floats | None) -> Floats:
        """The weight of each class, for rows with these classes and weights."""
        given = self.objective.class_weight
        if not isinstance(given, str):
            return np.array(given, float)
        weight = weight if self.balances_weights else None
        totals = np.bincount(codes, weight, minlength=len(self.classes or ()))
        even_share = totals.sum() / np.count_nonzero(totals)
        return np.asarray(even_share / np.where(totals, totals, 1))

    def convert(self, X: Matrix) -> Matrix:
        """X in a form that the library takes."""
        if not isinstance(X, pl.DataFrame):
            return X
        if not self.labelled:
            if text := [column.name for column in X if isinstance(column.dtype, TEXT)]:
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


def copy_with(whole: Fitted, *, old: Fitted, new: Fitted) -> Fitted:
    """A deep copy of an object, such as a pipeline, in which one of its parts is replaced."""
    already_copied = {id(old): new}
    return copy.deepcopy(whole, already_copied)


def unfitted(model: object) -> ValueError:
    """The error for a model that has no trees yet."""
    return ValueError(f"the {type(model).__name__} is not fitted")
