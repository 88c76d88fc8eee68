"""Each declared slope, against differences of the row loss that it belongs to."""

import numpy as np
import pytest
from engine_support import each

import polars_const as const
from polars_const.catalogue import examples
from polars_const.solvers.links import Identity

SLOPED = [loss for loss in examples() if loss.definition.slope is not None]
STEP = 1e-4


def rows(loss):
    """Targets and raw predictions that every loss takes, none of them near a kink."""
    top = 1 if loss.definition.slope.of_shares else 6
    return top * np.array([0.1, 0.9, 0.35, 0.6, 0.95]), top * np.array([0.7, 0.2, 0.3, 0.5, 0.1])


@each([*SLOPED, const.loss("lp", p=3)])
def test_pull_and_curvature_are_the_derivatives_of_the_row_loss(loss):
    definition = loss.definition
    link = definition.link or Identity()
    y, prediction = rows(loss)
    raw = link.apply(prediction)
    below, at, above = (
        definition.row(y, link.inverse(raw + step)) ** definition.power for step in (-STEP, 0, STEP)
    )
    found = definition.slope.at(y, raw)
    factor = (below - above) / (2 * STEP) / found.pull
    assert factor[0] > 0
    assert factor == pytest.approx(factor[0], rel=1e-6)
    curvature = np.maximum(below + above - 2 * at, 0) / STEP**2
    assert found.curvature * factor == pytest.approx(curvature, rel=1e-4, abs=1e-6)


@pytest.mark.parametrize("name", ["mse", "poisson", "gamma", "exponential"])
def test_the_pulls_balance_at_the_weighted_mean_that_a_slope_offers(name):
    definition = const.loss(name).definition
    y, offset = rows(const.loss(name))
    mean = definition.slope.as_mean(y, offset)
    intercept = definition.link.apply(np.average(mean.target, weights=mean.weight_factor))
    assert definition.slope.at(y, offset + intercept).pull.sum() == pytest.approx(0, abs=1e-12)


def test_only_labels_and_extremes_have_no_slope():
    lacking = {loss.name for loss in examples() if loss not in SLOPED}
    assert lacking == {"max_error", "zero_one", "accuracy", "cross_entropy", "gini", "cost"}
    assert const.loss("pinball", q=1).definition.slope is None
