"""The prior that each crossed term estimates, against variance components that are known."""

import itertools

import numpy as np
import polars as pl
import pytest
from scipy.optimize import minimize

import polars_const as const

AB = const.crossed("a", "b")

# The strength of a paste: two assays of each of three casks from each of ten batches. The data is
# from Davies and Goldsmith, Statistical Methods in Research and Production (1972), by way of lme4.
PASTES = [
    62.8, 62.6, 60.1, 62.3, 62.7, 63.1, 60.0, 61.4, 57.5, 56.9, 61.1, 58.9, 58.7, 57.5, 63.9,
    63.1, 65.4, 63.7, 57.1, 56.4, 56.9, 58.6, 64.7, 64.5, 55.1, 55.1, 54.7, 54.2, 58.8, 57.5,
    63.4, 64.9, 59.3, 58.1, 60.5, 60.0, 62.5, 62.6, 61.0, 58.7, 56.9, 57.7, 59.2, 59.4, 65.2,
    66.0, 64.8, 64.1, 54.8, 54.8, 64.0, 64.0, 57.7, 56.8, 58.3, 59.3, 59.2, 59.2, 58.9, 56.6,
]  # fmt: skip


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("own_names", [True, False])
def test_a_new_cask_of_pastes_gets_what_lme4_gives(own_names, seed):
    """The casks are named within their batch, or each has a name of its own."""
    row = np.arange(60)
    cask = row // 2 if own_names else row // 2 % 3
    pastes = pl.DataFrame({"a": [*"ABCDEFGHIJ"]}).gather(row // 6).with_columns(b=cask)
    base = const.fit(pastes.with_columns(y=pl.Series(PASTES)), "y", "mse", by=AB, seed=seed)
    new = pl.DataFrame({"a": ["E", "H"], "b": -1})
    assert base.predict(new).to_list() == pytest.approx([58.85, 60.94], abs=0.05)


@pytest.mark.parametrize("effect", [2.8, 3.0, 6.0])
def test_a_key_keeps_its_effect_beside_a_finer_one(effect):
    """Three values of b lie within each a, at -4, 0 and 4, and each has two rows, at ±0.5.

    The rows' variance is 0.5. The means of b have a variance of 16 within an a, so that of b's
    effects is 16 - 0.5 / 2, and the mean of an a is off by a variance of 16 / 3.
    """
    rows = [
        (a, 3 * a + place, effect * (-1) ** a + 4 * (place - 1) + noise)
        for a, place, noise in itertools.product(range(40), range(3), (-0.5, 0.5))
    ]
    base = const.fit(pl.DataFrame(rows, ["a", "b", "y"], orient="row"), "y", "mse", by=AB)
    variance_of_a = effect**2 - 16 / 3
    assert base.priors == pytest.approx({"a": 0.5 / variance_of_a, "b": 0.5 / 15.75}, rel=0.05)
    found = base.predict(pl.DataFrame({"a": [0, 1], "b": -1}))
    kept = variance_of_a / effect
    assert found.to_list() == pytest.approx([kept, -kept], abs=0.03)


def by_maximum_likelihood(train, new, terms):
    """The predictions of a mixed model, whose variance components a dense search finds."""

    def same_level(rows, keys):
        return (rows.select(keys).to_numpy()[:, None] == train.select(keys).to_numpy()).all(axis=2)

    shared = np.array([same_level(train, keys) for keys in terms])
    y = train["y"].to_numpy()

    def solved(log_ratios):
        covariance = np.eye(len(y)) + np.tensordot(np.exp(log_ratios), shared, 1)
        of_ones, of_y = np.linalg.solve(covariance, np.column_stack([np.ones(len(y)), y])).T
        mean = of_y.sum() / of_ones.sum()
        return covariance, mean, of_y - mean * of_ones

    def deviance(log_ratios):
        covariance, mean, scaled = solved(log_ratios)
        return len(y) * np.log((y - mean) @ scaled) + np.linalg.slogdet(covariance)[1]

    best = minimize(deviance, np.zeros(len(terms)), bounds=[(-12, 8)] * len(terms)).x
    _, mean, scaled = solved(best)
    with_new = np.array([same_level(new, keys) for keys in terms])
    return mean + np.tensordot(np.exp(best), with_new, 1) @ scaled


def test_an_uneven_tree_of_three_keys_gets_the_mixed_models_predictions():
    rng = np.random.default_rng(0)
    a_of_b = rng.integers(15, size=45)
    b_of_c = rng.integers(45, size=110)
    c = rng.integers(110, size=260)
    b = b_of_c[c]
    a = a_of_b[b]
    y = rng.normal(0, 1.5, 15)[a] + rng.normal(0, 1.5, 45)[b] + rng.normal(0, 2, 110)[c]
    train = pl.DataFrame({"a": a, "b": b, "c": c, "y": y + rng.normal(0, 0.5, 260)})
    new = pl.concat(
        [train.with_columns(c=-1), train.with_columns(b=-1, c=-1)], how="vertical_relaxed"
    )
    found = const.fit(train, "y", "mse", by=const.crossed("a", "b", "c")).predict(new)
    expected = by_maximum_likelihood(train, new, [["a"], ["b"], ["c"]])
    np.testing.assert_allclose(found, expected, atol=0.1)


@pytest.mark.parametrize("seed", range(3))
def test_unseen_pairs_of_a_sparse_table_do_as_well_as_under_a_mixed_model(seed):
    rng = np.random.default_rng(seed)
    a, b = np.divmod(rng.permutation(1600), 40)
    y = rng.normal(size=40)[a] + rng.normal(size=40)[b] + rng.normal(size=1600)
    cells = pl.DataFrame({"a": a, "b": b, "y": y})
    train = pl.concat([cells[:120]] * 2).with_columns(pl.col("y") + rng.normal(0, 0.5, 240))
    new = cells[120:]
    found = const.fit(train, "y", "mse", by=AB).predict(new)
    expected = by_maximum_likelihood(train, new, [["a"], ["b"], ["a", "b"]])
    assert ((new["y"] - found) ** 2).mean() < 1.05 * ((new["y"] - expected) ** 2).mean()
