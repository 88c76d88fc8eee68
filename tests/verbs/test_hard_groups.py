"""The promised accuracy on groups that break careless implementations."""

import numpy as np
import polars as pl
import pytest
from engine_support import REFERENCE, assert_agree, close, each, named, sample, stack
from scipy.optimize import brentq

import polars_const as const
from polars_const.validation.engines import on_duckdb
from polars_const.validation.hard_cases import suites

HARD = [
    pytest.param(rows.rename({"case": "group"}), loss, id=f"{loss}-{rows['y'].dtype}"[:40])
    for rows, losses in suites()
    for loss in losses
]


@pytest.mark.slow
@pytest.mark.parametrize(("rows", "loss"), HARD)
def test_built_in_hard_cases(solver, rows, loss):
    solver.check(loss, rows)
    for verb in ("best", "score"):
        plain = rows.select("group", "y")
        got, want = solver.groups(verb, loss, plain), REFERENCE.groups(verb, loss, plain)
        assert_agree(plain, verb, loss, got, want)


@pytest.mark.parametrize("solver", ["best_by"], indirect=True)
@pytest.mark.parametrize(("rows", "loss"), HARD)
def test_interpreted_kernels_on_the_hard_cases(solver, rows, loss, interpreted):
    test_built_in_hard_cases(solver, rows, loss)


@pytest.mark.parametrize(("rows", "loss"), HARD)
def test_the_table_macro_on_the_hard_cases(macros, rows, loss):
    rows = rows.select("group", "y", "weight")
    got = on_duckdb(macros, rows, "best_by", loss.name, loss.params)
    assert_agree(rows, "best", loss, got, REFERENCE.groups("best", loss, rows))


@pytest.mark.parametrize("name", ["huber", "pseudo_huber", "fair"])
@pytest.mark.parametrize("scale", [1e-150, 1e150])
def test_delta_at_the_scale_of_extreme_data(solver, name, scale):
    y = np.array([5, 0.5, 100, 2, 13, 2, 40])
    unit = const.loss(name, delta=3)
    best, score = (REFERENCE(verb, unit, y) for verb in ("best", "score"))
    assert solver("best", name, y * scale, delta=3 * scale) == close(best * scale, rel=1e-9)
    assert solver("score", name, y * scale, delta=3 * scale) == close(score * scale**2, rel=1e-9)


@pytest.mark.parametrize("p", [1.0001, 1.001, 1.01])
def test_lp_converges_on_a_data_point(solver, p):
    rows = stack({"y": [0, -3, 13]}, {"y": [0, 1, -15]}, {"y": [1, -3, 13]}, {"y": [-1, 0, 0, 9]})
    loss = const.loss("lp", p=p)
    got, want = solver.groups("best", loss, rows), REFERENCE.groups("best", loss, rows)
    assert_agree(rows, "best", loss, got, want)


def large_groups(values):
    """Orders that defeat naive selection, each with even and with badly skewed weights."""
    rng = np.random.default_rng(0)
    size = len(values)
    rising = np.sort(values)
    shapes = [
        values,
        rising,
        rising[::-1],
        np.concatenate([rising[::2], rising[1::2][::-1]]),
        np.full(size, values[0]),
        rng.choice(values[:3], size),
        np.where(np.arange(size) == 7, rising[-1], rising[0]),
    ]
    weights = [np.full(size, 0.1), 10.0 ** rng.choice([-6, 0, 6], size, p=[0.9, 0.099, 0.001])]
    return stack(*({"y": y, "weight": w} for y in shapes for w in weights))


@pytest.fixture(scope="module")
def tied():
    """Few enough distinct values for the reference, which merges equal rows."""
    return large_groups(np.random.default_rng(1).integers(1, 40, 20_000) ** 2 / 7)


@pytest.fixture(scope="module")
def distinct():
    return large_groups(np.random.default_rng(2).lognormal(size=40_000))


