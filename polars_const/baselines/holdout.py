"""The one way to hold rows out, and to fit a baseline on the rows that are left.

1. The scheme makes a plan: which rows each fold is fitted on. With `window="auto"` it makes one for
   each window, and every fold takes the window with the least held-out loss.
2. A learner of the right kind, nested or crossed, takes on that plan.
3. The learner predicts the test rows, or fits a `Baseline` for rows that are yet to come.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from polars_const.baselines.baseline import Baseline
from polars_const.baselines.crossed.learner import crossed_learner
from polars_const.baselines.held_out import Constants, Folding, HeldOut, KeyExample
from polars_const.baselines.learner import Learner, Recipe, Task
from polars_const.baselines.nested.learner import NestedLearner
from polars_const.catalogue import Loss
from polars_const.groups.columns import ByGroup
from polars_const.groups.keys import Keys
from polars_const.groups.scattered import sizes_of
from polars_const.solvers.quantile import Quantile
from polars_const.solvers.solver import OfMoments
from polars_const.splits.forward import MAX_BLOCKS
from polars_const.splits.plans import Plan
from polars_const.splits.scheme import Request, Scheme
from polars_const.splits.split import Mode, Split
from polars_const.support.threads import cached_property
from polars_const.tables.rows import FittedKey, Key, Rows


class Holdout:
    """Constants for the test rows of a split, which never saw those rows' targets.

    Attributes:
        by: The recipe's keys, with the edges of any bins fitted.
    """

    def __init__(self, split: Split, recipe: Recipe, scheme: Scheme) -> None:
        self.split = split
        self.recipe = recipe
        self.scheme = scheme
        self.by = tuple(map(split.train.fitted, recipe.keys))
        self._learnable = split.learnable(with_test_rows=scheme.learns_from_test_rows)

    def held_out(self, loss: Loss) -> HeldOut:
        """Each test row's constant under a loss."""
        learner = self._learner(loss)
        return self._record(learner.task, learner.predict())

    def baseline(self, loss: Loss) -> Baseline:
        """The constants of a split that is for fitting only."""
        assert self.split.mode is Mode.FIT_ONLY
        return self._learner(loss).fit()

    def require_repeated_groups(self) -> None:
        """Refuse to choose a prior on training rows in which no group has a second row."""
        if self.split.mode is Mode.OUT_OF_FOLD or self.recipe.crossed:
            return
        if not self.recipe.chooses_prior:
            return
        keys = keys_that_must_repeat(self.by, self.split.train)
        groups = self._groups if len(keys) == len(self.by) else self.split.keys(keys)
        rows_per_group = sizes_of(self._learnable.select(groups.codes), groups.count)
        if self.split.mode is Mode.TRAIN_AND_TEST and rows_per_group.max(initial=0) == 1:
            test_groups = groups.codes[self.split.first_test_row :]
            if not rows_per_group[test_groups].any():  # then no prior would change a constant
                return
        refuse_single_rows(rows_per_group)

    def with_key(self, base: HeldOut, key: Key) -> tuple[HeldOut, HeldOut]:
        """The constants per `by`, which `base` holds, and those with one more key, on equal folds.

        Only the new level chooses a prior, so a useless key takes nothing from `by`.
        """
        by = (*self.by, self.split.train.fitted(key))
        groups = self.split.keys(by)
        recipe = Recipe(keys=[*by], crossed=None, prior=None)
        plans = self._plans(groups, recipe)
        folds_may_differ = self.scheme.depends_on_groups(self.split.mode)
        if folds_may_differ and not np.array_equal(plans[-1].fold, base.folds.of_row):
            on_new_folds = NestedLearner(self._task(base.loss, plans[-1]))
            base = self._record(on_new_folds.task, on_new_folds.predict())
        task = replace(self._task(base.loss, plans[-1]), recipe=recipe, by=by, groups=groups)
        upper_priors = base.constants.priors if self.by else None
        learner = NestedLearner.of(task, plans, upper_priors=upper_priors)
        return base, self._record(learner.task, learner.predict())

    @cached_property
    def _groups(self) -> Keys:
        return self.split.keys(self.by)

    @cached_property
    def _own_plans(self) -> list[Plan]:
        return self._plans(self._groups, self.recipe)

    def _plans(self, groups: Keys, recipe: Recipe) -> list[Plan]:
        request = Request(
            split=self.split,
            learnable=self._learnable,
            groups=groups.codes,
            chooses_prior=recipe.chooses_prior,
        )
        return self.scheme.plans(request)

    def _task(self, loss: Loss, plan: Plan) -> Task:
        return Task(
            loss=loss,
            recipe=self.recipe,
            scheme=self.scheme,
            by=self.by,
            split=self.split,
            groups=self._groups,
            learnable=self._learnable,
            plan=plan,
        )

    def _learner(self, loss: Loss) -> Learner:
        """The learner that the recipe asks for, with each fold's window chosen."""
        plans = self._own_plans
        task = self._task(loss, plans[-1])
        _check_cutoffs(task)
        if self.recipe.crossed:
            return crossed_learner(task, plans)
        return NestedLearner.of(task, plans)

    def _record(self, task: Task, constants: Constants) -> HeldOut:
        """A learner's constants, with what a report needs to know of their rows and folds."""
        plan = task.plan
        test_rows = slice(self.split.first_test_row, None)
        rows_per_fold = sizes_of(self._learnable.select(plan.fold), plan.count)
        fitted_rows = plan.fitted_on.sums(rows_per_fold.astype(float)) * plan.predicted
        if self.scheme.forward and len(self.split.test.counted) and not fitted_rows.any():
            time = self.scheme.forward.time
            raise ValueError(f"no block of {time!r} has earlier rows to fit a constant on")
        folds = Folding(
            of_row=plan.fold[test_rows],
            fitted_rows=fitted_rows,
            windows=plan.window,
            counted_rows=rows_per_fold if self.split.mode is Mode.OUT_OF_FOLD else None,
        )
        return HeldOut(
            loss=task.loss,
            rows=self.split.test,
            groups=Keys(task.groups.codes[test_rows], task.groups.branchings),
            folds=folds,
            constants=constants,
            examples=self._examples(),
        )

    def _examples(self) -> Sequence[KeyExample]:
        """Each key's value in the first row that counts of a separate training table."""
        train = self.split.train
        if self.split.mode is not Mode.TRAIN_AND_TEST or not len(train.counted):
            return []
        first_row = 0 if train.used is None else train.used.argmax()
        examples = []
        for key in self.by:
            codes, values = train.coded(key)
            examples.append(KeyExample(name=str(key), value=values[int(codes[first_row])]))
        return examples


