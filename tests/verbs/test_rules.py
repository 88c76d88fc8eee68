"""The rules for nulls, weights, NaN, ties, infinities and types, on both engines."""

import math
from datetime import timedelta
from decimal import Decimal
from functools import partial

import numpy as np
import polars as pl
import pytest
from engine_support import (
    CATALOGUE,
    COSTS,
    INF,
    NAN,
    REFERENCE,
    SHARES,
    admits,
    assert_agree,
    close,
    each,
    named,
    sample,
    stack,
)

import polars_const as const

ONE_PER_SOLVER = named("mse", "pinball", "max_error", "huber", "trimmed", "mape", "msle", "gamma")


def shares(*rows):
    return pl.Series(rows, dtype=SHARES)


@each(ONE_PER_SOLVER)
def test_a_null_in_any_column_skips_the_row_on_both_sides_of_the_ratio(engine, loss):
    kept = {"y": [1.0, 4, 9], "weight": [1.0, 2, 2], "pred": [2.0, 4, 7], "baseline": [3.0, 3, 5]}
    # The rest of a skipped row is not even checked.
    extra = {"y": -500.0, "weight": -3.0, "pred": -70.0, "baseline": NAN}
    spoilt = [
        {name: [*values, (extra | change)[name]] for name, values in kept.items()}
        for change in [*({name: None} for name in kept), {"weight": 0.0}]
    ]
    rows = stack(kept, *spoilt)
    expected, *others = engine.groups("skill", loss, rows)
    assert math.isfinite(expected)
    assert others == close([expected] * 5)
    expected, *others = engine.groups(
        "skill", loss, rows.filter(pl.col("group") != 4).drop("baseline")
    )
    assert others == close([expected] * 4)


def test_a_null_offset_skips_the_row(engine):
    assert engine("intercept", "mae", [1, 5, 90], offset=[0, 2, None]) == 2
    assert engine("intercept", "poisson", [3, 90], offset=[0, None]) == close(math.log(3))


def test_a_null_prediction_is_not_a_perfect_one(engine):
    assert engine("score", "mae", [1, 5], pred=[3, None]) == 2
    assert engine("score", "accuracy", ["a", "b"], pred=["a", None]) == 1


def test_a_zero_weight_hides_whatever_the_row_holds(solver):
    rows = stack(*({"y": [2.0, 4, bad], "weight": [1, 1, 0]} for bad in (NAN, INF, -1, 0, 1e300)))
    for loss in ("mse", "mae", "max_error", "gamma"):
        assert solver.groups("best", loss, rows) == [3] * 5
    assert solver.groups("best", "zero_one", rows) == [2] * 5
    assert solver("best", "gini", ["a", "b"], weight=[1, 0]) == {"a": 1}


@pytest.mark.parametrize("verb", ["best", "interval", "score", "intercept"])
@each(named("mse", "mae", "huber", "log_loss"))
def test_no_rows_give_null_and_non_finite_targets_give_nan(engine, verb, loss):
    bad = [[0.0, 1, 1, value] for value in (NAN, INF, -INF)]
    rows = stack({"y": [None]}, *({"y": y} for y in bad), {"y": [-INF, INF]}, {"y": [0.25, 0.75]})
    empty, *undefined, clean = engine.groups(verb, loss, rows)
    assert empty is None
    nan = {"lower": NAN, "upper": NAN} if verb == "interval" else NAN
    assert undefined == [close(nan)] * 4
    assert math.isfinite(clean["lower"] if verb == "interval" else clean)


@each([*ONE_PER_SOLVER, *named("log_loss", "exponential")])
def test_nan_in_a_prediction_spoils_its_group_alone(engine, loss):
    y, flat = [0.125, 0.25, 0.5, 0.625, 0.75, 0.875], [0.5] * 6
    rows = stack(
        {"y": y, "pred": [NAN, *flat[1:]], "baseline": flat},
        {"y": y, "pred": flat, "baseline": [NAN, *flat[1:]]},
        {"y": y, "pred": [NAN, *flat[1:]], "baseline": y},
        {"y": y, "pred": flat, "baseline": flat},
    )
    assert engine.groups("skill", loss, rows) == close([NAN, NAN, NAN, 0])