@each(named("mse", "mae", "pinball", "trimmed", "winsorized", "mape", "huber", "zero_one"))
def test_large_tied_groups_match_the_reference(solver, loss, tied):
    merged = tied.group_by("group", "y", "weight").agg(repeats=pl.len())
    merged = merged.select("group", "y", weight=pl.col("weight") * pl.col("repeats"))
    for verb in ("best", "score"):
        got, want = solver.groups(verb, loss, tied), REFERENCE.groups(verb, loss, merged)
        assert_agree(merged, verb, loss, got, want)


@pytest.mark.parametrize("q", [0.001, 0.5, 0.9])
def test_large_groups_give_the_order_statistics(engine, q, distinct):
    even, skewed = (distinct.filter(pl.col("group") % 2 == i) for i in (0, 1))
    rank = round(q * 40_000)
    ordered = [np.sort(rows["y"]) for rows in even.partition_by("group")]
    ties = [{"lower": y[rank - 1], "upper": y[rank]} for y in ordered]
    weighted = [
        np.quantile(rows["y"], q, weights=rows["weight"], method="inverted_cdf")
        for rows in skewed.partition_by("group")
    ]
    assert engine.groups("interval", "pinball", even.drop("weight"), q=q) == ties
    assert engine.groups("interval", "pinball", even, q=q) == ties
    assert engine.groups("best", "pinball", skewed, q=q) == weighted


def test_the_table_macro_keeps_ties_in_large_groups(macros):
    rows = stack(*({"y": np.arange(100_000), "weight": w} for w in (0.1, 0.7, 1e300)))
    assert on_duckdb(macros, rows, "best_by", "mae", {}) == [49_999.5] * 3
    assert on_duckdb(macros, rows, "best_by", "pinball", {"q": 0.28}) == [27_999.5] * 3


PULLS = {
    "lp": lambda r, p, q: np.where(r > 0, q**p, -((1 - q) ** p)) * abs(r) ** (p - 1),
    "expectile": lambda r, q: np.where(r > 0, q, 1 - q) * r,
    "huber": lambda r, delta: r.clip(-delta, delta),
    "pseudo_huber": lambda r, delta: r / np.hypot(1, r / delta),
    "fair": lambda r, delta: r / (1 + abs(r) / delta),
    "log_cosh": np.tanh,
}


@each(named(*PULLS))
def test_large_groups_match_scipy_root_finding(solver, loss, distinct):
    def root(y, w):
        def pull(c):
            return (w * PULLS[loss.name](y - c, **loss.params)).sum()

        return brentq(pull, y.min(), y.max(), xtol=1e-14)

    rows = distinct.filter(pl.col("group").is_in([0, 1, 3, 6, 8, 13]))
    want = [root(g["y"].to_numpy(), g["weight"].to_numpy()) for g in rows.partition_by("group")]
    assert_agree(rows, "best", loss, solver.groups("best", loss, rows), want)


@each(named("mse", "pinball", "trimmed", "expectile", "zero_one", "gini"))
def test_one_very_large_group_equals_its_distinct_rows_weighted(solver, loss):
    """One group is split among threads, where many groups are shared out whole."""
    rng = np.random.default_rng(3)
    few = stack(sample(loss, rng, 60).select("y", weight=rng.integers(1, 10_000, 60)))
    many = few[rng.permutation(np.repeat(range(60), few["weight"]))]
    for verb, rows in [("best", many.drop("weight")), ("score", many.with_columns(weight=0.1))]:
        got, want = solver.groups(verb, loss, rows), REFERENCE.groups(verb, loss, few)
        assert_agree(few, verb, loss, got, want)


def test_the_least_msle_keeps_its_digits_near_minus_one(solver):
    y, weight = [-0.9997, -1 + 1e-12], [1.8, 491.7]
    want = REFERENCE("score", "msle", y, weight=weight)
    assert solver("score", "msle", y, weight=weight) == close(want, rel=1e-9)
