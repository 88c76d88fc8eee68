"""Folds that go forward in time: equal to a loop over the blocks, and blind to the future."""

from datetime import date

import numpy as np
import polars as pl
import pytest
from datasets import flights

import polars_const as const


def by_loop(data, loss, time, window=None, train=None, **options):
    """`fit` on the past and `predict` the block, for each block in turn."""
    times, parts = data[time].unique().sort(), []
    data = data.with_row_index("place")
    for index, now in enumerate(times):
        first = times[max(0, index - (window or index))]
        past = data.filter(pl.col(time).is_between(first, now, "left")).drop("place")
        past = past if train is None else pl.concat([train, past])
        if len(past):
            block = data.filter(pl.col(time) == now)
            parts.append(
                block.select("place", const.fit(past, "y", loss, **options).predict(block))
            )
    return data.select("place").join(pl.concat(parts), "place", "left").sort("place")["constant"]


@pytest.mark.parametrize(
    ("loss", "y"),
    [("mse", "arr_delay"), (const.loss("pinball", q=0.9), "arr_delay"), ("accuracy", "carrier")],
    ids=str,
)
def test_the_flights_equal_a_loop_in_any_order(loss, y, assert_close):
    data = flights().select("month", "origin", "dest", y=y)
    options = {"by": ["origin", "dest"], "folds": const.forward("month")}
    all_history = const.forward("month", window=None)
    found = const.out_of_fold(data, "y", loss, prior=20, **options | {"folds": all_history})
    assert_close(found, by_loop(data, loss, "month", by=["origin", "dest"], prior=20))
    order = np.random.default_rng(0).permutation(len(data))
    auto = const.out_of_fold(data, "y", loss, **options)
    assert_close(const.out_of_fold(data[order], "y", loss, **options), auto[order])


@pytest.mark.parametrize("window", [None, 2])
def test_every_loss_equals_a_loop(loss, window, sample, assert_close):
    data = sample(loss).with_columns(t=pl.int_range(pl.len()) % 5)
    options = {"by": ["a", "b"], "weight": "w", "prior": 1.5}
    found = const.out_of_fold(data, "y", loss, folds=const.forward("t", window=window), **options)
    expected = by_loop(data, loss, "t", window, **options)
    assert_close(found, expected, rel_tol=1e-6 if loss.name == "convex" else 1e-9)


@pytest.mark.parametrize("name", ["mse", "max_error", "gini"])
@pytest.mark.parametrize("window", [None, 23])
def test_many_blocks_equal_a_loop(name, window, sample, assert_close):
    data = sample(const.loss(name), rows=700).with_columns(t=pl.int_range(700) % 70)
    options = {"by": ["a", "b"], "weight": "w", "prior": 1}
    found = const.out_of_fold(data, "y", name, folds=const.forward("t", window=window), **options)
    assert_close(found, by_loop(data, name, "t", window, **options))


