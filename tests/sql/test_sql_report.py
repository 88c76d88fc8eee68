"""const_report against const.report, on the flights and on small hard tables."""

import math
import os

import duckdb
import numpy as np
import polars as pl
import pytest
from datasets import flights
from engine_support import CATALOGUE, each
from polars.testing import assert_frame_equal

import polars_const as const

pytestmark = pytest.mark.slow

SEEDS = int(os.environ.get("SQL_SEEDS", "4"))  # more, for a longer search
FIGURES = """pooled rows weight score baseline_score skill skill_se prior fallback_rows missing_rows
    skill_lower skill_upper passed actual predicted window"""


@pytest.fixture(scope="module")
def con():
    with duckdb.connect() as con:
        yield const.register(con, kernels=False)


@pytest.fixture(scope="module")
def year():
    """Some keys, predictions and weights are null, as are the delays of cancelled flights."""
    row = pl.int_range(pl.len())
    return flights().select(
        "month",
        "carrier",
        origin=pl.when(row % 97 > 0).then("origin"),
        dest=pl.when(row % 89 > 0).then("dest"),
        date=pl.date(2013, "month", "day"),
        y="arr_delay",
        model=pl.when(row % 50 > 0).then(pl.col("dep_delay") - 5),
        w=pl.when(row % 83 > 0).then(pl.col("distance") / 1000),
    )


def small(size=400, seed=0):
    rng = np.random.default_rng(seed)
    g = rng.integers(4, size=size)
    frame = pl.DataFrame(
        {
            "g": g,
            "h": rng.zipf(1.6, size) % 30,
            "month": rng.integers(1, 7, size),
            "y": (g + rng.integers(1, 6, size)) / 10,
            "model": (g + rng.uniform(1, 5, size)) / 10,
            "rival": rng.uniform(0.1, 0.9, size),
            "w": rng.integers(0, 4, size),
        }
    )
    return frame.with_columns(
        pl.when(pl.Series(rng.random(size) > 0.1)).then(name)
        for name in ("h", "y", "model", "rival")
    )


def both(
    con, data, loss, pred="model", by=(), train=None, forward=False, shuffled=False, **options
):
    """The report from SQL, and the same columns of Python's."""
    loss = const.loss(loss)
    con.register("test", data.sample(fraction=1, shuffle=shuffled, seed=0).to_arrow())
    named = {**options, **loss.params, "forward": forward}
    if train is not None:
        con.register("earlier", train.to_arrow())
        named["train"] = "'earlier'"
    if named.get("prior") == math.inf:
        named["prior"] = "'inf'"
    if named.get("window", "auto") is None:
        named["window"] = "NULL"
    tail = "".join(f', "{name}" := {value}' for name, value in named.items())
    query = f"FROM const_report('test', y, '{loss.name}', {pred or 'NULL'}, {[*by]}{tail})"
    ours = con.sql(query).pl()
    assert ours["reason"].is_null().equals(ours["passed"].fill_null(True))
    min_skill = options.pop("min_skill", 0)
    if forward:
        options["folds"] = const.forward(options["folds"], window=options.pop("window", "auto"))
    theirs = const.report(data, "y", loss, pred=pred, by=[*by], train=train, **options)
    theirs = theirs.with_columns(
        pl.col("skill").fill_nan(None),
        passed=pl.when("pooled").then(const.verdict(theirs, min_skill).passed),
    )
    return ours.drop("reason"), theirs.select(*options.get("segments", []), *FIGURES.split())


def assert_same(con, *arguments, **options):
    ours, theirs = both(con, *arguments, **options)
    assert_frame_equal(ours, theirs, check_dtypes=False, rel_tol=1e-9, abs_tol=1e-14)
    return ours


def mode(name, data, cut):
    if name == "train":
        return data.filter(pl.col("month") > cut), {"train": data.filter(pl.col("month") <= cut)}
    return data, {} if name == "counted" else {"folds": "month", "forward": name == "forward"}