@each(named("mse", "mae", "max_error", "lp", "pseudo_huber", "fair", "log_cosh", "msle", "tweedie"))
def test_an_infinite_prediction_has_an_infinite_score(engine, loss):
    rows = stack({"y": [0, 2], "pred": [INF, 2]}, {"y": [1, 2], "pred": [INF, INF]})
    assert engine.groups("score", loss, rows) == [INF, INF]
    assert engine.groups("skill", loss, rows) == [-INF, -INF]


@pytest.mark.parametrize("loss", ["mse", "mae", "poisson", "log_loss"])
def test_a_non_finite_offset_gives_nan(engine, loss):
    rows = stack(*({"y": [0, 1, 1], "offset": [bad, 0, 0]} for bad in (NAN, INF, -INF)))
    assert engine.groups("intercept", loss, rows) == close([NAN] * 3)


@pytest.mark.parametrize(
    ("loss", "y", "impossible", "certain"),
    [
        ("log_loss", [1, 0], [0, 0], [1, 0]),
        ("log_loss", [1, 0], [1, 1], [1, 0]),
        ("exponential", [1, 0], [0, 0], [1, 0]),
        ("poisson", [3, 0], [0, 0], [3, 0]),
        ("gamma", [3, 1], [0, 1], [3, 1]),
        ("cross_entropy", ["a"], shares({"a": 0, "b": 1}), shares({"a": 1, "b": 0})),
        ("cross_entropy", ["a"], shares({"b": 1}), shares({"a": 1})),
    ],
)
def test_probability_zero_is_not_clipped(engine, loss, y, impossible, certain):
    rows = stack({"y": y, "pred": impossible}, {"y": y, "pred": certain})
    assert engine.groups("score", loss, rows) == [INF, 0]


def test_skill_is_null_when_the_baseline_is_perfect_or_infinitely_bad(engine):
    rows = stack(*({"y": [1, 0], "pred": [0.5, 0.5], "baseline": b} for b in ([1, 0], [0, 0])))
    assert engine.groups("skill", "log_loss", rows) == [None, None]
    assert engine("skill", "mae", [4, 4], pred=[4, 4]) is None


def test_accuracy_has_the_skill_of_zero_one(engine):
    y, pred = list("aabbc"), list("aabbb")
    assert engine("score", "accuracy", y, pred=pred) == close(0.8)
    assert engine("skill", "accuracy", y, pred=pred) == close(2 / 3)


@each([loss for loss in CATALOGUE if not loss.definition.on_labels])
def test_a_constant_target_is_exact(solver, loss):
    values = [0.1, 1 / 3, 0.7, 1e-150, 1e9 + 0.1, 1e150]
    values = [value for value in [*values, 1.0] if admits(loss, value)]
    # A soft label keeps an entropy, even under a perfect prediction.
    least = [REFERENCE("score", loss, [value], pred=[value]) for value in values]
    weight = [0.1, 0.7, 3, 1e-5, 0.3, 1, 1]
    rows = stack(*({"y": [value] * 7, "weight": weight} for value in values))
    for frame in (rows, rows.drop("weight")):
        assert solver.groups("best", loss, frame) == values
        assert solver.groups("score", loss, frame) == close(least)


def test_flat_minima_give_the_midpoint(engine):
    assert engine("interval", "mae", [1, 2, 3, 4]) == {"lower": 2, "upper": 3}
    assert engine("interval", "lp", [1, 2, 3, 4], p=1) == {"lower": 2, "upper": 3}
    assert engine("interval", "mape", [1, 4], weight=[1, 4]) == {"lower": 1, "upper": 4}
    rows = stack(
        {"y": [0, 1, 11, 90], "weight": [1] * 4}, {"y": [0, 1, 11], "weight": [0.1, 0.2, 0.3]}
    )
    assert engine.groups("interval", "huber", rows, delta=2) == [{"lower": 3, "upper": 9}] * 2
    assert engine.groups("best", "huber", rows, delta=2) == [6, 6]


