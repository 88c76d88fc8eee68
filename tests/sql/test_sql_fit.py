"""const_fit against const.fit, and its table served by const_predict."""

import math

import duckdb
import numpy as np
import polars as pl
import pytest
from engine_support import CATALOGUE, each
from polars.testing import assert_frame_equal

import polars_const as const


def shops(seed=0, size=300):
    """Some keys and targets are null, some weights are 0, and one shop has no row that counts."""
    rng = np.random.default_rng(seed)
    region = rng.integers(4, size=size)
    shop = rng.zipf(1.6, size) % 20
    frame = pl.DataFrame(
        {
            "region": [f"r{number}" for number in region],
            "shop": shop,
            "month": rng.integers(4, size=size),
            "y": (region + shop % 3 + rng.uniform(1, 4, size)) / 10,
            "w": rng.integers(0, 4, size) * (shop != 3),
        }
    )
    return frame.with_columns(
        pl.when(pl.Series(rng.random(size) > 0.1)).then(name) for name in ("region", "shop", "y")
    )


def call(loss, by, **options):
    loss = const.loss(loss)
    tail = "".join(f', "{name}" := {value}' for name, value in (options | loss.params).items())
    return f"const_fit('shops', y, '{loss.name}', {by}{tail})"


@pytest.fixture
def assert_same(macros, tmp_path):
    """Every level of const_fit's table is that of the file which Python saves."""

    def assert_same(data, loss, by, **options):
        macros.register("shops", data.to_arrow())
        ours = macros.sql(f"FROM {call(loss, by, **options)}").pl()
        base = const.fit(data, "y", loss, by=by, **options)
        base.save(tmp_path / "base.parquet")
        theirs = pl.read_parquet(tmp_path / "base.parquet").with_columns(prior=base.prior)
        assert_frame_equal(ours, theirs, check_dtypes=False, rel_tol=1e-9, abs_tol=1e-14)

    return assert_same


@pytest.mark.slow
@each([loss for loss in CATALOGUE if not loss.definition.on_labels])
def test_every_loss_under_the_default_prior(assert_same, loss):
    assert_same(shops(), loss, ["region", "shop"], weight="w")


@pytest.mark.parametrize(
    ("by", "options"),
    [
        ([], {}),
        (["shop"], {"prior": 0}),
        (["shop", "month", "region"], {}),
        (["region", "shop"], {"prior": 2.5}),
        (["shop"], {"folds": 2}),
        (["shop"], {"folds": "month"}),
        (["month", "shop"], {"folds": "month"}),  # each group lies in one fold
    ],
    ids=str,
)
def test_options(assert_same, by, options):
    assert_same(shops(seed=1), "mae", by, **options)


def test_a_tie_goes_to_the_larger_prior(macros):
    macros.register("shops", shops().with_columns(y=1.0).to_arrow())
    assert macros.sql(f"SELECT DISTINCT prior FROM {call('mae', 'shop')}").fetchall() == [
        (math.inf,)
    ]


def test_single_rows_take_the_prior_of_their_broader_groups(assert_same):
    assert_same(shops().with_row_index("sale"), "mse", ["region", "sale"])


def test_one_event_chooses_no_bold_prior(assert_same, macros):
    data = shops().with_columns(y=(pl.int_range(pl.len()) == 7).cast(pl.Float64))
    assert_same(data, "log_loss", ["region", "shop"])
    assert macros.sql(f"SELECT min(prior) FROM {call('log_loss', 'shop')}").fetchall() == [
        (math.inf,)
    ]


def test_a_nan_target_stays_in_its_own_groups(assert_same):
    data = shops().with_columns(y=pl.when(region="r1", shop=1).then(math.nan).otherwise("y"))
    assert_same(data, "mse", ["region", "shop"])


@pytest.mark.parametrize("by", [[], ["region"], ["region", "shop"]])
def test_const_predict_serves_the_table(macros, by):
    macros.register("shops", shops().to_arrow())
    new = shops(seed=2, size=100).with_columns(pl.col("region").replace("r0", "R0"))
    macros.register("unserved", new.to_arrow())
    served = macros.sql(f"""WITH base AS (FROM {call("mae", by, weight="w")})
        FROM const_predict('unserved', 'base', {by}, details := true)""").pl()
    base = const.fit(shops(), "y", "mae", by=by, weight="w")
    expected = new.with_columns(base.predict(new, details=True))
    assert_frame_equal(served, expected, check_row_order=False, rel_tol=1e-12)
    assert served["fallback"].any() == bool(by)


@pytest.mark.parametrize(
    ("baseline", "keys", "message"),
    [
        ("FROM base", ["shop", "region"], r"has the keys \[region, shop\]"),
        ("FROM base", ["region"], "has the keys"),
        ("SELECT * EXCLUDE prior FROM base", ["region", "shop"], "is not a table of const_fit"),
        ("FROM shops", ["region", "shop"], "is not a table of const_fit"),
        ("FROM base WHERE false", ["region", "shop"], "fitted on no rows"),
        ("FROM base UNION ALL FROM base", ["region", "shop"], "holds a group twice"),
    ],
)
def test_const_predict_refuses_another_table(macros, baseline, keys, message):
    macros.register("shops", shops().to_arrow())
    tables = (
        f"WITH base AS (FROM {call('mse', ['region', 'shop'], prior=1)}), other AS ({baseline})"
    )
    with pytest.raises(duckdb.Error, match=message):
        macros.sql(f"{tables} FROM const_predict('shops', 'other', {keys})").fetchall()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("y, 'poisson', i, weight := 1e6", "no group has a second row. Give prior := 0"),
        ("y, 'poisson', ['g', 'i'], weight := 1e6", "no group has a second row"),
        ("y, 'mae', ['i', 'g']", "no group has a second row"),
        ("y, 'accuracy', g", "accuracy: const_fit takes only losses of numbers"),
        ("y, 'pinball', g, q := [0.1, 0.9]", "const_fit takes one q"),
        ("y, 'mae', g, prior := -1", "prior must be 'auto' or a number >= 0, got -1"),
        ("-y, 'poisson', g", "poisson: y must be >= 0"),
        ("'y', 'mae', g", "y is the text 'y'"),
        ("y, 'mae', level", "its own column level"),
        ("y, 'mae', g, folds := 1", "count from 2 to 100"),
    ],
)
def test_bad_input(macros, arguments, message):
    rows = "WITH t AS (SELECT i, i % 2 AS g, g AS level, i + 1 AS y FROM range(9) r(i))"
    with pytest.raises(duckdb.Error, match=message):
        macros.sql(f"{rows} SELECT constant FROM const_fit('t', {arguments})").fetchall()
