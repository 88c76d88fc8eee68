"""The automatic window, and training rows as history at their own time."""

import math

import numpy as np
import polars as pl
import pytest

import polars_const as const

FORWARD = const.forward("t")
BACKTEST = const.forward("t", cutoff="cutoff")


def panel(drift, series=5, times=40, seed=0):
    """Series at different levels, each with noise and a random walk of this step size."""
    rng = np.random.default_rng(seed)
    walks = drift * rng.normal(size=(series, times)).cumsum(axis=1)
    y = 20 * np.arange(series)[:, None] + walks + rng.normal(size=walks.shape)
    key, time = np.indices(walks.shape).reshape(2, -1)
    return pl.DataFrame({"key": key, "t": time, "y": y.ravel()})


def constants(data, loss="mse", window="auto", **options):
    folds = const.forward("t", window=window)
    return const.out_of_fold(data, "y", loss, folds=folds, **options)


def test_the_last_value_does_not_pass_on_a_trend():
    t = pl.int_range(40)
    data = pl.select(t=t, y=t + t % 3).with_columns(last=pl.col("y").shift())
    all_history = const.forward("t", window=None)
    assert const.verdict(const.report(data, "y", "mae", pred="last", folds=all_history)).passed
    assert not const.verdict(const.report(data, "y", "mae", pred="last", folds=FORWARD)).passed


@pytest.mark.parametrize("loss", ["mse", "mae", const.loss("huber", delta=1)], ids=str)
def test_a_random_walk_gets_its_last_value(loss):
    data = panel(drift=10).with_columns(last=pl.col("y").shift().over("key"))
    late = data["t"] > 20
    found = constants(data, loss, by="key", prior=0)
    assert found.filter(late).to_list() == pytest.approx(data["last"].filter(late).to_list())


def test_a_season_as_a_key_gets_the_last_season():
    t = pl.int_range(200)
    data = pl.select(t=t, day=t % 7, y=100 * (t % 7) + t)
    found = constants(data, by="day")
    assert (data["y"] - found)[100:].to_list() == pytest.approx([7] * 100)


@pytest.mark.parametrize("loss", ["mse", "mae"])
def test_a_steady_series_costs_at_most_two_percent(loss):
    def score(data, window):
        folds = const.forward("t", window=window)
        return const.report(data, "y", loss, folds=folds)["score"].item()

    series = [panel(drift=0, series=1, times=60, seed=seed) for seed in range(15)]
    assert np.mean([score(data, "auto") / score(data, None) for data in series]) <= 1.02