def test_a_near_tie_is_not_a_tie(solver):
    rows = stack(*({"y": [1, 2], "weight": [1, 1 + gap]} for gap in (-1e-12, 1e-15, 1e-12)))
    assert solver.groups("best", "mae", rows) == [1, 1.5, 2]
    assert solver.groups("best", "zero_one", rows) == [1, 1, 2]
    assert solver.groups("best", "cost", rows, costs={2: {2: 0, 1: 1}, 1: {2: 1, 1: 0}}) == [
        1,
        1,
        2,
    ]


@pytest.mark.parametrize(
    ("labels", "smallest"),
    [
        (pl.Series(["é", "a", "Z"]), "Z"),
        (pl.Series([10, 9, -3], dtype=pl.Int8), -3),
        (pl.Series([2**63 + 2, 2**63 + 1], dtype=pl.UInt64), 2**63 + 1),
        (pl.Series([True, False]), False),
        (pl.Series([INF, 2.5]), 2.5),
        (pl.Series([Decimal("10.5"), Decimal("9.1")]), Decimal("9.1")),
        (pl.Series(["high", "low"], dtype=pl.Enum(["unused", "low", "high"])), "low"),
        (pl.Series(["zebu", "ant"], dtype=pl.Categorical), "ant"),
    ],
    ids=lambda value: str(value.dtype)[:11] if isinstance(value, pl.Series) else "",
)
def test_tied_labels_give_the_smallest_and_keep_their_type(implementation, labels, smallest):
    for weight in ({}, {"weight": [0.7] * len(labels)}):
        best = implementation("best", "accuracy", labels, **weight)
        assert (best, type(best)) == (smallest, type(smallest))
    assert next(iter(implementation("best", "gini", labels))) == smallest


def test_zero_and_minus_zero_are_one_label(engine):
    assert engine("best", "zero_one", [0.0, -0.0, -1.0]) == 0
    assert engine("best", "gini", [0.0, -0.0], weight=[1, 2]) == {0: 1}


def test_cost_ties_follow_an_enums_declared_order(implementation):
    y = pl.Series(["ash", "oak"], dtype=pl.Enum(["oak", "elm", "ash"]))
    equal = {actual: {guess: float(actual != guess) for guess in COSTS} for actual in COSTS}
    assert implementation("best", "cost", y, costs=equal) == "oak"
    assert implementation("best", "cost", y.cast(pl.String), costs=equal) == "ash"


def test_class_probabilities_go_by_label_and_are_used_as_given(implementation):
    preds = [
        shares({"b": 0.25, "a": 0.5}),
        shares({"b": 0.5}),
        shares({"a": 0.5, "b": None}),
        shares({"a": 0.5, "b": NAN}),
    ]
    rows = stack(*({"y": ["a"], "pred": pred} for pred in preds))
    assert implementation.groups("score", "gini", rows) == close([0.3125, 1.25, None, NAN])
    expected = close([math.log(2), INF, None, NAN])
    assert implementation.groups("score", "cross_entropy", rows) == expected


@pytest.mark.parametrize(
    "y",
    [
        pl.Series([-128, 127, 127, 100], dtype=pl.Int8),
        pl.Series([0, 2**64 - 1, 2**64 - 1, 2**63], dtype=pl.UInt64),
        pl.Series([-(2**63), 2**63 - 1, 2**63 - 1, 0]),
        pl.Series([False, True, True, False]),
        pl.Series([0.1, 3e38, 3e38, 1], dtype=pl.Float32),
        pl.Series(["0.01", "99.99", "99.99", "0.02"]).cast(pl.Decimal(4, 2)),
    ],
    ids=lambda y: str(y.dtype)[:7],
)
def test_every_numeric_type_is_computed_as_float64(engine, y):
    a, b, _, c = (float(value) for value in y)
    for loss, expected in [("mse", (a + 2 * b + c) / 4), ("mae", (b + c) / 2)]:
        best = engine("best", loss, y)
        assert (best, type(best)) == (close(expected), float)
    assert engine("score", "max_error", y, pred=y.reverse()) == close(abs(c - a))
    assert engine("score", "max_error", y, pred=y.shift()) == close(b - a)


