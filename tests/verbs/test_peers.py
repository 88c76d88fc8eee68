"""Agreement with SciPy and scikit-learn, wherever they compute the same quantity."""

from functools import partial

import numpy as np
import polars as pl
import pytest
from engine_support import SHARES, close
from scipy import special, stats
from sklearn import metrics

RNG = np.random.default_rng(0)
Y, PRED, W = RNG.lognormal(size=(3, 50))
LABELS, GUESSES = RNG.choice(list("abc"), (2, 50)).tolist()
CHANCES = RNG.dirichlet([1, 1, 1], 50)


@pytest.mark.parametrize(
    ("verb", "loss", "params", "metric"),
    [
        ("score", "mse", {}, metrics.mean_squared_error),
        ("score", "rmse", {}, metrics.root_mean_squared_error),
        ("score", "mae", {}, metrics.mean_absolute_error),
        ("score", "mape", {}, metrics.mean_absolute_percentage_error),
        ("score", "msle", {}, metrics.mean_squared_log_error),
        ("score", "pinball", {"q": 0.8}, partial(metrics.mean_pinball_loss, alpha=0.8)),
        ("score", "poisson", {}, metrics.mean_poisson_deviance),
        ("score", "gamma", {}, metrics.mean_gamma_deviance),
        ("score", "tweedie", {"power": 1.4}, partial(metrics.mean_tweedie_deviance, power=1.4)),
        ("score", "tweedie", {"power": 3}, partial(metrics.mean_tweedie_deviance, power=3)),
        ("skill", "mse", {}, metrics.r2_score),
        ("skill", "mae", {}, metrics.d2_absolute_error_score),
        ("skill", "pinball", {"q": 0.8}, partial(metrics.d2_pinball_score, alpha=0.8)),
        ("skill", "tweedie", {"power": 1.4}, partial(metrics.d2_tweedie_score, power=1.4)),
    ],
)
def test_regression_metrics(implementation, verb, loss, params, metric):
    result = implementation(verb, loss, Y, pred=PRED, weight=W, **params)
    assert result == close(metric(Y, PRED, sample_weight=W), rel=1e-10)


@pytest.mark.parametrize(
    ("verb", "loss", "metric"),
    [
        ("score", "log_loss", metrics.log_loss),
        ("skill", "log_loss", metrics.d2_log_loss_score),
        ("score", "brier", metrics.brier_score_loss),
        ("skill", "brier", metrics.d2_brier_score),
    ],
)
def test_binary_metrics(implementation, verb, loss, metric):
    result = implementation(verb, loss, Y > 1, pred=CHANCES[:, 0], weight=W)
    assert result == close(metric(Y > 1, CHANCES[:, 0], sample_weight=W), rel=1e-10)


@pytest.mark.parametrize(
    ("verb", "loss", "metric"),
    [
        ("score", "cross_entropy", metrics.log_loss),
        ("skill", "cross_entropy", metrics.d2_log_loss_score),
        ("score", "gini", metrics.brier_score_loss),
    ],
)
def test_multiclass_metrics(implementation, verb, loss, metric):
    pred = pl.Series([dict(zip("abc", row, strict=True)) for row in CHANCES], dtype=SHARES)
    result = implementation(verb, loss, LABELS, pred=pred, weight=W)
    assert result == close(metric(LABELS, CHANCES, sample_weight=W), rel=1e-10)


def test_other_scores(implementation):
    accuracy = metrics.accuracy_score(LABELS, GUESSES, sample_weight=W)
    assert implementation("score", "accuracy", LABELS, pred=GUESSES, weight=W) == close(accuracy)
    assert implementation("score", "max_error", Y, pred=PRED) == close(metrics.max_error(Y, PRED))
    entropy = stats.entropy(np.unique_counts(LABELS).counts)
    assert implementation("score", "cross_entropy", LABELS) == close(entropy)
    for name, row_loss in [("huber", special.huber), ("pseudo_huber", special.pseudo_huber)]:
        expected = row_loss(0.7, Y - PRED).mean()
        assert implementation("score", name, Y, pred=PRED, delta=0.7) == close(expected, rel=1e-10)


def test_constants(implementation):
    expectile = stats.expectile(Y, 0.8, weights=W)
    assert implementation("best", "expectile", Y, weight=W, q=0.8) == close(expectile, rel=1e-9)
    # SciPy cuts whole rows, so the share must be a whole number of them.
    assert implementation("best", "trimmed", Y, trim=0.1) == close(stats.trim_mean(Y, 0.1))
    winsorized = stats.mstats.winsorize(Y, (0.1, 0.1)).mean()
    assert implementation("best", "winsorized", Y, trim=0.1) == close(winsorized)
    assert implementation("best", "msle", Y, weight=W) == close(stats.gmean(1 + Y, weights=W) - 1)
