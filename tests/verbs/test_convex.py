"""A user's own convex loss: `const.convex` in Polars and `const_minimize` in SQL."""

import math

import numpy as np
import polars as pl
import pytest
from engine_support import NAN, REFERENCE, close, sample, stack

import polars_const as const

LP = const.loss("lp", p=1.5)
POWER = (lambda y, c: (y - c).abs() ** 1.5, "abs(y - c) ** 1.5")
SQUARE = (lambda y, c: (y - c) ** 2, "(y - c) ** 2")


@pytest.fixture(params=["polars", "duckdb"])
def minimize(request):
    """Each group's minimiser of a row loss, given as (Polars function, SQL text)."""

    def run(rows, row_loss):
        function, text = row_loss
        weight = "weight" if "weight" in rows.columns else None
        if request.param == "polars":
            best = const.best("y", const.convex(function), weight=weight)
            return rows.group_by("group").agg(best).sort("group")["y"].to_list()
        call = f"const_minimize(y, lambda y, c: {text}{', weight := weight' if weight else ''})"
        result = (
            request.getfixturevalue("macros")
            .from_arrow(rows.to_arrow())
            .query("rows", f'SELECT {call} FROM rows GROUP BY "group" ORDER BY "group"')
        )
        return [value for (value,) in result.fetchall()]

    return run


@pytest.fixture(scope="module")
def rows():
    rng = np.random.default_rng(0)
    plain = [sample(LP, rng, size).select("y", "weight", "pred") for size in (1, 2, 3, 8, 30)]
    scaled = [plain[3].with_columns(pl.col("y", "pred") * k) for k in (1e-100, 1e100)]
    return stack(*plain, *scaled)


@pytest.mark.parametrize(
    ("loss", "row_loss"),
    [
        (LP, POWER),
        (const.loss("mse"), SQUARE),
        (
            const.loss("pinball", q=0.9),
            (
                lambda y, c: pl.max_horizontal(0.9 * (y - c), 0.1 * (c - y)),
                "greatest(0.9 * (y - c), 0.1 * (c - y))",
            ),
        ),
    ],
    ids=["power", "square", "pinball"],
)
def test_it_reaches_the_minimum_of_a_known_loss(minimize, rows, loss, row_loss):
    for frame in (rows.drop("pred"), rows.drop("pred", "weight")):
        found = frame.with_columns(pred=pl.Series(minimize(frame, row_loss)).gather(frame["group"]))
        least = REFERENCE.groups("score", loss, frame)
        assert REFERENCE.groups("score", loss, found) == close(least, rel=1e-12)


def test_a_minimum_outside_the_data_is_found(minimize):
    shifted = (lambda y, c: (y + 1000 - c) ** 2, "(y + 1000 - c) ** 2")
    assert minimize(stack({"y": [1, 3]}, {"y": [5]}), shifted) == close([1002, 1005], rel=1e-6)
    ridge = (lambda y, c: (y - c) ** 2 + c**2, "(y - c) ** 2 + c ** 2")
    assert minimize(stack({"y": [10, 12]}, {"y": [8]}), ridge) == close([5.5, 4], rel=1e-6)


def test_a_flat_minimum_gives_its_midpoint(minimize):
    absolute = (lambda y, c: (y - c).abs(), "abs(y - c)")
    assert minimize(stack({"y": [4, 8]}, {"y": [0, 1, 4, 90]}), absolute) == close(
        [6, 2.5], rel=1e-6
    )


def test_a_loss_may_be_undefined_at_the_end_of_the_bracket(minimize):
    poisson = (lambda y, c: c - y * c.log(), "c - y * ln(c)")
    assert minimize(stack({"y": [0, 1, 8]}), poisson) == close([3], rel=1e-6)


def test_a_loss_with_no_minimum_is_an_error(minimize):
    with pytest.raises(Exception, match="minimum"):
        minimize(stack({"y": [1, 3]}), (lambda y, c: y - c, "y - c"))


def test_the_rules_for_rows_hold(minimize):
    rows = stack(
        {"y": [1, None, 3, 50, NAN], "weight": [1, 1, 1, None, 0]},
        {"y": [1, NAN], "weight": [1, 1]},
        {"y": [1, math.inf], "weight": [1, 1]},
        {"y": [7], "weight": [0]},
        {"y": [0.1, 0.1], "weight": [1, 2]},
    )
    assert minimize(rows, SQUARE) == [close(2, rel=1e-6), close(NAN), close(NAN), None, 0.1]
    with pytest.raises(Exception, match=r"weights must be finite and >= 0, got -1\.0"):
        minimize(stack({"y": [1, 2], "weight": [3, -1]}), SQUARE)


def test_score_and_skill_in_polars(rows):
    own = const.convex(SQUARE[0])
    result = rows.group_by("group", maintain_order=True).agg(
        least=const.score("y", own, weight="weight"),
        score=const.score("y", own, pred="pred", weight="weight"),
        skill=const.skill("y", own, pred="pred", weight="weight"),
    )
    assert result["least"].to_list() == close(REFERENCE.groups("score", "mse", rows.drop("pred")))
    assert result["score"].to_list() == close(REFERENCE.groups("score", "mse", rows))
    assert result["skill"].to_list() == close(REFERENCE.groups("skill", "mse", rows), rel=1e-9)


@pytest.mark.parametrize("verb", ["interval", "intercept"])
def test_the_other_verbs_refuse_it(verb):
    with pytest.raises(ValueError, match="convex"):
        getattr(const, verb)("y", const.convex(SQUARE[0]))


def test_a_row_loss_that_reads_other_rows_is_refused():
    with pytest.raises(ValueError, match="must not depend on other rows"):
        const.convex(lambda y, c: (y - y.mean() - c) ** 2)
