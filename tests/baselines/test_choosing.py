"""Choosing among candidates by held-out loss."""

import math

import numpy as np
import polars as pl
import pyarrow as pa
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


def test_single_observations_within_a_repeated_key_are_no_table_of_totals():
    row = pl.int_range(60)
    ratings = pl.select(user=row // 6, film=row % 6, stars=row // 6 + row % 2, years=1e6)
    assert const.fit(ratings, "stars", "mse", by=["user", "film"]).prior < 1
    with pytest.raises(ValueError, match="no group has a second row"):
        const.fit(ratings, "stars", "mse", by=["user", "film"], weight="years")


@pytest.mark.parametrize("loss", ["log_loss", "poisson", "cross_entropy"])
def test_one_event_makes_no_group_certain_of_having_none(loss):
    row = pl.int_range(3000)
    data = pl.select(a=row % 5, b=row % 7, y=(row == 17).cast(pl.Int8))
    assert const.fit(data, "y", loss, by=["a", "b"]).prior == math.inf


def test_what_lies_under_a_null_target_moves_no_fold():
    rng = np.random.default_rng(0)
    data = pl.DataFrame({"group": rng.integers(9, size=90), "half": [0, 1] * 45})
    y = rng.normal(size=90) + data["group"].to_numpy() / 4
    is_null = rng.random(90) < 0.3

    def constants(beneath):
        target = pl.Series(pa.array(np.where(is_null, beneath, y), mask=is_null))
        return const.out_of_fold(data.with_columns(y=target), "y", "mse", by="group", folds="half")

    assert constants(-9.0).equals(constants(9.0))
