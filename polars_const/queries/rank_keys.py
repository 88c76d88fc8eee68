"""Which keys make a better constant, and what a model has missed."""

from dataclasses import dataclass
from functools import partial
from typing import Unpack

import numpy as np
import polars as pl

from polars_const import catalogue
from polars_const.baselines.baseline import Baseline
from polars_const.baselines.held_out import HeldOut
from polars_const.baselines.holdout import Holdout
from polars_const.baselines.learner import Recipe
from polars_const.baselines.scoring import to_score
from polars_const.catalogue import Loss, LossLike, Params
from polars_const.groups.columns import Array, ByRow, pieces, stored
from polars_const.judging.interval import BySegment
from polars_const.judging.scope import Scope
from polars_const.judging.scored import Duel, Prediction
from polars_const.judging.skill import Skill, skill_of
from polars_const.per_group import checks, numeric
from polars_const.queries.reading import Reader, refuse_training_on_data, spilling_scans
from polars_const.splits.scheme import Folds, scheme_of
from polars_const.support.progress import track
from polars_const.tables.bins import Bins, can_bin
from polars_const.tables.frames import Data, pick
from polars_const.tables.rows import By, Key, Names, Rows, listed_keys, only

MAX_VALUES = 20  # a number or a time with more values than this is cut into bins
BINS = 10  # enough to follow a curve, and few enough to leave each bin many rows
FIRST_ROWS = 1000  # these mostly show that a column has many values, or fractions


def rank_keys(
    data: Data,
    y: str,
    loss: LossLike,
    keys: By,
    *,
    pred: str | None = None,
    by: By = None,
    weight: str | None = None,
    offset: str | None = None,
    train: Data = None,
    folds: Folds = 5,
    cluster: Names = None,
    seed: int = 0,
    **params: Unpack[Params],
) -> pl.DataFrame:
    """For each candidate key, the held-out skill of `by` plus that key against `by` alone.

    Gives `key`, `groups`, `skill`, `skill_se`, `skill_lower` and `skill_upper`, best first, and the
    `rows` that were scored and the `skipped_rows`. Each candidate gets a prior of its own. The
    arguments are those of `report`, and:

    Args:
        keys: The candidates. A number or time with more than 20 values is cut into 10 bins. Whole
            numbers and times may have an effect for each value, so they are also tried as they
            are, and the better form is listed.
        pred: A model's predictions, which take the place of `offset`. Both sides are then
            corrections on top of the model, so the table shows what it has missed. The column
            `overall_skill` is what one correction for all rows gains. No correction can move a
            probability of 0 or 1, or a rate of 0, so such rows are skipped.

    >>> row = pl.int_range(60)
    >>> data = pl.select(shop=row % 2, till=row % 3, sales=10 * (row % 2) + row % 7)
    >>> rank_keys(data, "sales", "mse", ["till", "shop"])["key"].to_list()
    ['shop', 'till']
    """
    # Check the arguments.
    loss = catalogue.loss(loss, **params)
    listed = listed_keys("keys", keys)
    if not listed:
        raise ValueError("rank_keys needs at least one key")
    if isinstance(train, Baseline):
        raise ValueError("rank_keys fits each candidate, so train must be rows, not a Baseline")
    recipe = Recipe.of(listed_keys("by", by), "auto")  # candidates nest within `by`: no crossing
    scheme = scheme_of(folds, cluster, seed)
    refuse_training_on_data(data, train, scheme)
    reader = Reader(y=y, losses=[loss], weight=weight, offset=offset)
    if pred is not None:
        checks.check_link(loss, "corrections to pred", offset=True)
        checks.check_types(loss, pick(data, {"y": y, "pred": pred}).collect_schema())
        to_offset = partial(_as_offsets, loss)
        reader = Reader(y=y, losses=[loss], weight=weight, offset=pred, to_offset=to_offset)
    candidates = _candidates(listed, data if train is None else train)
    forms = [form for candidate in candidates for form in candidate.forms_to_read()]

    with spilling_scans(data, train):
        # Read and split. Each candidate chooses a prior, even where `by` is empty.
        all_keys = [*recipe.keys, *forms]
        split = reader.split(data, train, keys=all_keys, scheme=scheme, chooses_prior=True)

        # Hold out, and compare each candidate with `by` alone.
        ranking = _Ranking(Holdout(split, recipe, scheme), loss)
        lines = []
        for candidate in track(candidates, "Ranking", len(candidates)):
            tried = [ranking.line(form) for form in candidate.forms_to_try(split.train)]
            lines.append(_best_first(tried).head(1))
        table = _best_first(lines)
        if pred is not None:
            table = table.with_columns(overall_skill=pl.lit(ranking.overall_skill(), pl.Float64))
        return table.with_columns(**ranking.counts())


def _best_first(lines: list[pl.DataFrame]) -> pl.DataFrame:
    skill = pl.col("skill").fill_nan(None)
    return pl.concat(lines).sort(skill, descending=True, nulls_last=True, maintain_order=True)


