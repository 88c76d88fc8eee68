"""The ranking of keys, and what a model has missed."""

import numpy as np
import polars as pl
import pytest

import polars_const as const


@pytest.fixture(scope="module")
def simulated():
    rng, rows = np.random.default_rng(3), 20_000
    used, missed, noise = rng.normal(size=(3, rows))
    shop = rng.integers(300, size=rows)
    model = 2 * used + rng.normal(size=300)[shop]
    columns = {"used": used, "missed": missed, "noise": noise, "shop": shop.astype(str)}
    data = pl.DataFrame({**columns, "model": model, "y": model + missed + rng.normal(size=rows)})
    return data.with_columns(id=pl.int_range(rows).cast(pl.String), t=pl.int_range(rows) % 6)


@pytest.mark.parametrize("name", ["mse", "mae"])
@pytest.mark.parametrize("how", ["folds", "train", "forward", "cluster"])
def test_the_feature_that_a_model_omits_comes_first(simulated, name, how):
    options = {
        "folds": {},
        "train": {"train": simulated[10_000:]},
        "forward": {"folds": const.forward("t")},
        "cluster": {"cluster": "shop"},
    }[how]
    keys = ["id", "noise", "used", "missed", "shop"]
    table = const.rank_keys(simulated[:10_000], "y", name, keys, pred="model", **options)
    assert table.row(0)[:2] == ("missed", 10)
    assert table["skill"][0] > 0.25
    assert (table["skill"].abs() <= 3 * table["skill_se"] + 1e-3)[1:].all()


def test_a_candidate_has_the_skill_of_its_report(simulated):
    table = const.rank_keys(simulated, "y", "mae", ["shop", "used"], cluster="t")
    assert table["key"].to_list() == ["used", "shop"]
    for line, key in zip(table.rows(), (const.bins("used", 10), "shop"), strict=True):
        expected = const.report(simulated, "y", "mae", by=key, cluster="t")
        assert line[2:] == pytest.approx(expected.select("skill", "skill_se").row(0), 1e-12)


def test_a_useless_key_costs_a_good_one_nothing(simulated):
    table = const.rank_keys(simulated, "y", "mse", ["noise", "id", "missed"], by="shop")
    assert table["key"][0] == "missed"
    assert (table["skill"].abs() < 1e-3)[1:].all()


@pytest.mark.parametrize("sign", [1, -1])
def test_rare_values_on_either_side_of_a_common_one_are_found(sign):
    x = np.array([*range(-40, 0), *[0] * 920, *range(1, 41)]) / 2
    data = pl.DataFrame({"x": sign * x, "y": 100 * (x < 0)})
    assert const.rank_keys(data, "y", "mse", "x")["skill"].item() == 1
