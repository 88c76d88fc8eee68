"""Answers known without any of the three implementations."""

import json
from datetime import timedelta
from fractions import Fraction
from pathlib import Path

import polars as pl
import pytest
from engine_support import INF, SHARES, close, stack

# Small inputs of the kinds that other libraries have got wrong.
CASES = json.loads((Path(__file__).parents[1] / "fixtures" / "cases.json").read_text())
DTYPES = {"Duration('us')": pl.Duration("us"), "Decimal(6,2)": pl.Decimal(6, 2)}


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["kind"])
def test_case(implementation, case):
    dtype = DTYPES.get(case["dtype"]) or getattr(pl, case["dtype"])
    columns = {}
    if "weight" in case:
        weight = pl.Series(case["weight"], strict=False)
        columns["weight"] = weight.cast(pl.Int32) if weight.dtype.is_integer() else weight
    if "pred" in case:
        columns["pred"] = pl.Series(case["pred"], dtype=SHARES if dtype == pl.String else dtype)
    y = pl.Series(case["y"]).cast(dtype)
    result = implementation(case["verb"], case["loss"], y, **columns, **case.get("params", {}))
    if dtype == pl.Duration:
        assert result == timedelta(microseconds=case["expected"])
    else:
        assert result == close(case["expected"], rel=1e-9 if case["loss"] == "lp" else 1e-12)


Y = [5, 0.5, 100, 2, 13, 2, 40, 8, 3, 21]
W = [2, 1, 1, 3, 0.5, 1, 1.5, 4, 2, 1]
BINARY = [0, 0, 1, 0, 0, 0, 1, 1, 0, 0]
SOFT = [0.25, 0, 1, 0.125, 0.5, 0, 0.75, 0.5, 0.125, 0.25]


@pytest.mark.parametrize(
    ("verb", "loss", "params", "y", "plain", "weighted"),
    [
        ("best", "mse", {}, Y, 19.45, 14.3529412),
        ("interval", "mae", {}, Y, {"lower": 5, "upper": 8}, {"lower": 5, "upper": 5}),
        ("best", "pinball", {"q": 0.25}, Y, 2, 2),
        ("best", "pinball", {"q": 0.75}, Y, 21, 8),
        (
            *("interval", "huber", {"delta": 0.9}, Y),
            *({"lower": 5.9, "upper": 7.1}, {"lower": 5.45, "upper": 5.45}),
        ),
        ("best", "fair", {"delta": 1}, Y, 7.453422, 5.954582),
        ("best", "pseudo_huber", {"delta": 1}, Y, 6.716324, 5.572719),
        ("best", "msle", {}, Y, 8.058251, 6.627970),
        ("best", "expectile", {"q": 0.25}, Y, 10.70455, 8.302325),
        ("best", "expectile", {"q": 0.75}, Y, 33.89286, 25.63636),
        ("best", "lp", {"p": 3}, Y, 30.66125, 25.30997),
        ("best", "log_cosh", {}, Y, 6.506347, 5.532688),
        ("intercept", "poisson", {}, Y, 2.96784707, 2.66395488),
        ("intercept", "gamma", {}, Y, 2.96784707, 2.66395488),
        ("intercept", "tweedie", {"power": 1.5}, Y, 2.96784707, 2.66395488),
        ("intercept", "log_loss", {}, BINARY, -0.84729786, -0.47957308),
        ("intercept", "exponential", {}, BINARY, -0.42364893, -0.23978654),
        ("intercept", "log_loss", {}, SOFT, -0.61903921, -0.67116827),
        (
            *("intercept", "cross_entropy", {}, [0, 0, 2, 0, 1, 0, 2, 1, 0, 1]),
            {0: 0.47570545, 1: -0.03512017, 2: -0.44058528},
            {0: 0.59113678, 1: 0.09866029, 2: -0.68979707},
        ),
    ],
)
def test_ideal_starts_of_boosted_models(implementation, verb, loss, params, y, plain, weighted):
    """The answers come from numerical minimisation, to seven digits."""
    assert implementation(verb, loss, y, **params) == close(plain, rel=1e-6)
    assert implementation(verb, loss, y, weight=W, **params) == close(weighted, rel=1e-6)


