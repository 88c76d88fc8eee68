"""Offsets, bins and the ranking of keys."""

import math
from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
from test_baselines import LOSSES, assert_close, sample

import polars_const as const

LINKED = [loss for loss in LOSSES if loss.definition.link and not loss.definition.on_labels]
each_linked = pytest.mark.parametrize("loss", LINKED, ids=str)


def policies(rows=3000, seed=0):
    rng = np.random.default_rng(seed)
    area, years = rng.integers(40, size=rows), rng.uniform(0.1, 3, rows)
    claims = rng.poisson(years * 0.03 * (area % 7))
    data = pl.DataFrame({"zone": area % 3, "area": area, "years": years, "claims": claims})
    return data.with_columns(rate=claims / years, log_years=np.log(years))


@pytest.mark.parametrize("prior", [0, 30, "auto"])
def test_an_offset_of_log_exposure_equals_rates_weighted_by_exposure(prior):
    data, options = policies(), {"by": ["zone", "area"], "prior": prior}

    def results(y, **how):
        base = const.fit(data, y, "poisson", **how, **options)
        return base.predict(data), const.out_of_fold(data, y, "poisson", **how, **options)

    for counts, rates in zip(
        results("claims", offset="log_years"), results("rate", weight="years"), strict=True
    ):
        assert_close(counts, rates * data["years"])


@pytest.mark.parametrize("name", ["poisson", "gamma", "log_loss"])
def test_intercepts_equal_a_glm_with_one_factor(name):
    rng = np.random.default_rng(1)
    g, offset, w = rng.integers(4, size=500), rng.normal(size=500), rng.uniform(1, 2, 500)
    mean = np.exp(offset + g / 3)
    y, family = {
        "poisson": (rng.poisson(mean), sm.families.Poisson()),
        "gamma": (rng.gamma(2, mean / 2), sm.families.Gamma(sm.families.links.Log())),
        "log_loss": (rng.binomial(1, mean / (1 + mean)), sm.families.Binomial()),
    }[name]
    glm = sm.GLM(y, np.eye(4)[g], family, offset=offset, var_weights=w).fit(tol=1e-13)
    data = pl.DataFrame({"g": g, "y": y, "w": w, "o": offset})
    base = const.fit(data, "y", name, by="g", weight="w", offset="o")
    np.testing.assert_allclose(base.table["constant"], glm.params, atol=1e-7)
    np.testing.assert_allclose(base.predict(data), glm.fittedvalues, rtol=1e-7)
    np.testing.assert_allclose(base.predict(data, raw=True), offset + glm.params[g], atol=1e-7)


@each_linked
@pytest.mark.parametrize("prior", [0, 3])
def test_zero_offsets_change_no_prediction(loss, prior):
    data = sample(loss).with_columns(o=0.0)
    options = {"by": ["a", "b"], "weight": "w", "prior": prior}

    def results(**offset):
        base = const.fit(data, "y", loss, **options, **offset)
        yield from (base.predict(data), base.predict(data, raw=True), base.table["score"])
        yield const.out_of_fold(data, "y", loss, **options, **offset)

    for found, expected in zip(results(offset="o"), results(), strict=True):
        assert_close(found, expected, abs_tol=1e-12)


@each_linked
def test_held_out_intercepts_are_the_verbs_on_the_other_folds(loss):
    data = sample(loss).with_columns(o=pl.int_range(pl.len()).sin() / 3)
    options = {"by": "a", "weight": "w", "offset": "o", "folds": "fold", "prior": 0}
    other = pl.when(pl.col("fold") != 1).then("y")
    raw = const.intercept(other, loss, weight="w", offset="o").over("a") + pl.col("o")
    expected = loss.definition.link.inverse(data.select(raw).to_series().to_numpy())
    found = const.out_of_fold(data, "y", loss, **options)
    inside = (data["fold"] == 1).to_numpy()
    np.testing.assert_allclose(found.to_numpy()[inside], expected[inside], rtol=1e-9)
    line = const.report(data, "y", loss, **options).row(0, named=True)
    assert line["score"] == pytest.approx(
        data.select(const.score("y", loss, pl.lit(found), weight="w")).item()
    )


@pytest.mark.parametrize("name", ["poisson", "log_loss", "exponential"])
@pytest.mark.parametrize("prior", [1e-6, 5, math.inf, "auto"])
def test_any_positive_prior_keeps_a_segment_with_no_events_finite(name, prior):
    data = pl.DataFrame(
        {"g": [0, 1, 2] * 10, "y": [0, 1, 0, 0, 1, 1] * 5, "o": np.linspace(-9, 3, 30)}
    )
    assert const.fit(data, "y", name, by="g", offset="o").table["constant"][0] == -math.inf
    assert (
        const.fit(data, "y", name, by="g", offset="o", prior=prior)
        .table["constant"]
        .is_finite()
        .all()
    )


