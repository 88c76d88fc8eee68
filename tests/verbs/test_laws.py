"""Seeded laws that hold for every entry of the catalogue, on both engines."""

from functools import cache
from itertools import pairwise

import numpy as np
import polars as pl
import pytest
from engine_support import (
    CATALOGUE,
    COSTS,
    INF,
    REFERENCE,
    SHARES,
    assert_agree,
    each,
    of_shares,
    sample,
    stack,
)

import polars_const as const

pytestmark = pytest.mark.slow

LOSSES = [*CATALOGUE, const.loss("lp", p=1.3), const.loss("lp", p=INF)]
SIZES = [1, 2, 2, 3, 4, 4, 5, 6, 8, 11, 17, 40]
GROUPS = len(SIZES)
INVERSE_LINKS = {
    "identity": lambda raw: raw,
    "log": lambda raw: raw.exp(),
    "logit": lambda raw: 1 / (1 + (-raw).exp()),
    "half_logit": lambda raw: 1 / (1 + (-2 * raw).exp()),
}


@cache
def rows_for(loss):
    rng = np.random.default_rng(list(loss.name.encode()))
    return stack(*(sample(loss, rng, size) for size in SIZES))


@cache
def results(engine, loss):
    """{variant: {check: one value per group}}. One query holds all variants, to save planning."""
    rows = rows_for(loss).cast({"weight": pl.Float64})
    variants = {
        "plain": rows,
        "shuffled": rows.sample(fraction=1, shuffle=True, seed=1),
        **{k: rows.with_columns(pl.col("weight") * k) for k in (0.7, 1e-200, 1e200)},
    }
    stacked = pl.concat(
        frame.with_columns(pl.col("group") + i * GROUPS)
        for i, frame in enumerate(variants.values())
    )
    found = {
        name: engine.groups(verb, loss, used) for name, verb, used in engine.checks(stacked, loss)
    }
    return {
        variant: {name: values[i * GROUPS : (i + 1) * GROUPS] for name, values in found.items()}
        for i, variant in enumerate(variants)
    }


def assert_unchanged(engine, loss, variant):
    found = results(engine, loss)
    for name, verb, used in engine.checks(rows_for(loss), loss):
        assert_agree(used, verb, loss, found[variant][name], found["plain"][name])


def with_constants(rows, constants, loss):
    """The rows' y and weight, with each group's constant as the prediction."""
    pred = pl.Series(constants, dtype=SHARES if of_shares(loss) else None)
    return rows.select("group", "y", "weight", pred=pred.gather(rows["group"]))


def rivals(loss, best, y):
    """Constants near the best one, and the group's own values."""
    if of_shares(loss):
        return [
            {label: (1 - step) * best.get(label, 0) + step * (label == to) for label in COSTS}
            for to in COSTS
            for step in (1e-3, 0.1, 1)
        ]
    if loss.definition.on_labels:
        return list(COSTS)
    return [*y, *(best + step * (end - best) for end in (min(y), max(y)) for step in (1e-3, 0.1))]


@each(LOSSES)
def test_every_verb_matches_the_reference(solver, loss):
    for name, verb, used in solver.checks(rows_for(loss), loss):
        got = results(solver, loss)["plain"][name]
        assert_agree(used, verb, loss, got, REFERENCE.groups(verb, loss, used))


@each(LOSSES)
def test_row_order_changes_nothing(solver, loss):
    assert_unchanged(solver, loss, "shuffled")


@each(LOSSES)
def test_rescaled_weights_change_nothing(solver, loss):
    for factor in (0.7, 1e-200, 1e200):
        assert_unchanged(solver, loss, factor)


@each(LOSSES)
def test_whole_weights_equal_repeated_rows(solver, loss):
    rows = rows_for(loss)
    repeated = rows[np.repeat(range(len(rows)), rows["weight"])].drop("weight")
    for name, verb, used in solver.checks(repeated, loss):
        got = solver.groups(verb, loss, used)
        assert_agree(used, verb, loss, got, results(solver, loss)["plain"][name])


@each(LOSSES)
def test_a_group_gives_the_result_of_its_rows_alone(solver, loss):
    alone = rows_for(loss).filter(group=9).select("group", "y", "weight")
    for verb in ("best", "score"):
        among_others = results(solver, loss)["plain"][verb][9]
        assert_agree(alone, verb, loss, solver.groups(verb, loss, alone), [among_others])


@each(LOSSES)
def test_no_nearby_constant_or_data_value_scores_better(engine, loss):
    found = results(engine, loss)["plain"]
    groups = rows_for(loss).partition_by("group")
    trials = [
        (rows, constant, least)
        for rows, best, least in zip(groups, found["best"], found["score"], strict=True)
        for constant in [best, *rivals(loss, best, rows["y"].unique().sort())]
    ]
    frames, constants, minima = zip(*trials, strict=True)
    trial_of_row = np.repeat(range(len(frames)), [len(frame) for frame in frames])
    stacked = pl.concat(frames).with_columns(group=trial_of_row)
    scores = engine.groups("score", loss, with_constants(stacked, constants, loss))
    sign = -1 if loss.name == "accuracy" else 1
    excess = [sign * (score - least) for score, least in zip(scores, minima, strict=True)]
    assert all(more >= -1e-9 * least for more, least in zip(excess, minima, strict=True))
    assert max(excess) > 0


@each(LOSSES)
def test_the_best_constant_has_no_skill(engine, loss):
    found = results(engine, loss)["plain"]
    skills = engine.groups("skill", loss, with_constants(rows_for(loss), found["best"], loss))
    perfect = 1 if loss.name == "accuracy" else 0
    expected = [None if score == perfect else 0 for score in found["score"]]
    assert skills == pytest.approx(expected, abs=1e-9)
    assert 0 in expected


@each([loss for loss in LOSSES if loss.definition.link and not loss.definition.on_labels])
def test_no_nearby_intercept_scores_better(engine, loss):
    rows = rows_for(loss).filter(group=GROUPS - 1)
    best = results(engine, loss)["plain"]["intercept(offset)"][-1]
    inverse = INVERSE_LINKS[loss.definition.link.name]
    trials = [
        rows.select("y", "weight", pred=inverse(pl.col("offset") + best + step))
        for step in (-0.1, -1e-3, 0, 1e-3, 0.1)
    ]
    scores = engine.groups("score", loss, stack(*trials))
    for outward in (scores[2:], scores[2::-1]):
        assert all(far >= near * (1 - 1e-12) for near, far in pairwise(outward))
