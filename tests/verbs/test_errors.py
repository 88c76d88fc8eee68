"""Bad input gets the same message from both engines: the loss, the rule and the value."""

import re
from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from engine_support import CATALOGUE, COSTS, INF, NAN, SHARES, each, named, sample, stack

import polars_const as const


def refused(engine, *parts):
    """Expect the engine's error, holding these pieces of text in order, in any letter case."""
    return pytest.raises(engine.error, match="(?is)" + ".*".join(map(re.escape, parts)))


@pytest.mark.parametrize("verb", ["best", "interval", "score", "skill", "intercept"])
def test_an_unknown_loss_lists_the_choices(engine, verb):
    pred = {"pred": [1]} if verb == "skill" else {}
    with refused(engine, "unknown loss", "rmsle", "choose from", *const.losses()["name"]):
        engine(verb, "rmsle", [1], **pred)


@pytest.mark.parametrize(
    ("loss", "params", "message"),
    [
        ("l1", {"q": 0.5}, "mae: has no parameter q; it takes none"),
        ("huber", {"delta": 1, "q": 0.5}, "huber: has no parameter q; it takes delta"),
        ("accuracy", {"delta": 1}, "accuracy: has no parameter delta"),
        ("poisson", {"power": 1}, "poisson: has no parameter power"),
        ("pinball", {}, "pinball: needs the parameter q"),
        ("lp", {"q": 0.5}, "lp: needs the parameter p"),
        ("fair", {}, "fair: needs the parameter delta"),
        ("trimmed", {}, "trimmed: needs the parameter trim"),
        ("tweedie", {}, "tweedie: needs the parameter power"),
        ("cost", {}, "cost: needs the parameter costs"),
        ("pinball", {"q": 1.5}, "pinball: q must be in [0, 1], got 1.5"),
        ("pinball", {"q": -0.5}, "pinball: q must be in [0, 1], got -0.5"),
        ("pinball", {"q": NAN}, "pinball: q must be in [0, 1], got nan"),
        ("expectile", {"q": -1}, "expectile: q must be in [0, 1], got -1"),
        ("lp", {"p": 2, "q": 2}, "lp: q must be in [0, 1], got 2"),
        ("lp", {"p": 0.5}, "lp: p must be >= 1, got 0.5"),
        ("lp", {"p": NAN}, "lp: p must be >= 1, got nan"),
        ("huber", {"delta": 0}, "huber: delta must be finite and > 0, got 0"),
        ("huber", {"delta": INF}, "huber: delta must be finite and > 0, got inf"),
        ("winsorized", {"trim": 0.5}, "winsorized: trim must be in [0, 0.5), got 0.5"),
        ("tweedie", {"power": 0.5}, "tweedie: power must be finite and >= 1, got 0.5"),
        ("cost", {"costs": {1: {1: 0, 2: 1}, 2: {1: 1}}}, "cost: costs must be a complete matrix"),
        ("cost", {"costs": {1: 0, 2: 1}}, "cost: costs must be a"),
        ("cost", {"costs": {1: {1: 0, 2: -1}, 2: {1: 1, 2: 0}}}, "cost: costs must be finite"),
    ],
)
def test_bad_parameters(engine, loss, params, message):
    with refused(engine, message):
        engine("best", loss, [1, 2], **params)


@each(CATALOGUE)
def test_every_loss_refuses_a_negative_weight(solver, loss):
    y = ["ash", "oak"] if loss.name == "cost" else [1, 1]
    with refused(solver, f"{loss.name}: weights must be finite and >= 0, got -1.0"):
        solver("best", loss, y, weight=[5, -1])


@pytest.mark.parametrize("weight", [NAN, INF, -1e-300])
@each(named("mse", "mae", "zero_one"))
def test_other_bad_weights(solver, loss, weight):
    with refused(solver, f"{loss.name}: weights must be finite and >= 0, got {weight}"):
        solver("score", loss, [1, 2], weight=[1, weight])


