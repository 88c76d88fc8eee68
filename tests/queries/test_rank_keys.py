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
    row = pl.int_range(rows)
    return data.with_columns(id=row.cast(pl.String), t=row % 6, day=row % 30)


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
    table = const.rank_keys(simulated, "y", "mae", ["shop", "used"], cluster="day")
    assert table["key"].to_list() == ["used", "shop"]
    for line, key in zip(table.rows(), (const.bins("used", 10), "shop"), strict=True):
        expected = const.report(simulated, "y", "mae", by=key, cluster="day")
        assert line[2:] == pytest.approx(expected.select(table.columns[2:]).row(0), 1e-12)


def test_a_useless_key_costs_a_good_one_nothing(simulated):
    table = const.rank_keys(simulated, "y", "mse", ["noise", "id", "missed"], by="shop")
    assert table["key"][0] == "missed"
    assert (table["skill"].abs() < 1e-3)[1:].all()


@pytest.mark.parametrize("sign", [1, -1])
def test_rare_values_on_either_side_of_a_common_one_are_found(sign):
    x = np.array([*range(-40, 0), *[0] * 920, *range(1, 41)]) / 2
    data = pl.DataFrame({"x": sign * x, "y": 100 * (x < 0)})
    assert const.rank_keys(data, "y", "mse", "x")["skill"].item() == 1


@pytest.mark.parametrize("dtype", [pl.Int64, pl.Float64])
def test_whole_numbers_may_be_ids(dtype):
    row = pl.int_range(400)
    data = pl.select(store=(row // 2 * 2 % 40 + row % 2).cast(dtype), y=10 * (row % 2))
    table = const.rank_keys(data, "y", "mse", "store", folds=3)
    assert table.select("key", "groups", "skill").rows() == [("store", 40, 1)]


def test_one_overall_correction_is_not_blamed_on_a_key():
    rng = np.random.default_rng(0)
    data = pl.DataFrame({"y": rng.random(4000) < 0.11, "k": rng.integers(5, size=4000), "p": 0.5})
    table = const.rank_keys(data, "y", "log_loss", "k", pred="p")
    assert abs(table["skill"].item()) < 0.002
    corrected = const.out_of_fold(data, "y", "log_loss")
    gain = data.select(const.skill("y", "log_loss", pl.lit(corrected), baseline="p")).item()
    assert table["overall_skill"].item() == pytest.approx(gain)


def test_rows_with_a_probability_of_0_are_skipped():
    rng, k = np.random.default_rng(0), np.arange(2000) % 2
    data = pl.DataFrame({"y": rng.random(2000) < 0.2 + k / 2, "k": k, "f": np.arange(2000) % 5})
    data = data.with_columns(p=pl.Series(np.where(rng.random(2000) < 0.2, 0, 0.4)))
    found, expected = (
        const.rank_keys(rows, "y", "log_loss", "k", pred="p", folds="f")["skill"].item()
        for rows in (data, data.filter(pl.col("p") > 0))
    )
    assert found == pytest.approx(expected)
    assert found > 0.1
    counts = const.rank_keys(data, "y", "log_loss", "k", pred="p").select("rows", "skipped_rows")
    assert counts.row(0) == ((data["p"] > 0).sum(), (data["p"] == 0).sum())


def test_each_date_may_have_an_effect_of_its_own():
    rng, day = np.random.default_rng(0), np.arange(4000, dtype=np.int32) % 200
    data = pl.DataFrame({"day": day, "y": rng.normal(size=200)[day] + rng.normal(size=4000)})
    table = const.rank_keys(
        data.with_columns(date=pl.col("day").cast(pl.Date)), "y", "mse", ["day", "date"]
    )
    assert table["groups"].to_list() == [200, 200]
    assert table["skill"][0] == table["skill"][1] > 0.4


def test_an_offset_takes_away_the_skill_of_a_key_that_only_knows_the_exposure():
    years = np.arange(4000) % 4 + 1
    claims = np.random.default_rng(0).poisson(years)
    data = pl.DataFrame({"y": claims, "years": years, "log_years": np.log(years)})
    assert const.rank_keys(data, "y", "poisson", "years")["skill"].item() > 0.2
    given = const.rank_keys(data, "y", "poisson", "years", offset="log_years")
    assert abs(given["skill"].item()) < 0.002
