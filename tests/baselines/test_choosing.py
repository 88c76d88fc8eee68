"""Choosing among candidates by held-out loss."""

import math

import numpy as np
import polars as pl
import pytest

import polars_const as const
from polars_const.baselines.choosing import least_loss


def test_a_tie_goes_to_the_later_candidate():
    losses = np.array([[1, 1, 1, np.nan], [1 + 1e-15, 2, 0.5, np.nan], [2, np.nan, 0.5, np.nan]])
    assert least_loss(losses).tolist() == [1, 0, 2, 2]


def test_a_tie_goes_to_the_larger_prior():
    """Every group has the mode of all rows, so every prior has the same held-out loss."""
    data = pl.select(shop=pl.int_range(60) % 3, y=pl.int_range(60) % 10 == 0)
    assert const.fit(data, "y", "accuracy", by="shop").prior == math.inf


TOTALS = pl.DataFrame({"area": ["a", "b"], "rate": [0.3, 0.1], "years": [1e6, 1e6]})


def test_no_prior_is_chosen_on_a_table_of_totals():
    options = {"by": "area", "weight": "years"}
    with pytest.raises(ValueError, match=r"no group has a second row\. Give prior=0"):
        const.fit(TOTALS, "rate", "poisson", **options)
    with pytest.raises(ValueError, match="no group has a second row"):
        const.report(TOTALS.clone(), "rate", "poisson", train=TOTALS, **options)
    base = const.fit(TOTALS, "rate", "poisson", prior=0, **options)
    assert base.predict(TOTALS).to_list() == [0.3, 0.1]


def test_out_of_fold_a_key_that_never_repeats_is_worth_nothing():
    data = pl.DataFrame({"id": range(20), "y": range(20)})
    assert const.out_of_fold(data, "y", "mse", by="id").equals(const.out_of_fold(data, "y", "mse"))


def test_groups_that_each_lie_in_one_named_fold_give_one_prior_in_any_order():
    rng = np.random.default_rng(0)
    group = rng.integers(30, size=200)
    y = rng.normal(size=30)[group] * 0.4 + rng.normal(size=200)
    data = pl.DataFrame({"group": group, "fold": group % 5, "y": y})
    orders = [data.sample(fraction=1, shuffle=True, seed=seed) for seed in range(8)]
    assert (
        len({const.fit(rows, "y", "mse", by="group", folds="fold").prior for rows in orders}) == 1
    )


@pytest.mark.parametrize("seed", range(5))
def test_folds_dealt_by_value_do_not_make_a_key_of_noise_look_useful(seed):
    rng = np.random.default_rng(seed)
    group = rng.integers(100, size=2000)
    data = pl.DataFrame({"group": group, "fold": group % 5, "y": rng.normal(size=2000)})
    assert const.fit(data, "y", "mse", by="group", folds="fold").prior >= 32