@pytest.mark.parametrize("loss", ["mse", "mae", "poisson", "accuracy"])
@pytest.mark.parametrize("gap", [0, 2])
def test_a_later_target_moves_no_constant_prior_or_window(loss, gap, assert_close):
    data = panel(drift=3, times=24).with_columns(pl.col("y").abs() // 4)
    folds = const.forward("t", gap=gap)
    before = const.out_of_fold(data, "y", loss, by="key", folds=folds)
    for time in (6, 15):
        later = pl.when(pl.col("t") < time - gap).then("y").otherwise(pl.col("y").reverse())
        after = const.out_of_fold(data.with_columns(later), "y", loss, by="key", folds=folds)
        known = data["t"] <= time
        assert_close(after.filter(known), before.filter(known), rel_tol=1e-14)


@pytest.mark.parametrize("loss", ["mse", "mae"])
@pytest.mark.parametrize("drift", [0, 1, 10])
def test_fit_serves_the_window_that_the_next_block_takes(loss, drift):
    data = panel(drift)
    is_last = data["t"] == 39
    base = const.fit(data.filter(~is_last), "y", loss, by="key", folds=FORWARD)
    expected = constants(data, loss, by="key").filter(is_last)
    assert base.predict(data.filter(is_last)).to_list() == pytest.approx(expected.to_list())


@pytest.mark.parametrize("loss", ["poisson", "log_loss", "cross_entropy"])
def test_no_window_calls_an_outcome_impossible_that_history_has_seen(loss):
    y = [1, 0, 1, 1] * 5 + [0] * 100 + [1]
    data = pl.DataFrame({"t": range(len(y)), "y": y, "p": [None] * 30 + [0.5] * 91})
    pred = {} if loss == "cross_entropy" else {"pred": "p"}
    table = const.report(data, "y", loss, folds=FORWARD, segments="t", **pred)
    assert math.isfinite(table["baseline_score"][-1])


@pytest.mark.parametrize("window", [1, "auto"])
def test_a_window_with_no_target_reaches_back_to_one(window):
    y = [*range(0, 300, 10), None, None, 0]
    assert constants(pl.DataFrame({"t": range(33), "y": y}), window=window)[-1] == 290


def test_a_group_that_only_the_window_hides_is_no_fallback():
    data = pl.DataFrame({"t": range(6), "key": [*"ababac"], "y": range(6)})
    table = const.report(data, "y", "mae", by="key", folds=const.forward("t", window=1), prior=0)
    assert table["fallback_rows"].item() == 2  # the first b, and c


@pytest.mark.parametrize("window", [2, None, "auto"])
@pytest.mark.parametrize(("blocks", "gap"), [(None, 0), (None, 2), (10, 0)])
def test_training_rows_are_history_at_their_own_time(window, blocks, gap, assert_close):
    data = panel(drift=3).with_columns(model=pl.when(pl.col("t") >= 20).then(pl.col("y") + 1))
    folds = const.forward("t", blocks, window, gap)
    options = {"pred": "model", "by": "key", "folds": folds}
    train, test = data.filter(pl.col("t") < 20), data.filter(pl.col("t") >= 20)
    apart = const.report(test, "y", "mae", train=train, **options)
    assert_close(apart, const.report(data, "y", "mae", **options))


def test_a_long_train_does_not_count_against_the_limit_on_blocks():
    data = pl.select(t=pl.int_range(3000), y=pl.int_range(3000), model=0)
    table = const.report(data[2990:], "y", "mae", pred="model", train=data[:2990], folds=FORWARD)
    assert table["baseline_score"].item() == 1


def test_a_train_that_reaches_the_data_is_refused():
    data = pl.select(t=pl.int_range(200) // 10, y=pl.int_range(200) // 10)
    with pytest.raises(ValueError, match=r"reaches 19 and the data's starts at 10.*cutoff"):
        const.report(data[100:], "y", "mae", train=data, folds=FORWARD)


def test_a_gap_that_leaves_nothing_to_fit_on_is_refused():
    with pytest.raises(ValueError, match="no block of 't' has earlier rows"):
        const.out_of_fold(panel(0, times=20), "y", "mae", folds=const.forward("t", gap=50))


@pytest.mark.parametrize("loss", ["mse", "mae"])
def test_each_series_may_have_its_own_cutoffs(loss):
    key, age = np.indices((120, 30)).reshape(2, -1)
    history = pl.DataFrame({"key": key, "t": age + 4 * key, "age": age, "y": key * 100.0 + age})
    backtest = history.filter(pl.col("age") >= 26).with_columns(cutoff=pl.col("t") - 1, model=0)
    options = {"pred": "model", "by": "key", "train": history, "prior": 0}
    all_history = const.forward("t", window=None, cutoff="cutoff")
    table = const.report(backtest, "y", loss, folds=all_history, **options)
    errors = (np.arange(26, 30) + 1) / 2
    assert table["baseline_score"].item() == pytest.approx(np.mean(errors ** (1 + (loss == "mse"))))
    assert const.report(backtest, "y", loss, folds=BACKTEST, **options)["baseline_score"][0] == 1
    with pytest.raises(ValueError, match="up to 400 cutoffs, got 480; only means and quantiles"):
        const.report(backtest, "y", "log_cosh", folds=BACKTEST, **options)


def test_a_backtest_chooses_the_window_for_its_horizon():
    """The series reverts to its mean, so the last value is good one step ahead and poor later."""
    rng, y = np.random.default_rng(0), [0.0]
    for _ in range(500):
        y.append(0.8 * y[-1] + rng.normal())
    history = pl.DataFrame({"t": range(501), "y": y})

    def fitted_rows(horizon):
        backtest = history[460:].with_columns(cutoff=pl.col("t") - horizon)
        return const.report(backtest, "y", "mse", train=history, folds=BACKTEST)["fitted_rows"][0]

    assert fitted_rows(1) <= 2
    assert fitted_rows(20) > 400


def test_a_backtest_over_many_horizons_gets_a_window_that_holds_the_season():
    """At its middle horizon alone, a window of 1 would be just last season's value."""
    t = pl.int_range(80)
    history = pl.select(t=t, quarter=t % 4, y=100 * (t % 4) + t)
    backtest = history.join(pl.select(cutoff=pl.int_range(60, 72)), how="cross")
    backtest = backtest.filter((pl.col("t") - pl.col("cutoff")).is_between(1, 8))
    table = const.report(backtest, "y", "mae", by="quarter", train=history, folds=BACKTEST)
    assert table.select("window", "score").row(0) == (4, 6)