@pytest.mark.parametrize("dtype", [pl.UInt8, pl.Float32, pl.Decimal(3, 0), pl.Boolean], ids=str)
def test_weights_of_every_numeric_type_work(engine, dtype):
    weight = pl.Series([200, 200, 0]).cast(dtype)
    assert engine("best", "mse", pl.Series([100, 201, 7], dtype=pl.UInt8), weight=weight) == 150.5


@pytest.mark.parametrize("loss", ["mse", "mae", "max_error"])
def test_the_largest_floats_do_not_overflow(solver, loss):
    rows = stack({"y": [1.5e308, 1.7e308]}, {"y": [-1.7e308, 1.7e308]})
    assert solver.groups("best", loss, rows) == close([1.6e308, 0])


def test_intercepts_at_the_edge_of_the_domain_are_infinite(engine):
    rows = stack({"y": [0, 0], "offset": [1, -2]}, {"y": [1, 1], "offset": [1, -2]})
    for frame in (rows, rows.drop("offset")):
        assert engine.groups("intercept", "poisson", frame)[0] == -INF
        assert engine.groups("intercept", "log_loss", frame) == [-INF, INF]
        assert engine.groups("intercept", "exponential", frame) == [-INF, INF]


def test_names_ignore_case_and_aliases_are_the_same_loss(implementation):
    engine, y = implementation, [1, 2, 9]
    assert [engine("best", name, y) for name in ("MSE", "squared_error", "L2")] == [4] * 3
    assert [engine("best", name, y) for name in ("absolute_error", "l1")] == [2] * 2
    assert [engine("best", name, y, q=0.9) for name in ("Quantile", "mwae")] == [9] * 2


TILTED = [loss for loss in CATALOGUE if "q" in loss.params]


@each(TILTED)
def test_the_ends_of_q_give_the_least_and_the_greatest_target(implementation, loss):
    y = [-7, 2, 30, 400, 9000]
    rows = stack(*({"y": y, "weight": [0, w, 8, w, 0]} for w in (3, 1e-20)), {"y": 2, "weight": 1})
    for q, ends in [(0, [2, 2, 2]), (1, [400, 400, 2])]:
        run = partial(implementation.groups, loss=loss.name, rows=rows, **loss.params | {"q": q})
        assert run("best") == run("intercept") == ends
        assert run("interval") == [{"lower": end, "upper": end} for end in ends]
        assert run("score") == [0, 0, 0]
    assert implementation("best", loss.name, y, **loss.params | {"q": 1}) == 9000


@each(TILTED)
def test_a_list_of_q_gives_each_level_in_its_order(engine, loss):
    levels = [0.9, 0.0, 0.28, 1.0, 0.9]
    rng = np.random.default_rng(0)
    rows = stack(*(sample(loss, rng, size).select("y", "weight") for size in (1, 4, 25)))
    for used in (rows, rows.drop("weight")):
        lists = engine.groups("best", loss.name, used, **loss.params | {"q": levels})
        for q, got in zip(levels, zip(*lists, strict=True), strict=True):
            one = const.loss(loss.name, **loss.params | {"q": q})
            assert_agree(used, "best", one, got, REFERENCE.groups("best", one, used))