def keys_that_must_repeat(by: Sequence[FittedKey], train: Rows) -> Sequence[FittedKey]:
    """The keys of which some group needs a second row, for a prior to be chosen.

    A prior that suits the broadest groups also suits finer ones of a single observation. But a row
    with a weight or an offset may be the total of very many, and then only its own level can tell.
    """
    is_weighted = train.outcomes.w is not None or train.offset is not None
    return by if is_weighted else by[:1]


def refuse_single_rows(rows_per_group: ByGroup) -> None:
    """Refuse to choose a prior for several groups of one row each, as in a table of totals."""
    if rows_per_group.max(initial=0) == 1 and rows_per_group.sum() > 1:
        raise ValueError(
            'prior="auto" is chosen on held-out rows, but no group has a second row. Give '
            "prior=0 to keep each group's own constant, or a number: the weight at which a "
            "group and its parent count equally"
        )


def _check_cutoffs(task: Task) -> None:
    """Refuse very many cutoffs, unless their constants need no fit of their own."""
    cutoffs = np.count_nonzero(task.plan.predicted)
    is_cheap = isinstance(task.loss.definition.solver, OfMoments | Quantile)
    if cutoffs > MAX_BLOCKS and (task.recipe.crossed or not is_cheap):
        limit = f"a backtest takes up to {MAX_BLOCKS} cutoffs, got {cutoffs:,}"
        raise ValueError(f"{limit}; only means and quantiles of nested keys take more")