class _Ranking:
    """Measures what one more key adds to the held-out constants per `by`."""

    def __init__(self, holdout: Holdout, loss: Loss) -> None:
        self._holdout = holdout
        self._loss = loss
        self._base = holdout.held_out(loss)
        self._scope = Scope(held=self._base, scheme=holdout.scheme)
        self._scope.require_constants()
        self._rows = self._scope.scored_rows([loss], self._base.rows.keys([]))
        self._without_key = self._scored(self._base)

    def line(self, key: Key) -> pl.DataFrame:
        """The row of the ranking for one form of a candidate."""
        base, extended = self._holdout.with_key(self._base, key)
        with_key = self._scored(extended)
        without_key = self._without_key
        if self._holdout.scheme.depends_on_groups(self._holdout.split.mode):
            without_key = self._scored(base)  # the key may have moved rows to other folds
        sample = self._rows.sample
        duel = Duel(score=with_key.score, baseline_score=without_key.score, weight=sample.weight)
        movement = self._rows.movement(with_key.prediction, without_key.prediction, duel)
        skill = Skill.of([self._loss], sample, duel, movement)
        columns = {
            "key": [str(key)],
            "groups": [extended.groups.count],
            "skill": skill.value,
            "skill_se": pl.Series(skill.standard_error, nan_to_null=True),
            "skill_lower": pl.Series(skill.interval.lower, nan_to_null=True),
            "skill_upper": pl.Series(skill.interval.upper, nan_to_null=True),
        }
        return pl.DataFrame(columns)

    def overall_skill(self) -> float | None:
        """The skill of one held-out correction for all rows, over no correction."""
        corrections = self._base.constants.overall
        zeros = pl.zeros(len(corrections), eager=True)
        skill = skill_of(self._rows.sample, self._score_of(corrections), self._score_of(zeros))
        overall: float | None = skill.item()
        return overall

    def counts(self) -> dict[str, pl.Expr]:
        """The columns `rows` and `skipped_rows`. History, going forward in time, is in neither."""
        recent = self._scope.recent
        candidates = self._base.rows.height if recent is None else np.count_nonzero(recent)
        scored = len(self._scope.outcomes)
        return {
            "rows": pl.lit(scored, pl.Int64),
            "skipped_rows": pl.lit(int(candidates) - scored, pl.Int64),
        }

    def _scored(self, held: HeldOut) -> "_Scored":
        prediction = [stored(held.to_score(self._scope.scored, self._scope.outcomes))]
        return _Scored(prediction=prediction, score=self._rows.score(prediction))

    def _score_of(self, constant_by_fold: pl.Series) -> BySegment:
        fold = only(self._scope.scored, self._base.folds.of_row)
        column = to_score(self._loss, constant_by_fold, fold, self._scope.outcomes)
        return self._rows.score([column])


@dataclass(frozen=True, kw_only=True)
class _Scored:
    """Some constants as a prediction of the scored rows, and its score."""

    prediction: Prediction
    score: BySegment


@dataclass(frozen=True, kw_only=True)
class _Candidate:
    """A key to rank, and the type of its column."""

    key: Key
    dtype: pl.DataType

    @property
    def bins(self) -> Bins | None:
        """Its bins, if it is a number or a time that the user has not cut already."""
        if isinstance(self.key, str) and can_bin(self.dtype):
            return Bins(self.key, BINS)
        return None

    def forms_to_read(self) -> list[Key]:
        """The floats that are read for bins can stand for any values but wide integers."""
        if self.bins is None:
            return [self.key]
        return [self.bins, self.key] if self.dtype.is_integer() else [self.bins]

    def forms_to_try(self, rows: Rows) -> list[Key]:
        """The forms in which it is ranked: in bins, as it is, or both."""
        if self.bins is None:
            return [self.key]
        _, values = rows.numbers(self.bins)
        if not _has_many_values(values):
            return [self.key]
        return [self.bins] if _has_fractions(values) else [self.bins, self.key]


def _candidates(keys: list[Key], table: Data) -> list[_Candidate]:
    names = {str(key): str(key) for key in keys}
    types = pick(table, names).collect_schema()
    return [_Candidate(key=key, dtype=types[str(key)]) for key in keys]


def _in_pieces(values: ByRow) -> list[Array]:
    """A column in pieces, of which the first is short."""
    return [values[part] for part in (slice(FIRST_ROWS), *pieces(FIRST_ROWS, len(values)))]


def _has_many_values(values: ByRow) -> bool:
    seen = np.empty(0)
    for piece in _in_pieces(values):
        seen = np.union1d(seen, piece[~np.isnan(piece)])
        if len(seen) > MAX_VALUES:
            return True
    return False


def _has_fractions(values: ByRow) -> bool:
    return any((piece > np.floor(piece)).any() for piece in _in_pieces(values))


def _as_offsets(loss: Loss, pred: pl.Series) -> pl.Series:
    """A model's predictions on the link scale.

    No correction can move one on the edge of the domain, such as a probability of 0. Its row would
    have the same loss on both sides, 0 or infinite, so it becomes null and is skipped.
    """
    values = pred.to_numpy()
    numeric.check(loss, "pred", values)
    raw = pl.Series(numeric.link_of(loss).apply(values))
    is_on_edge = raw.is_infinite() & pred.is_finite()
    return raw.set(pred.is_null() | is_on_edge, None)
