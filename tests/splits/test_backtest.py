"""Backtests: each row's constant is what `fit` would have given at its cutoff."""

from datetime import date, datetime

import numpy as np
import polars as pl
import pytest

import polars_const as const

FOLDS = const.forward("ds", cutoff="cutoff")


def backtest(history, cutoffs, horizon):
    """A row for each row of the history that is up to `horizon` after a cutoff."""
    pairs = history.join(pl.DataFrame({"cutoff": cutoffs}), how="cross")
    return pairs.filter((pl.col("ds") - pl.col("cutoff")).is_between(1, horizon))


def test_the_constant_as_of_each_cutoff_has_no_skill():
    history = pl.DataFrame({"ds": [1, 2, 3, 4], "y": [0, 0, 9, 9]})
    cv = backtest(history, [1, 2], 2).with_columns(model=0)
    table = const.report(cv, "y", "mse", pred="model", train=history, folds=FOLDS, cluster="cutoff")
    assert table.select("rows", "skill", "fitted_rows").row(0) == (4, 0, 1.5)


@pytest.mark.parametrize("name", ["mse", "mae", "poisson", "accuracy", "cross_entropy"])
@pytest.mark.parametrize("window", [None, 3])
def test_the_constants_equal_a_loop_over_the_cutoffs(name, window, sample):
    history = sample(const.loss(name), rows=400).with_columns(ds=pl.int_range(400) % 20)
    options, parts = {"by": ["a", "b"], "weight": "w", "prior": 1.5}, []
    for [cutoff], rows in backtest(history, [5, 8, 9, 15], 4).group_by("cutoff"):
        known = history.filter(pl.col("ds").is_between(cutoff - (window or 99), cutoff, "right"))
        base = const.fit(known, "y", name, **options)
        parts.append(rows.with_columns(loop=base.predict(rows)))
    folds = const.forward("ds", window=window, cutoff="cutoff")
    options |= {"pred": "loop", "train": history, "folds": folds, "segments": "cutoff"}
    table = const.report(pl.concat(parts), "y", name, **options)
    assert table["skill"].to_list() == pytest.approx([0] * 5, abs=1e-12)


@pytest.mark.parametrize("name", ["mse", "mae"])
def test_no_outcome_after_a_cutoff_moves_its_constants_or_its_prior(name, sample):
    history = sample(const.loss(name), rows=400).with_columns(ds=pl.int_range(400) % 20)
    cv, rng = backtest(history, [3, 6, 9, 12], 5), np.random.default_rng(0)

    def figures(train, cutoff):
        rows = cv.with_columns(y=pl.when(cutoff=cutoff).then("y"))  # so `prior` is this cutoff's
        table = const.report(rows, "y", name, by=["a", "b"], weight="w", train=train, folds=FOLDS)
        return table.select("score", "prior").row(0)

    for cutoff in (3, 6, 9, 12):
        past, noise = pl.col("ds") <= cutoff, pl.Series(rng.lognormal(3, size=400))
        changed = history.with_columns(pl.when(past).then(x).otherwise(noise) for x in "yw")
        shuffled = changed.sample(fraction=1, shuffle=True, seed=cutoff)
        assert figures(shuffled, cutoff) == pytest.approx(figures(history, cutoff), rel=1e-13)


def test_a_cutoff_may_be_a_date_where_the_times_have_hours():
    history = pl.DataFrame({"ds": [datetime(2020, 1, 1), datetime(2020, 1, 1, 9)], "y": [2, 100]})
    cv = pl.DataFrame({"ds": [datetime(2020, 1, 2)], "cutoff": [date(2020, 1, 1)], "y": [5]})
    assert const.report(cv, "y", "mae", train=history, folds=FOLDS)["score"].item() == 3


HISTORY = pl.DataFrame({"ds": [1, 2, 3], "y": [1, 2, 3]})


@pytest.mark.parametrize(
    ("cutoffs", "train", "message"),
    [
        ([0, 1, 2], None, "a cutoff needs train"),
        ([0, 2, 2], HISTORY, "a time after its cutoff, got 2 for 2"),
        ([0, None, 2], HISTORY, "'cutoff' has a null"),
        ([0, 0, 0], HISTORY, "no target at or before the cutoff 0"),
        ([0, 1, 2], HISTORY, "no target at or before the cutoff 0"),
        ([0, 1, 2], HISTORY.drop("ds"), "no column 'ds'"),
        ([0, 1, 2], const.fit(HISTORY, "y", "mse"), "must be rows"),
    ],
)
def test_bad_input(cutoffs, train, message):
    cv = HISTORY.with_columns(cutoff=pl.Series(cutoffs))
    with pytest.raises(ValueError, match=message):
        const.report(cv, "y", "mse", train=train, folds=FOLDS)


def test_a_cutoff_takes_no_gap():
    with pytest.raises(ValueError, match="leave out blocks and gap"):
        const.forward("ds", gap=3, cutoff="cutoff")
