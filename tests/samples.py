"""The losses and the sample table that the tests of the whole queries share."""

import math

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import polars_const as const
from polars_const.catalogue import DECLARATIONS

COSTS = {a: {b: (a != b) * (1 + 2 * i) for b in "abc"} for i, a in enumerate("abc")}
VALUES = {"q": 0.7, "p": 3, "delta": 0.1, "trim": 0.2, "power": 1.5, "costs": COSTS}
LOSSES = [
    *(
        const.loss(d.name, **{p: VALUES.get(p, x.example) for p, x in d.parameters.items()})
        for d in DECLARATIONS.values()
    ),
    const.loss("lp", p=math.inf, q=0.3),
    const.convex(lambda y, c: (y - c) ** 2 + (y - c) ** 4),
]
LINKED = [loss for loss in LOSSES if loss.definition.link and not loss.definition.on_labels]


@pytest.fixture(params=LOSSES, ids=str)
def loss(request):
    """Every loss in turn, unless the test names its own."""
    return request.param


@pytest.fixture(params=LINKED, ids=str)
def linked(request):
    """Every loss of numbers that has a link."""
    return request.param


@pytest.fixture
def sample():
    return _sample


@pytest.fixture
def assert_close():
    return _assert_close


def _sample(loss, rows=120, seed=0):
    """Two keys with nulls and tiny groups, skipped rows, and a target that any such loss takes."""
    rng = np.random.default_rng(seed)
    a = rng.integers(3, size=rows)
    y = (rng.uniform(0.1, 1, rows) + a / 2) / 2
    if loss.definition.target in ("label", "shares"):
        y = np.array([*"abc"])[np.where(rng.random(rows) < 0.4, a, rng.integers(3, size=rows))]
    data = pl.DataFrame(
        {
            "a": pl.Series(a).replace_strict({0: "x", 1: "z", 2: None}),
            "b": pl.Series(rng.geometric(0.4, rows)).replace(2, None),
            "y": y,
            "w": rng.uniform(0.5, 2, rows),
            "fold": rng.integers(3, size=rows),
        }
    )
    row = pl.int_range(rows)
    weight = pl.when(row % 19 == 1).then(0).when(row % 23 != 2).then("w")
    return data.with_columns(pl.when(row % 17 != 0).then("y"), w=weight)


def _assert_close(found, expected, **options):
    """Frames or series; maps of shares are compared by their entries."""

    def plain(frame):
        frame = pl.DataFrame(frame)
        return pl.DataFrame([c.map.entries() if isinstance(c.dtype, pl.Map) else c for c in frame])

    assert_frame_equal(plain(found), plain(expected), **{"rel_tol": 1e-9, "abs_tol": 0, **options})