def test_a_flat_rate_has_no_skill_given_the_exposure():
    data = policies(20_000).with_columns(flat=0.09 * pl.col("years"))
    assert const.report(data, "claims", "poisson", pred="flat")["skill"].item() > 0.04
    given = const.report(data, "claims", "poisson", pred="flat", offset="log_years")
    assert abs(given["skill"].item()) < 1e-3


def test_bins_are_fitted_once_and_kept(tmp_path):
    rng = np.random.default_rng(2)

    def draw(low):
        x = rng.uniform(low, 10, 2000)
        return pl.DataFrame({"x": x, "y": x + rng.normal(size=2000)})

    train, test, key = draw(0), draw(5), const.bins("x", 10)
    const.fit(train, "y", "mse", by=key).save(tmp_path / "base")
    base = const.load(tmp_path / "base")
    assert base.table["rows"].to_list() == [200] * 10
    assert (base.predict(test) - test["x"]).abs().max() < 0.8
    for fitted in (train, base):
        table = const.report(test, "y", "mse", by=key, segments=key, train=fitted, prior=0)
        assert table["skill"][0] > 0.8
        assert set(table["x"][1:]) < set(base.table["x"])


@pytest.mark.parametrize(
    ("x", "edges", "expected"),
    [
        ([1, 2, 3, 100], [2, 10], {"(-inf, 2]": 2, "(2, 10]": 1, "(10, inf)": 1}),
        ([1.0, math.inf, None, math.nan], [1], {"(-inf, 1]": 1, "(1, inf)": 1, None: 2}),
        ([0] * 8 + [1, 2], 4, {"(-inf, 0]": 8, "(0, inf)": 2}),
        ([1, 2] + [9] * 8, 4, {"(-inf, 2]": 2, "(2, inf)": 8}),
        ([7, 7], 3, {"(-inf, inf)": 2}),
        (
            [1 / 3, 0.3333334, 1],
            3,
            {"(-inf, 0.3333333]": 1, "(0.3333333, 0.3333334]": 1, "(0.3333334, inf)": 1},
        ),
        (pl.Series([0.1, 0.7, 0.9], dtype=pl.Float32), [0.1], {"(-inf, 0.1]": 1, "(0.1, inf)": 2}),
        (
            [date(2020, 1, 1), date(2021, 1, 1)],
            2,
            {"(-inf, 2020-01-01]": 1, "(2020-01-01, inf)": 1},
        ),
    ],
)
def test_ranges_are_readable_and_in_order(x, edges, expected):
    table = const.best_by(pl.DataFrame({"x": x, "y": 0}), "y", "mse", by=const.bins("x", edges))
    assert table.select("x", "rows").rows() == [*expected.items()]


def test_edges_follow_the_weights_and_ignore_the_targets():
    data = pl.DataFrame({"x": [1, 2, 3, 4], "y": [None, 1, 1, 1], "w": [5, 1, 1, 1]})
    table = const.fit(data, "y", "mse", by=const.bins("x", 2), weight="w").table
    assert table.select("x", "rows").rows() == [("(-inf, 1]", 0), ("(1, inf)", 3)]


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


DATA = pd.DataFrame(
    {"y": [0.0, 1, 1, 0], "g": [*"abab"], "p": [0.0, 0.5, 0.5, 1], "o": [1, 2, 3, -np.inf]}
)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: const.fit(DATA, "y", "msle", offset="p"), "msle: has no link, so no .*offset"),
        (lambda: const.report(DATA, "g", "cross_entropy", offset="p"), "takes no offset"),
        (lambda: const.fit(DATA, "y", "poisson", offset="o"), "offset must be finite.* got -inf"),
        (lambda: const.out_of_fold(DATA.assign(o=5000), "y", "poisson", offset="o"), "log scale"),
        (lambda: const.fit(DATA, "y", "mse", offset="g"), "offset must be numeric"),
        (
            lambda: const.fit(DATA, "y", "mse", offset="p").predict(DATA.assign(p=np.nan)),
            "needs an offset",
        ),
        (lambda: const.fit(DATA, "y", "brier").predict(DATA, raw=True), "has no link"),
        (lambda: const.fit(DATA, "y", "mse", by=const.bins("g", 2)), "numbers or times, but 'g'"),
        (lambda: const.bins("p", 1), "a count from 2"),
        (lambda: const.bins("p", [2, 1]), "rising order"),
        (
            lambda: const.fit(DATA, "y", "mse", by=const.bins("p", [date(2020, 1, 1)])),
            "need a Date",
        ),
        (lambda: const.report(DATA, "y", "mse", by=const.bins("y", 2)), "must not hold the target"),
        (
            lambda: const.rank_keys(DATA, "y", "log_loss", "g", pred="p"),
            "edge of the domain, got 0",
        ),
        (lambda: const.rank_keys(DATA, "y", "poisson", "g", pred="o"), "pred must be >= 0"),
        (lambda: const.rank_keys(DATA, "y", "brier", "g", pred="p"), "has no link"),
        (lambda: const.rank_keys(DATA, "y", "mse", []), "at least one key"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()