def test_ideal_starts_with_the_boosters_own_weights_and_deltas(implementation):
    assert implementation("best", "huber", Y, delta=33.5) == close(14.22222, rel=1e-6)
    assert implementation("best", "huber", Y, weight=W, delta=35) == close(11.1875)
    both = [[1.0] * 10, W]
    floored = [[w / max(1, y) for y, w in zip(Y, ws, strict=True)] for ws in both]
    rows = stack(*({"y": Y, "weight": w} for w in floored))
    assert implementation.groups("best", "mae", rows) == [2, 2]
    tripled = [[w * (1 + 2 * y) for y, w in zip(BINARY, ws, strict=True)] for ws in both]
    rows = stack(*({"y": BINARY, "weight": w} for w in tripled))
    expected = close([0.25131443, 0.61903921], rel=1e-6)
    assert implementation.groups("intercept", "log_loss", rows) == expected


@pytest.mark.parametrize(
    ("loss", "params", "y", "best", "score"),
    [
        ("rmse", {}, [1, 7], 4, 3),
        ("pinball", {"q": 0.9}, [0, 0, 0, 0, 10], 10, 0.8),
        ("max_error", {}, [1, 2, 9], 5, 4),
        ("lp", {"p": 1, "q": 0.75}, [0, 4], 4, 0.5),
        ("lp", {"p": 2, "q": 0.75}, [0, 10], 9, (0.5 * (2.25**2 + 0.75**2)) ** 0.5),
        ("lp", {"p": INF, "q": 0.75}, [0, 1, 8], 6, 1.5),
        ("expectile", {"q": 0.75}, [0, 4], 3, 1.5),
        ("huber", {"delta": 1}, [0, 0, 10], 0.5, (0.25 + 9) / 3),
        ("pseudo_huber", {"delta": 4}, [0, 6], 3, 4),
        ("fair", {"delta": 2}, [0, 4], 2, 1.2274112777602189),
        ("log_cosh", {}, [0, 2], 1, 0.4337808304830272),
        ("trimmed", {"trim": 0.25}, [0, 2, 4, 99], 3, 1),
        ("trimmed", {"trim": 0.125}, [0, 3, 3, 12], 4, 14),
        ("winsorized", {"trim": 0.25}, [0, 2, 6, 99], 4, 4),
        ("mape", {}, [1, -4], 1, 0.625),
        ("msle", {}, [0, 3], 1, 0.4804530139182014),
        ("poisson", {}, [0, 2], 1, 1.3862943611198906),
        ("gamma", {}, [1, 3], 2, 0.28768207245178085),
        ("tweedie", {"power": 3}, [1, 3], 2, 1 / 6),
        ("log_loss", {}, [True, False], 0.5, 0.6931471805599453),
        ("brier", {}, [1, 0, 0, 0], 0.25, 0.1875),
        ("exponential", {}, [1, 0, 0, 0, 0], 0.2, 0.8),
        ("zero_one", {}, ["a", "b", "b", "b"], "b", 0.25),
        ("accuracy", {}, ["a", "b", "b", "b"], "b", 0.75),
        ("gini", {}, ["a", "b", "b", "b"], {"a": 0.25, "b": 0.75}, 0.375),
        ("cost", {"costs": {0: {0: 0, 1: 1}, 1: {0: 9, 1: 0}}}, [0, 0, 0, 1], 1, 0.75),
    ],
)
def test_worked_by_hand(implementation, loss, params, y, best, score):
    """These pin the scale of each loss, which the laws cannot."""
    assert implementation("best", loss, y, **params) == close(best, rel=1e-9)
    assert implementation("score", loss, y, **params) == close(score, rel=1e-9)


@pytest.mark.parametrize("q", ["0.07", "0.28", "0.55", "0.9"])
@pytest.mark.parametrize("weight", [None, 0.1, 0.7, 3e-200])
def test_quantile_ties_survive_rounding_at_every_size(solver, q, weight):
    sizes = range(1, 201)
    rows = pl.DataFrame({"group": sizes, "y": [list(range(n)) for n in sizes]}).explode("y")
    if weight:
        rows = rows.with_columns(weight=weight)
    ranks = [Fraction(q) * n for n in sizes]
    expected = [rank - 0.5 if rank.denominator == 1 else int(rank) for rank in ranks]
    assert solver.groups("best", "pinball", rows, q=float(q)) == expected