def test_a_list_of_q_on_groups_with_no_answer_and_on_times(engine):
    rows = stack({"y": [None]}, {"y": [1, NAN]}, {"y": [1, 2]})
    assert engine.groups("best", "pinball", rows, q=[0.5, 1.0]) == close(
        [None, [NAN] * 2, [1.5, 2]]
    )
    days = [timedelta(1), timedelta(3)]
    assert engine("best", "pinball", days, q=[0.5, 1.0]) == [timedelta(2), timedelta(3)]


def test_with_an_offset_the_best_constant_is_the_best_intercept(implementation):
    y, offset = [3, 5, 10], [1, 2, 3]
    assert implementation("score", "mae", y, offset=offset) == close(5 / 3)
    assert implementation("score", "mae", y, pred=[3, 5, 9], offset=offset) == close(1 / 3)
    assert implementation("skill", "mae", y, pred=[3, 5, 9], offset=offset) == close(0.8)
    rival = implementation("skill", "mae", y, pred=[3, 5, 9], baseline=[3, 5, 8], offset=offset)
    assert rival == close(0.5)


def test_a_flat_rate_has_no_skill_given_the_exposure(implementation):
    claims, years = [0, 1, 2], np.array([1, 2, 9])
    skill = implementation("skill", "poisson", claims, pred=years / 4, offset=np.log(years))
    assert skill == pytest.approx(0, abs=1e-12)


@each(named("mse", "mae", "huber", "mape", "poisson", "gamma", "tweedie"))
def test_a_perfect_fit_on_an_offset_scores_exactly_zero(implementation, loss):
    rows = stack(*({"y": [0.3] * size, "offset": 1.7, "pred": 0.4} for size in (1, 3)))
    assert implementation.groups("score", loss, rows.drop("pred")) == [0, 0]
    assert implementation.groups("skill", loss, rows) == [None, None]


def test_an_infinite_intercept_scores_zero(implementation):
    for loss, y in [("poisson", 0), ("log_loss", 0), ("log_loss", 1), ("exponential", 1)]:
        assert implementation("score", loss, [y, y], offset=[1, -2]) == 0


@pytest.mark.parametrize("loss", ["mae", "poisson"])
def test_an_offsets_nulls_and_nans_count_even_beside_a_prediction(implementation, loss):
    columns = {"y": [1, 4, 9], "pred": [2, 4, 1], "baseline": [3, 3, 3]}
    rows = stack(*(columns | {"offset": [0, 0, last]} for last in (None, NAN, INF)))
    kept = stack(columns | {"offset": 0.0}).head(2)
    for verb, unused in [
        ("score", ["pred", "baseline"]),
        ("score", ["baseline"]),
        ("skill", ["baseline"]),
        ("skill", []),
    ]:
        [expected] = REFERENCE.groups(verb, loss, kept.drop(*unused, "offset"))
        assert implementation.groups(verb, loss, rows.drop(unused)) == close([expected, NAN, NAN])


@pytest.mark.parametrize("size", [1e200, 1e-200, 1.7e308])
@each([*named("rmse", "mae", "max_error"), const.loss("lp", p=3)])
def test_a_score_that_a_double_can_hold_is_returned(implementation, loss, size):
    y = [-size, size]
    for columns in ({}, {"pred": [0.0, 0.0]}, {"weight": [0.7, 0.7]}):
        assert implementation("score", loss, y, **columns) == close(size, rel=1e-9)


@each([loss for loss in CATALOGUE if not loss.definition.on_labels and admits(loss, 2)])
def test_a_constant_never_leaves_the_range_of_y(solver, loss):
    lows = [0.1, 1 / 3, 1e9 + 0.1, 1e-150, 1e150]
    highs = [math.nextafter(low, INF) for low in lows]
    pairs = zip(lows, highs, strict=True)
    rows = stack(*({"y": [a, b, b, a, b], "weight": [0.1, 0.7, 1e6, 1e-6, 3]} for a, b in pairs))
    for used in (rows, rows.drop("weight")):
        found = zip(solver.groups("best", loss, used), lows, highs, strict=True)
        assert [best for best, low, high in found if best not in (low, high)] == []