@pytest.mark.parametrize("name", ["mse", "mae", "poisson", "cross_entropy"])
@pytest.mark.parametrize("window", [None, 2])
def test_nothing_in_or_after_a_block_touches_its_constants(name, window, sample, assert_close):
    data = sample(const.loss(name), rows=200).with_columns(t=pl.int_range(200) // 40)
    options = {"by": ["a", "b"], "weight": "w", "folds": const.forward("t", window=window)}
    before = const.out_of_fold(data, "y", name, **options)
    for block in range(1, 5):
        other = pl.when(pl.col("t") < block).then(pl.col("y", "w"))
        changed = data.with_columns(
            pl.when(pl.col("t") < block).then(name).otherwise(pl.col(name).reverse())
            for name in "yw"
        )
        for frame in (changed, data.with_columns(other)):
            end = 40 * (block + 1)
            after = const.out_of_fold(frame, "y", name, **options)
            assert_close(after[:end], before[:end], rel_tol=1e-14)


@pytest.mark.parametrize("window", [None, 1])
def test_training_rows_come_before_every_block(window, sample):
    data = sample(const.loss("mae")).with_columns(t=pl.int_range(pl.len()) % 4)
    train, options = sample(const.loss("mae"), seed=1).with_columns(t=0), {"by": "a", "prior": 2}
    constants = by_loop(data, "mae", "t", window, train.cast({"t": pl.Int64}), **options)
    folds = const.forward("t", window=window)
    found = const.report(
        data, "y", "mae", pred="w", train=train.drop("t"), folds=folds, missing="skip", **options
    )
    expected = data.select(const.skill("y", "mae", "w", baseline=pl.lit(constants))).item()
    assert found["skill"].item() == pytest.approx(expected, 1e-12)


def test_history_is_fitted_on_and_not_scored():
    data = pl.DataFrame(
        {"t": [1, 2, 3, 4, 4], "y": [1, 3, 8, 20, 4], "p": [None, None, 7, None, 5]}
    )
    folds = const.forward("t", window=None)
    table = const.report(data, "y", "mae", pred="p", segments="t", folds=folds)
    columns = "t", "rows", "score", "baseline_score", "missing_rows", "skipped_rows"
    assert table.select(columns).rows() == [
        (None, 3, 19 / 3, 8, 1, 0),
        (3, 1, 1, 6, 0, 0),
        (4, 2, 9, 9, 1, 0),
    ]


def test_blocks_have_about_equal_rows_and_never_split_a_value():
    def sizes(times, blocks):
        data = pl.DataFrame({"t": times, "y": np.arange(len(times))})
        constants = const.out_of_fold(data, "y", "mse", folds=const.forward("t", blocks))
        return constants.rle().struct.field("len").to_list()

    assert sizes(np.arange(1000), 4) == [250] * 4
    assert sizes([0] * 90 + [*range(1, 11)], 3) == [90, 5, 5]
    assert sizes([1, 2, 3] + [4] * 97, 3) == [2, 1, 97]


def test_fit_keeps_the_latest_window():
    data = pl.DataFrame(
        {"t": [date(2020, 1, d) for d in (1, 2, 3)], "g": [*"abb"], "y": [100, 2, 4]}
    )
    base = const.fit(data, "y", "mse", by="g", folds=const.forward("t", window=2))
    assert base.table.select("g", "rows", "constant").rows() == [("a", 0, 3), ("b", 2, 3)]
    assert base.predict(data, details=True).rows() == [(3, False)] * 3
    assert (
        const.fit(data, "y", "mse", folds=const.forward("t", window=None)).table["rows"].item() == 3
    )


def test_an_enum_goes_in_its_declared_order():
    months = pl.Series(["feb", "jan", "apr"], dtype=pl.Enum(["jan", "feb", "apr"]))
    data = pl.DataFrame({"t": months, "y": [4, 2, 9]})
    assert const.out_of_fold(data, "y", "mse", folds=const.forward("t")).to_list() == [2, None, 3]


@pytest.mark.parametrize(
    ("times", "options", "message"),
    [
        (["jan", "feb"], {}, "text does not sort in time order"),
        ([1, None], {}, "needs a time for every row"),
        ([1.0, np.nan], {}, "needs a time for every row"),
        (range(401), {}, "up to 400 blocks, but 't' has 401 values; set blocks"),
        ([1, 2], {"blocks": 3}, "cannot make 3 blocks of the 2 values"),
        ([1, 1], {}, "no block of 't' has earlier rows"),
        ([1, 2], {"blocks": 1}, "blocks must be a count from 2 to 400"),
        ([1, 2], {"window": 0}, "window must be a count from 1"),
    ],
)
def test_bad_input(times, options, message):
    with pytest.raises(ValueError, match=message):
        const.report(
            pl.DataFrame({"t": times, "y": 1}), "y", "mse", folds=const.forward("t", **options)
        )


@pytest.mark.parametrize("name", ["mse", "mae", "accuracy", "gini"])
def test_with_no_rows_to_fit_on_every_block_is_history(name, sample):
    data = sample(const.loss(name))
    for frame in (data.clear(), data.with_columns(pl.when(False).then("y"))):
        found = const.out_of_fold(frame, "y", name, by="a", folds=const.forward("fold"))
        assert found.to_list() == [None] * len(frame)


def test_counts_may_be_small_numpy_integers():
    data = pl.DataFrame({"t": range(10), "y": range(10)})
    folds = const.forward("t", blocks=np.uint8(5), window=np.uint8(7))
    assert const.fit(data, "y", "mse", folds=folds).table["rows"].item() == 10


def test_a_later_weight_moves_no_edge_of_a_bin():
    row = pl.int_range(60)
    data = pl.select(t=row // 20, x=row % 20, y=row % 20, w=1.0)
    heavy = data.with_columns(w=pl.when(t=2).then(pl.col("x") ** 4 + 1.0).otherwise("w"))
    options = {"by": const.bins("x", 4), "weight": "w", "folds": const.forward("t")}
    before, after = (const.out_of_fold(x, "y", "mse", **options) for x in (data, heavy))
    assert after.equals(before)


@pytest.mark.parametrize("trained", [False, True])
def test_a_gap_leaves_out_the_blocks_just_before(trained):
    data = pl.DataFrame({"t": range(5), "y": [1, 2, 4, 8, 16], "p": 0})
    options = {"train": pl.DataFrame({"y": [0]}) if trained else None, "pred": "p", "segments": "t"}
    table = const.report(data, "y", "mse", folds=const.forward("t", window=2, gap=1), **options)
    constants = [0, 0, 1 / 2, 1, 2] if trained else [1, 1.5, 3]
    errors = data["y"][-len(constants) :] - pl.Series(constants, dtype=pl.Float64, strict=False)
    assert table["baseline_score"][1:].to_list() == pytest.approx((errors**2).to_list())


@pytest.mark.parametrize("name", ["mse", "mae", "gini"])
def test_nothing_in_a_gap_touches_the_constants_or_their_prior(name, sample, assert_close):
    data = sample(const.loss(name), rows=300).with_columns(t=pl.int_range(300) // 50)
    options = {"by": ["a", "b"], "weight": "w", "folds": const.forward("t", gap=2)}
    later = (pl.when(pl.col("t") < 3).then(x).otherwise(pl.col(x).reverse()) for x in "yw")
    before, after = (
        const.out_of_fold(x, "y", name, **options) for x in (data, data.with_columns(later))
    )
    assert_close(after, before, rel_tol=1e-14)