@pytest.mark.parametrize("verb", ["best", "interval", "score", "skill", "intercept"])
def test_a_bad_weight_is_an_error_even_in_a_group_with_nan(engine, verb):
    pred = {"pred": [1, 1]} if verb == "skill" else {}
    with refused(engine, "mse: weights must be"):
        engine(verb, "mse", [NAN, 2], weight=[1, -1], **pred)


@pytest.mark.parametrize(
    ("loss", "params", "bad", "rule"),
    [
        ("mape", {}, 0, "y must be nonzero"),
        ("msle", {}, -1, "y must be > -1"),
        ("poisson", {}, -2, "y must be >= 0"),
        ("gamma", {}, 0, "y must be > 0"),
        ("tweedie", {"power": 1.5}, -2, "y must be >= 0"),
        ("tweedie", {"power": 2}, 0, "y must be > 0"),
        ("log_loss", {}, 2, "y must be in [0, 1]"),
        ("brier", {}, -1, "y must be in [0, 1]"),
        ("exponential", {}, -1, "y must be in [0, 1]"),
    ],
)
def test_a_target_outside_the_domain(solver, loss, params, bad, rule):
    for verb in ("best", "score"):
        with refused(solver, f"{loss}: {rule}", f"got {bad:.1f}"):
            solver(verb, loss, [1, 1, bad, 1, 1], **params)


@pytest.mark.parametrize(
    ("loss", "bad", "rule"),
    [
        ("msle", -1.0, "must be > -1"),
        ("poisson", -0.5, "must be >= 0"),
        ("gamma", -INF, "must be >= 0"),
        ("log_loss", 1.5, "must be in [0, 1]"),
        ("brier", INF, "must be in [0, 1]"),
    ],
)
def test_a_prediction_outside_the_domain(engine, loss, bad, rule):
    with refused(engine, f"{loss}: pred {rule}, got {bad}"):
        engine("score", loss, [1, 0.5], pred=[0.5, bad])
    with refused(engine, f"{loss}:", f"{rule}, got {bad}"):
        engine("skill", loss, [1, 0.5], pred=[0.5, 0.5], baseline=[0.5, bad])


def test_a_class_probability_outside_the_unit_interval(engine):
    pred = pl.Series([{"a": 0.5, "b": 1.5}], dtype=SHARES)
    for loss in ("cross_entropy", "gini"):
        with refused(engine, f"{loss}:", "in [0, 1], got 1.5"):
            engine("score", loss, ["a"], pred=pred)


@each(named("mse", "mae", "huber", "poisson"))
def test_text_is_refused_even_if_it_spells_a_number(solver, loss):
    with refused(solver, f"{loss.name}: y must be numeric", "got"):
        solver("best", loss, ["1", "2"])


@pytest.mark.parametrize("column", ["weight", "pred"])
def test_text_is_refused_in_the_other_columns_too(engine, column):
    with refused(engine, "mse:", column, "numeric"):
        engine("score", "mse", [1, 2], **{column: ["1", "2"]})


@pytest.mark.parametrize("y", [["cat", "dog"], [0, 1, 2]], ids=str)
@pytest.mark.parametrize("loss", ["log_loss", "brier", "exponential"])
def test_binary_losses_point_to_cross_entropy(engine, loss, y):
    with refused(engine, f"{loss}:", "cross_entropy"):
        engine("best", loss, y)


@each(named("accuracy", "cross_entropy"))
def test_nan_is_no_label(solver, loss):
    with refused(solver, f"{loss.name}:", "nan"):
        solver("best", loss, [1.0, 1.0, NAN])


def test_nan_is_no_predicted_label(engine):
    with refused(engine, "zero_one:", "nan"):
        engine("score", "zero_one", [1.0, 2.0], pred=[1.0, NAN])


def test_a_label_outside_the_cost_matrix(engine):
    with refused(engine, "cost:", "yew"):
        engine("best", "cost", ["ash", "yew"], costs=COSTS)
    with refused(engine, "cost:", "yew"):
        engine("score", "cost", ["ash", "oak"], pred=["ash", "yew"], costs=COSTS)


