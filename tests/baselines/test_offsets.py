"""Constants on top of an offset, and bad offsets and bins."""

import math
from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm

import polars_const as const


def policies(rows=3000, seed=0):
    rng = np.random.default_rng(seed)
    area, years = rng.integers(40, size=rows), rng.uniform(0.1, 3, rows)
    claims = rng.poisson(years * 0.03 * (area % 7))
    data = pl.DataFrame({"zone": area % 3, "area": area, "years": years, "claims": claims})
    return data.with_columns(rate=claims / years, log_years=np.log(years))


@pytest.mark.parametrize("prior", [0, 30, "auto"])
def test_an_offset_of_log_exposure_equals_rates_weighted_by_exposure(prior, assert_close):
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
    base = const.fit(data, "y", name, by="g", weight="w", offset="o", prior=0)
    np.testing.assert_allclose(base.table["constant"], glm.params, atol=1e-7)
    np.testing.assert_allclose(base.predict(data), glm.fittedvalues, rtol=1e-7)
    np.testing.assert_allclose(base.predict(data, raw=True), offset + glm.params[g], atol=1e-7)


@pytest.mark.parametrize("prior", [0, 3])
def test_zero_offsets_change_no_prediction(linked, prior, sample, assert_close):
    data = sample(linked).with_columns(o=0.0)
    options = {"by": ["a", "b"], "weight": "w", "prior": prior}

    def results(**offset):
        base = const.fit(data, "y", linked, **options, **offset)
        yield from (base.predict(data), base.predict(data, raw=True), base.table["score"])
        yield const.out_of_fold(data, "y", linked, **options, **offset)

    for found, expected in zip(results(offset="o"), results(), strict=True):
        assert_close(found, expected, abs_tol=1e-12)


def test_held_out_intercepts_are_the_verbs_on_the_other_folds(linked, sample):
    data = sample(linked).with_columns(o=pl.int_range(pl.len()).sin() / 3)
    options = {"by": "a", "weight": "w", "offset": "o", "folds": "fold", "prior": 0}
    other = pl.when(pl.col("fold") != 1).then("y")
    raw = const.intercept(other, linked, weight="w", offset="o").over("a") + pl.col("o")
    expected = linked.definition.link.inverse(data.select(raw).to_series().to_numpy())
    found = const.out_of_fold(data, "y", linked, **options)
    inside = (data["fold"] == 1).to_numpy()
    np.testing.assert_allclose(found.to_numpy()[inside], expected[inside], rtol=1e-9)
    line = const.report(data, "y", linked, **options).row(0, named=True)
    assert line["score"] == pytest.approx(
        data.select(const.score("y", linked, pl.lit(found), weight="w")).item()
    )


@pytest.mark.parametrize("name", ["poisson", "log_loss", "exponential"])
@pytest.mark.parametrize("prior", [1e-6, 5, math.inf, "auto"])
def test_any_positive_prior_keeps_a_segment_with_no_events_finite(name, prior):
    data = pl.DataFrame(
        {"g": [0, 1, 2] * 10, "y": [0, 1, 0, 0, 1, 1] * 5, "o": np.linspace(-9, 3, 30)}
    )
    assert const.fit(data, "y", name, by="g", offset="o", prior=0).table["constant"][0] == -math.inf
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
        (lambda: const.report(DATA, "y", "mse", by=const.bins("y", 2)), "must not be the target"),
        (lambda: const.rank_keys(DATA, "y", "poisson", "g", pred="o"), "pred must be >= 0"),
        (lambda: const.rank_keys(DATA, "y", "brier", "g", pred="p"), "has no link"),
        (lambda: const.rank_keys(DATA, "y", "mse", []), "at least one key"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("name", ["poisson", "gamma"])
@pytest.mark.parametrize("exposure", [[1, 1], [2, 7]])
def test_a_perfect_constant_stays_perfect_through_the_link(name, exposure):
    data = pl.DataFrame({"y": 3 * np.array(exposure), "o": np.log(exposure), "p": 2})
    for train in (None, data.clone(), const.fit(data, "y", name, offset="o")):
        table = const.report(data, "y", name, pred="p", offset="o", train=train)
        assert table.select("baseline_score", "skill").row(0) == (0, None)