@pytest.mark.parametrize("loss", ["mse", "mae"])
@pytest.mark.parametrize("name", ["train", "column", "forward"])
def test_the_flights(con, year, name, loss):
    # A median is fitted on each fold's rows anew, so it gets fewer of them.
    data, options = mode(name, year if loss == "mse" else year.gather_every(10), 9)
    options |= {"by": ["origin", "dest"], "weight": "w", "cluster": "date"}
    assert_same(con, data, loss, segments=["carrier"], **options)


@pytest.mark.parametrize("name", ["train", "column", "forward"])
def test_the_automatic_prior_and_the_gate_in_any_row_order(con, name):
    """Each seed has its own loss, weights, order of keys, number of folds and thread count."""
    for seed in range(SEEDS):
        data = small(300, seed).with_columns(
            month=pl.int_range(pl.len()) % (2, 7, 12, 4)[seed % 4] + 1,
            model=pl.col("model") + (pl.col("y") - pl.col("model")) * (seed % 5) / 5,
        )
        data, options = mode(name, data, 1 + seed % 4 // 2 * 2)
        options |= {"by": ["h", "g"] if seed % 2 else ["g", "h"]}
        options |= {"weight": "w"} if seed % 3 else {}
        loss = ("mae", "mse", "poisson")[seed // 2 % 3]
        shuffled = name != "train"  # whose rows are dealt into folds in their order
        con.execute(f"SET threads = {1 + seed % 2 * 3}")
        assert_same(con, data, loss, shuffled=shuffled, **options)
    con.execute("RESET threads")


@each([loss for loss in CATALOGUE if not loss.definition.on_labels])
def test_every_loss(con, loss):
    options = {"weight": "w", "folds": "month", "prior": 3}
    assert_same(con, small(), loss, by=["g", "h"], **options)


@pytest.mark.parametrize(
    "options",
    [
        {"prior": 0},
        {"prior": math.inf},
        {"by": []},
        {"pred": None, "prior": 2},
        {"pred": None, "baseline": "rival", "prior": 2},
        {"baseline": "rival", "prior": 2, "segments": ["h", "month"]},
        {"cluster": "h", "prior": 2, "folds": 3},
        {"cluster": "g", "prior": 2},
        {"cluster": "month", "prior": 2, "segments": ["g"]},
        {"folds": "h", "prior": 2},
        {"folds": "month", "forward": True, "prior": 2, "train": small(50, 1).drop("month")},
        {"folds": "month", "forward": True, "train": small(50, 1).drop("month"), "cluster": "h"},
        {"folds": "month", "train": small(90, 1), "by": ["month"]},
        {"folds": 2, "by": ["h", "g", "h"]},
        {"baseline": "rival", "min_skill": -0.6},
        {},
    ],
    ids=lambda options: ",".join(options),
)
def test_options(con, options):
    assert_same(con, small(), "mse", **{"by": ["g", "h"], **options})


@pytest.mark.parametrize(
    "change",
    [
        {"w": pl.col("w") * 1e-300},
        {"w": pl.col("w") * 1e300},
        {"y": pl.col("y") + 1e6, "model": pl.col("model") + 1e6},
        {"y": pl.when(g=1, month=2).then(math.nan).otherwise("y")},
        {"y": pl.when(pl.col("g") != 1).then("y")},
        {"y": pl.col("g") / 2},
        {"model": pl.when(g=1).then(math.inf).otherwise("model")},
    ],
    ids=["light", "heavy", "far", "nan", "empty segment", "perfect", "infinite"],
)
def test_hard_tables(con, change):
    options = {"weight": "w", "segments": ["g"], "prior": 0}
    assert_same(con, small().with_columns(**change), "mae", by=["g"], **options)


def test_a_far_quantile_of_few_rows_has_no_interval(con):
    assert_same(con, small(), const.loss("pinball", q=0.98), by=["g"], prior=1, segments=["g"])


def test_many_blocks_make_fewer_periods_under_any_settings():
    data = small().with_columns(month=pl.int_range(pl.len()) % 70)
    options = {"folds": "month", "forward": True, "segments": ["h"], "by": ["h", "g"]}
    settings = {"default_order": "desc", "default_null_order": "nulls_first"}
    with duckdb.connect(config=settings) as con:
        con.execute("SET integer_division = true; SET ieee_floating_point_ops = false")
        assert_same(const.register(con, kernels=False), data, "mse", **options)


@pytest.mark.parametrize(
    ("rows", "arguments", "reason"),
    [
        ("true", "y", None),
        ("false", "y, train := 'whole'", "no row is left"),
        ("false", "y, ['g']", "no row is left"),
        ("false", "y, ['g'], folds := i % 9, forward := true, segments := g", "no row is left"),
        ("true", "y, weight := 0", "no row is left"),
        ("true", "if(i = 3, 'nan'::DOUBLE, 100)", "is NaN"),
        ("true", "if(i = 3, 1e200, y)", "the model's loss is infinite"),
        ("true", "y, baseline := y", "is 0 or infinite"),
        ("true", "y, baseline := if(i < 40, 0, NULL)", "baseline is null on over half"),
        ("true", "if(i < 40, y, NULL)", "have no prediction"),
        ("true", "y, ['g', 'i']", "took a parent's constant"),
        ("true", "y + 1, min_skill := 0.999", "short of 99.9%"),
        ("i < 19", "y", "takes 20 rows"),
        ("true", "y + 16 * (i % 4 = 0)::INT, ['g'], min_skill := -16", "may be as low as"),
        ("true", "y + 5, ['g'], baseline := y + 9", "against the constants is -"),
        ("true", "13 + i / 1e6, folds := g", "no more than one fixed constant"),
        ("true", "13, min_skill := -1", "predicts one fixed value"),
        ("true", "NULL, baseline := 99", "against the global constant may be as low as 0%"),
        ("true", "25 + g, ['g'], train := 'swapped'", "against the global constant is -"),
    ],
)
def test_the_gate_fails_closed(con, rows, arguments, reason):
    [(passed, said, skill)] = con.sql(f"""
        WITH whole AS (SELECT i, i % 2 AS g, 20 * g + i % 7 AS y FROM range(100) r(i)),
        swapped AS (SELECT 1 - g AS g, y FROM whole),
        t AS (FROM whole WHERE {rows})
        SELECT passed, reason, skill FROM const_report('t', y, 'mse', {arguments})""").fetchall()
    assert (passed, said) == (True, None) if reason is None else passed is False and reason in said
    assert skill is None or not math.isnan(skill)


def test_keys_segments_and_clusters_may_be_expressions_or_names(con):
    con.register("test", small().with_columns(heavy=pl.col("w") > 2).to_arrow())
    query = "FROM const_report('test', y, 'mse', model, {}, segments := {}, cluster := {})"
    named = con.sql(query.format(["g"], "'heavy'", ["h", "month"])).pl()
    written = con.sql(query.format("(g, g + 1)", "w > 2", "(h, month)")).pl()
    assert written.columns[0] == "(w > 2)"
    assert_frame_equal(written.rename({"(w > 2)": "heavy"}), named, rel_tol=1e-12)


def test_blocks_before_the_first_prediction_are_history(con):
    data = small().with_columns(pl.when(pl.col("month") > 3).then("model"))
    options = {"folds": "month", "forward": True, "segments": ["month"], "prior": 1}
    assert_same(con, data, "mae", by=["g"], **options)


def drifting(blocks, seed):
    """Six series in two regions, which drift more or less by the seed. Some blocks are empty."""
    rng = np.random.default_rng(seed)
    steps = rng.normal(scale=(0.3, 0.2, 0.1)[seed % 3], size=(blocks, 6))
    levels = np.exp(steps.cumsum(axis=0) + rng.normal(size=6)).ravel()
    exposure = (100, 10, 1)[seed % 3]
    rows = pl.DataFrame({"model": levels}).with_columns(
        month=pl.int_range(pl.len()) // 6,
        h=pl.int_range(pl.len()) % 6,
        g=pl.int_range(pl.len()) % 2,
        y=pl.Series(rng.poisson(exposure * levels) / exposure),
        w=pl.Series(rng.integers(0, 4, len(levels))),
    )
    kept = pl.Series(rng.random(len(rows)) > 0.2)
    return rows.with_columns(y=pl.when(pl.col("month") % 9 != 5).then("y")).filter(kept)


@pytest.mark.parametrize("history", ["none", "timed", "timeless"])
def test_the_automatic_window(con, history):
    """Each seed has its own loss, drift, weights and kind of prior."""
    windows = set()
    for seed in range(SEEDS):
        data = drifting(30, seed)
        options = {"folds": "month", "forward": True, "by": ["g", "h"], "segments": ["month"]}
        if history != "none":
            train = data.filter(pl.col("month") < 9)
            options["train"] = train if history == "timed" else train.tail(5).drop("month")
            data = data.filter(pl.col("month") >= 9)
        if seed % 2:
            options["weight"] = "w"
        if seed % 4 == 2:
            options["prior"] = 1
        loss = ("mse", "mae", "poisson", "rmse", "max_error")[seed % 5]
        windows.update(assert_same(con, data, loss, shuffled=True, **options)["window"])
    assert min(windows) < math.inf


@pytest.mark.parametrize("window", [1, 3, None])
def test_a_given_window_counts_the_times_of_train_too(con, window):
    whole = drifting(14, 1)
    options = {"folds": "month", "forward": True, "window": window, "by": ["h"]}
    is_history = pl.col("month") < 6
    train = whole.filter(is_history)
    apart = assert_same(con, whole.filter(~is_history), "mae", train=train, **options)
    as_one = whole.with_columns(pl.when(~is_history).then("model"))
    assert_frame_equal(assert_same(con, as_one, "mae", **options), apart)


def test_only_the_latest_times_of_a_long_train_choose(con):
    whole = drifting(430, 2).filter(pl.col("h") < 2)
    train, data = whole.filter(pl.col("month") < 425), whole.filter(pl.col("month") >= 425)
    assert_same(con, data, "mse", by=["h"], train=train, folds="month", forward=True)


def test_the_last_value_is_no_better_than_a_recent_constant(con):
    query = """
        WITH t AS (SELECT t, t + t % 3 AS y, lag(y) OVER (ORDER BY t) AS last FROM range(40) r(t))
        SELECT passed FROM const_report('t', y, 'mae', last, folds := t, forward := true{})"""
    assert con.sql(query.format("")).fetchall() == [(False,)]
    assert con.sql(query.format(', "window" := NULL')).fetchall() == [(True,)]


@pytest.mark.parametrize("loss", ["mse", "rmse"])
@pytest.mark.parametrize(("early", "passes"), [(0.7, True), (1.1, False)])
def test_a_model_that_wins_every_period_does_not_fail_by_improving(con, loss, early, passes):
    row = pl.int_range(2800)
    data = pl.select(day=row // 100, y=2.0 * (row % 2))
    error = pl.when(pl.col("day") < 14).then(early).otherwise(0.3) * (1 + row % 3 / 10)
    data = data.with_columns(model=pl.col("y") + error)
    table = assert_same(con, data, loss, folds="day", forward=True, min_skill=0.1)
    assert table["passed"].item() is passes


def test_nan_matches_a_null_key_of_train(con):
    data = small().with_columns(pl.col("h").cast(pl.Float64).fill_null(math.nan))
    assert_same(con, data, "mse", by=["h"], train=small(seed=1), prior=1)


@pytest.mark.parametrize("options", ["", ", folds := 2", ", folds := month, forward := true"])
def test_no_target_moves_its_own_constant(con, options):
    """The probed row lies above its constant, so its target less its mae is that constant."""
    data = small(60).with_columns(probe=pl.int_range(pl.len()) == 7, month=pl.int_range(60) % 4)
    query = f"""SELECT baseline_score FROM const_report('test', y, 'mae', 0, ['g'],
        segments := probe{options}) WHERE probe"""
    constants = []
    for y in (1.0, 64.0):
        con.register(
            "test", data.with_columns(y=pl.when("probe").then(y).otherwise("y")).to_arrow()
        )
        constants.append(y - con.sql(query).fetchall()[0][0])
    assert constants[0] == pytest.approx(constants[1], abs=1e-13)


def test_names_stay_text(con):
    odd = "a'); DROP TABLE t; --\".*"
    con.register("test", small().rename({"g": odd, "h": "key", "month": "part"}).to_arrow())
    con.execute('CREATE OR REPLACE TEMP VIEW "my ""rows""" AS FROM test')
    query = """FROM const_report(?, y, 'mse', model, [?, 'key'],
        segments := [?], folds := part, prior := 2)"""
    ours = con.sql(query, params=['"my ""rows"""', odd, odd]).pl().drop("reason")
    plain, _ = both(con, small(), "mse", by=["g", "h"], segments=["g"], folds="month", prior=2)
    assert_frame_equal(ours, plain.rename({"g": odd}), rel_tol=1e-12)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("y, 'accuracy', model", "accuracy: const_report takes only losses of numbers"),
        ("y, 'median', model", "unknown loss 'median'"),
        ("y, 'pinball', model", "pinball: needs the parameter q"),
        ("'y', 'mae', model", "y is the text 'y'"),
        ("y::TEXT, 'mae', model", "mae: y must be numeric"),
        ("y, 'poisson', -model", "poisson: pred must be >= 0"),
        ("y, 'mae', model, weight := -w", "mae: weights must be"),
        ("y, 'mae', model, weight := g = 1, folds := g", "must span two folds"),
        ("y, 'mae', model, prior := -1", "prior must be 'auto' or a number >= 0, got -1"),
        ("y, 'mae', model, min_skill := 5", "min_skill must be at most 1"),
        ("y, 'mae', model, folds := 1", "count from 2 to 100, got 1"),
        ("y, 'mae', model, folds := 'month'", "folds is the text 'month'"),
        ("y, 'mae', model, folds := model", "folds must have 2 to 100 values"),
        ("y, 'mae', model, forward := true", "forward needs a column"),
        ("y, 'mae', model, folds := h, forward := true", "a time for every row"),
        ("y, 'mae', model, folds := g::TEXT, forward := true", "dates, times or an ENUM"),
        ("y, 'mae', model, folds := i, forward := true, train := 't'", "train must end before"),
        ("y, 'mae', model, folds := i, forward := true, train := 'dated'", "cannot match"),
        ("y, 'mae', model, folds := month, forward := true, \"window\" := 0", "count from 1, NULL"),
        ("y, 'mae', model, \"window\" := 2", "it needs forward := true"),
        ("y, 'mae', model, ['i'], train := 't'", "no group has a second row. Give prior := 0"),
        ("y, 'mae', model, ['g'], train := 'fitted'", "add its constants with const_predict"),
        ("y, ['mae', 'mse'], model", r"takes one loss, got the list \[mae, mse\]"),
        ("y, 'mae', model, folds := y", "folds must not hold the target, y"),
        ("y, 'mae', model, segments := ['score']", "its own column score"),
        (
            "y, 'mae', model, ['g'], train := 'moved'",
            r"finds its first key in train: .* \d. against .* 1\d",
        ),
        ("y, 'mae', model, ['g'], train := 'floats'", "INTEGER.* cannot match .*FLOAT"),
        ("y, 'mae', model, ['g', 'y']", "keys must not hold the target, y"),
        ("DATE '2024-01-01' + g, 'mae'", "mae: y must be numeric, got DATE"),
        ("y, 'mae', model, train := 'blank'", "no rows to fit a constant on in train"),
        ("why, 'mae', model", 'column "why" not found'),
    ],
)
def test_bad_input(con, arguments, message):
    con.register("test", small().with_row_index("i").to_arrow())
    tables = """WITH t AS (SELECT * REPLACE (g::INT AS g), 1 AS score FROM test),
        fitted AS (FROM const_fit('t', y, 'mae', g, prior := 1)),
        dated AS (SELECT DATE '1900-01-01' AS i, y FROM t),
        blank AS (FROM t WHERE y < 0),
        moved AS (SELECT g + 10 AS g, y FROM t), floats AS (SELECT g::FLOAT AS g, y FROM t)"""
    with pytest.raises(duckdb.Error, match=message):
        con.execute(f"{tables} SELECT skill FROM const_report('t', {arguments})").fetchall()