def test_a_cheapest_label_that_the_targets_type_cannot_hold(engine):
    costs = {actual: {1: 5, 1.5: 0, 2: 5} for actual in (1, 1.5, 2)}
    with refused(engine, "cost:", "1.5"):
        engine("best", "cost", [1, 2], costs=costs)


@each(named("zero_one", "accuracy", "cross_entropy", "gini"))
def test_label_losses_have_no_interval(engine, loss):
    with refused(engine, f"{loss.name}:", "interval"):
        engine("interval", loss, [0, 1])


@each(named("msle", "brier", "zero_one", "accuracy", "gini", "cost"))
def test_losses_without_a_link_have_no_intercept(engine, loss):
    with refused(engine, f"{loss.name}:", "intercept"):
        engine("intercept", loss, ["ash"] if loss.name == "cost" else [0, 1])


def test_cross_entropy_takes_no_offset(engine):
    with refused(engine, "cross_entropy:", "offset"):
        engine("intercept", "cross_entropy", [0, 1], offset=[0.5, 0.5])


@each(named("mape", "msle", "poisson"))
def test_times_need_a_loss_of_the_residual_alone(engine, loss):
    with refused(engine, f"{loss.name}: y must be numeric"):
        engine("best", loss, [timedelta(1), timedelta(2)])


def test_a_prediction_must_be_of_the_targets_kind(engine):
    with refused(engine, "mae:", "pred"):
        engine("score", "mae", [timedelta(1)], pred=[1.0])
    with refused(engine, "mae:", "pred"):
        engine("score", "mae", [1.0], pred=[timedelta(1)])


def test_times_with_and_without_a_zone_do_not_mix(engine):
    naive = datetime(2024, 1, 1)
    zoned = naive.replace(tzinfo=UTC)
    for y, other in [(naive, zoned), (zoned, naive), (zoned, naive.date())]:
        with refused(engine, "mae:", "time zone"):
            engine("score", "mae", [y], pred=[other])
        with refused(engine, "mae:", "time zone"):
            engine("skill", "mae", [y], pred=[y], baseline=[other])
        with refused(engine, "mae:", "time zone"):
            engine("intercept", "mae", [y], offset=[other])


@each(named("cross_entropy", "gini"))
def test_probabilities_may_not_sum_to_more_than_rounding_explains(engine, loss):
    rounded, both = (pl.Series([{"a": p, "b": p}], dtype=SHARES) for p in (0.52, 1))
    assert engine("score", loss, ["a"], pred=rounded) > 0
    with refused(engine, f"{loss.name}:", "sum"):
        engine("score", loss, ["a"], pred=both)
    with refused(engine, f"{loss.name}:", "sum"):
        engine("skill", loss, ["a"], pred=rounded, baseline=both)


@pytest.mark.parametrize("y", [[0, 1], [False, True]], ids=str)
@each(named("accuracy", "zero_one"))
def test_a_probability_is_no_label(engine, loss, y):
    assert engine("score", loss, y, pred=[1.0, 1.0]) == 0.5
    with refused(engine, f"{loss.name}:", "threshold", "log_loss"):
        engine("score", loss, y, pred=[0.0, 0.73])
    with refused(engine, f"{loss.name}:", "threshold", "log_loss"):
        engine("skill", loss, y, pred=y, baseline=[0.0, 0.73])


@each([loss for loss in CATALOGUE if not loss.definition.link or loss.definition.on_labels])
def test_an_offset_needs_a_link_of_numbers(engine, loss):
    rows = stack(sample(loss, np.random.default_rng(0), 3))
    with refused(engine, f"{loss.name}:", "offset"):
        engine.groups("score", loss, rows.drop("pred"))
    with refused(engine, f"{loss.name}:", "offset"):
        engine.groups("skill", loss, rows)


@pytest.mark.parametrize("levels", [[0.5, 1.5], [0.5, NAN], [0.5, None]], ids=str)
def test_each_level_in_a_list_is_checked(engine, levels):
    with refused(engine, "pinball: q must be"):
        engine("best", "pinball", [1, 2], q=levels)
