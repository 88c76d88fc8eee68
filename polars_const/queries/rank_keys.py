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
from polars_const.groups.columns import stored
from polars_const.judging.interval import BySegment
from polars_const.judging.scope import Scope
from polars_const.judging.scored import Duel, Prediction
from polars_const.judging.skill import Skill, skill_of
from polars_const.per_group import checks
from polars_const.queries.reading import Reader, refuse_training_on_data, spilling_scans
from polars_const.splits.scheme import Folds, scheme_of
from polars_const.support.progress import track
from polars_const.tables.candidates import as_offsets, forms_to_read, forms_to_try
from polars_const.tables.frames import Data, pick
from polars_const.tables.rows import By, Key, Names, listed_keys, only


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
    candidates = listed_keys("keys", keys)
    if not candidates:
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
        to_offset = partial(as_offsets, loss)
        reader = Reader(y=y, losses=[loss], weight=weight, offset=pred, to_offset=to_offset)
    names = {str(key): str(key) for key in candidates}
    types = pick(data if train is None else train, names).collect_schema()
    forms = [form for key in candidates for form in forms_to_read(key, types[str(key)])]

    with spilling_scans(data, train):
        # Read and split. Each candidate chooses a prior, even where `by` is empty.
        all_keys = [*recipe.keys, *forms]
        split = reader.split(data, train, keys=all_keys, scheme=scheme, chooses_prior=True)

        # Hold out, and compare each candidate with `by` alone.
        ranking = _Ranking(Holdout(split, recipe, scheme), loss)
        lines = []
        for key in track(candidates, "Ranking", len(candidates)):
            own_forms = forms_to_try(key, types[str(key)], split.train)
            tried = [ranking.line(form) for form in own_forms]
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
        judged = self._base.rows.height if recent is None else np.count_nonzero(recent)
        scored = len(self._scope.outcomes)
        return {
            "rows": pl.lit(scored, pl.Int64),
            "skipped_rows": pl.lit(int(judged) - scored, pl.Int64),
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
