"""`rolling_best` is `best` of each row's window, and its windows are those of Polars."""

import tracemalloc
from datetime import date, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from engine_support import CATALOGUE, REFERENCE, assert_agree, each, named, sample
from polars.testing import assert_frame_equal, assert_series_equal

import polars_const as const
from polars_const.per_group import in_order, rolling
from polars_const.validation.hard_cases import suites

CLOSED = ["right", "left", "both", "none"]
HARD = [
    pytest.param(rows, loss, id=f"{loss}-{rows['y'].dtype}"[:40])
    for rows, losses in suites()
    for loss in losses
]
y = pl.col("y")


@pytest.fixture
def sharing(monkeypatch):
    """Even the shortest windows share one quickselect, as long ones do."""
    monkeypatch.setattr(in_order, "SHARING_COST_PER_ROW", 0)
    monkeypatch.setattr(in_order, "SHARING_COST_PER_WINDOW", 0)


def window_groups(rows, size, within):
    """Each row's window as a group, which is numbered after that row."""
    numbered = rows.with_row_index("row")
    ends = numbered.select(within, group="row")
    is_in_window = (pl.col("group").cast(pl.Int64) - pl.col("row")).is_between(0, size - 1)
    return ends.join(numbered, on=within).filter(is_in_window).sort("group", "row")


@pytest.mark.parametrize(("rows", "loss"), HARD)
def test_each_window_of_the_hard_groups(rows, loss, sharing):
    """`best` checks every loss. The reference, whose searches are slow, checks the others."""
    for size in (3, 25):
        for columns in (["y", "weight"], ["y"]):
            weight = "weight" if "weight" in columns else None
            rolled = const.rolling_best("y", loss, size, weight=weight).over("case")
            got = rows.select(rolled)["y"].to_list()
            groups = window_groups(rows, size, "case").select("group", *columns)
            by_window = groups.group_by("group", maintain_order=True)
            want = by_window.agg(const.best("y", loss, weight=weight))["y"].to_list()
            assert_agree(groups, "best", loss, got, want)
            if loss.name in ("mse", "mae", "pinball", "max_error", "mape", "log_loss", "zero_one"):
                assert_agree(groups, "best", loss, got, REFERENCE.groups("best", loss, groups))


@each(CATALOGUE)
def test_long_windows_equal_best(loss):
    rows = sample(loss, np.random.default_rng(0), 300).with_row_index("row")
    got = rows.select(const.rolling_best("y", loss, 90, weight="weight"))
    want = rows.rolling("row", period="90i").agg(const.best("y", loss, weight="weight"))
    assert_frame_equal(got, want.drop("row"), rel_tol=1e-9, abs_tol=1e-12)


@each(named("mse", "mae", "huber", "accuracy"))
def test_interpreted_kernels(loss, sharing, request):
    rows = sample(loss, np.random.default_rng(0), 30).with_columns(t=pl.int_range(30) // 2)
    rolled = const.rolling_best("y", loss, 4, by="t", weight="weight")
    compiled = rows.select(rolled)
    request.getfixturevalue("interpreted")
    assert_frame_equal(rows.select(rolled), compiled, rel_tol=1e-12)


@pytest.fixture(scope="module")
def panel():
    """Unsorted times that repeat, span a change of the clocks, and may be null."""
    rng, size = np.random.default_rng(1), 400
    frame = pl.DataFrame({"g": rng.integers(3, size=size), "y": rng.normal(size=size)})
    frame = frame.with_columns(step=rng.integers(-40, 260, size), chance=rng.random(size))
    step = pl.when(pl.col("chance") > 0.05).then("step")
    moment = datetime(2024, 2, 10) + step * timedelta(hours=7)
    return frame.with_columns(
        y=pl.when(pl.col("chance") < 0.9).then("y"),
        step=step,
        day=moment.dt.date(),
        moment=moment.dt.cast_time_unit("ms"),
        zoned=moment.dt.replace_time_zone("UTC").dt.convert_time_zone("Europe/Berlin"),
    )


@pytest.mark.parametrize("closed", CLOSED)
@pytest.mark.parametrize(
    ("by", "size"),
    [
        ("step", "9i"),
        ("day", "1w"),
        ("day", "36h"),
        ("moment", "1d4h"),
        ("zoned", "7d"),
        ("zoned", timedelta(days=7)),
        ("zoned", "168h"),
    ],
)
def test_windows_of_time_are_those_of_polars(panel, by, size, closed):
    for min_samples in (1, 3):
        options = {"closed": closed, "min_samples": min_samples}
        ours = const.rolling_best("y", "mae", size, by=by, **options).over("g")
        theirs = y.rolling_median_by(by, size, **options).over("g")
        assert_frame_equal(panel.select(ours), panel.select(theirs))


def test_a_month_may_start_before_that_of_an_earlier_row():
    times = [datetime(2023, 2, 28, 12), datetime(2023, 3, 30, 23), datetime(2023, 3, 31, 1)]
    rows = pl.DataFrame({"t": times, "y": [1, 2, 6]})
    assert rows.select(const.rolling_best("y", "mse", "1mo", by="t"))["y"].to_list() == [1, 2, 3]


@pytest.mark.parametrize(
    ("closed", "size", "shift"), [("right", 5, 0), ("left", 5, 1), ("both", 6, 0), ("none", 4, 1)]
)
def test_windows_of_rows_are_those_of_polars(panel, closed, size, shift):
    ours = const.rolling_best("y", "mse", 5, closed=closed, min_samples=2).over("g")
    theirs = y.rolling_mean(size, min_samples=2).shift(shift).over("g")
    assert_frame_equal(panel.select(ours), panel.select(theirs))


def test_rows_of_no_weight_keep_their_place_and_do_not_count():
    rows = pl.DataFrame({"y": [1.0, float("nan"), 3, 5, 9], "w": [1, 0, None, 1, 3]})
    rolled = [const.rolling_best("y", "mse", 3, weight="w", min_samples=n) for n in (1, 2)]
    assert rows.select(rolled[0])["y"].to_list() == [1, 1, 1, 5, 8]
    assert rows.select(rolled[1])["y"].to_list() == [None, None, None, None, 8]


@pytest.mark.parametrize("loss", ["mse", "mae"])
@pytest.mark.parametrize("wild", [1e25, 1e308, float("inf"), float("nan")])
def test_a_wild_value_is_forgotten_once_it_leaves_the_window(loss, wild, sharing):
    values = np.random.default_rng(0).normal(size=50)
    rolled = const.rolling_best("y", loss, 5)
    plain = pl.DataFrame({"y": values}).select(rolled)["y"]
    spoilt = pl.DataFrame({"y": [wild, wild, *values[2:]]}).select(rolled)["y"]
    assert spoilt[6:].to_list() == plain[6:].to_list()
    assert spoilt[:6].is_nan().to_list() == [not np.isfinite(wild)] * 6


@pytest.mark.parametrize("engine", ["in-memory", "streaming"])
@pytest.mark.parametrize("by", [None, "step"])
def test_every_context_gives_the_same(panel, engine, by):
    rolled = y.const.rolling_best("pinball", 6, by=by, weight="chance", q=0.3)
    parts = panel.with_row_index().partition_by("g")
    want = pl.concat(part.select("index", rolled) for part in parts).sort("index").drop("index")
    chunked = pl.concat([panel[:7], panel[7:]], rechunk=False).lazy()
    in_lists = chunked.with_row_index().group_by("g").agg("index", rolled)
    exploded = in_lists.explode("index", "y").sort("index").select("y")
    for query in (chunked.select(rolled.over("g")), exploded):
        with pl.Config(streaming_chunk_size=50):
            assert_frame_equal(query.collect(engine=engine), want)
        assert query.collect_schema() == want.schema


@pytest.mark.parametrize("engine", ["in-memory", "streaming"])
def test_a_later_filter_or_slice_takes_no_rows_from_the_windows(panel, engine):
    rolled = const.rolling_best("y", "mae", 30).alias("rolled")
    eager, lazy = panel.with_columns(rolled), panel.lazy().with_columns(rolled)
    with pl.Config(streaming_chunk_size=50):
        assert_frame_equal(lazy.filter(g=1).collect(engine=engine), eager.filter(g=1))
        assert_frame_equal(lazy.slice(200, 5).collect(engine=engine), eager.slice(200, 5))


def test_all_groups_take_one_python_call(monkeypatch):
    calls, run = [], rolling.run
    monkeypatch.setattr(rolling, "run", lambda *given: calls.append(1) or run(*given))
    rows = pl.select(g=pl.int_range(3000) % 1000, y=pl.int_range(3000))
    got = rows.select(const.rolling_best("y", "mae", 2).over("g"))["y"]
    assert got.gather([0, 1000, 2999]).to_list() == [0, 500, 2499]
    assert len(calls) == 1


def test_several_columns_levels_and_a_convex_loss():
    rows = pl.DataFrame({"a": [1, 5, 3], "^b$": [2, None, 8]})
    both = rows.select(const.rolling_best(pl.all(), "mse", 2, weight=2))
    assert both.to_dict(as_series=False) == {"a": [1, 3, 4], "^b$": [2, 2, 8]}
    levels = const.rolling_best("a", "pinball", 2, closed="left", q=[0, 0.5, 1])
    assert rows.select(levels)["a"].to_list() == [None, [1, 1, 1], [1, 3, 5]]
    squared = const.convex(lambda y, c: (y - c) ** 2)
    assert rows.select(const.rolling_best("a", squared, 2))["a"].round(5).to_list() == [1, 3, 4]


@pytest.mark.parametrize("loss", ["mse", "mae", "huber"])
def test_times_keep_every_nanosecond(loss):
    """A double cannot hold nanoseconds that lie years from the other rows."""
    start = 1_700_000_000 * 10**9
    ticks = [-start + 1, -start + 5, start + 1, start + 3, start + 7, start + 7]
    rows = pl.DataFrame({"y": ticks}).cast(pl.Datetime("ns", "Asia/Tokyo"))
    params = {"delta": 1e12} if loss == "huber" else {}
    got = rows.select(const.rolling_best("y", loss, 2, **params))["y"]
    assert got.dtype == rows["y"].dtype
    want = [-start + 1, -start + 3, start + 2, start + 5, start + 7]
    assert got.to_physical().gather([0, 1, 3, 4, 5]).to_list() == want


def test_dates_and_ordered_labels():
    days = pl.DataFrame({"y": [date(2024, 1, 1), None, date(2024, 1, 2)]})
    middles = days.select(const.rolling_best("y", "mae", 3))["y"].to_list()
    assert middles == [datetime(2024, 1, 1)] * 2 + [datetime(2024, 1, 1, 12)]
    sizes = pl.Series("y", ["big", "small", "big", None, None], pl.Enum(["small", "big"]))
    modes = sizes.to_frame().select(const.rolling_best("y", "accuracy", 2))["y"]
    assert_series_equal(modes, pl.Series("y", ["big", "small", "small", "big", None], sizes.dtype))


@each(named("mse", "mae", "accuracy", "gini"))
@pytest.mark.parametrize("by", [None, "t"])
def test_no_rows_and_only_nulls(loss, by):
    rows = sample(loss, np.random.default_rng(0), 3).with_columns(t=1, g=1)
    rolled = const.rolling_best("y", loss, 2, by=by)
    schema = rows.select(rolled).schema
    for count in (0, 3):
        for expression in (rolled, rolled.over("g")):
            assert_frame_equal(rows.clear(count).select(expression), schema.to_frame().clear(count))
    emptied = const.rolling_best(y.filter(False), loss, 2)
    assert rows.group_by("g").agg(emptied)["y"].to_list() == [[]]


def test_windows_longer_than_any_column():
    rows = pl.DataFrame({"y": [1, 3, 8], "t": [-5, 0, 7]})
    for by in (None, "t"):
        assert rows.select(const.rolling_best("y", "mse", 10**30, by=by))["y"].to_list() == [
            1,
            2,
            4,
        ]


def test_a_window_may_begin_before_the_earliest_nanosecond():
    times = pl.Series([datetime(1850, 1, 1), datetime(1851, 1, 1)]).dt.cast_time_unit("ns")
    rows = pl.DataFrame({"y": [1, 3], "t": times})
    for size in ("250y", "90000d"):
        assert rows.select(const.rolling_best("y", "mse", size, by="t"))["y"].to_list() == [1, 2]


@pytest.mark.parametrize("loss", ["mse", "mae", "accuracy"])
def test_memory_does_not_grow_with_the_window(loss):
    rows = pl.select(y=pl.int_range(20_000) * 7919 % 1009)

    def peak(size):
        tracemalloc.start()
        rows.select(const.rolling_best("y", loss, size))
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    peak(100)  # compiles the kernels
    assert peak(2000) < 2 * peak(100)


@pytest.mark.parametrize(
    ("size", "options", "message"),
    [
        (0, {}, "positive whole number"),
        (2.5, {}, "number of rows"),
        (True, {}, "number of rows"),
        ("7d", {}, "unless `by` names"),
        ("0d", {"by": "day"}, "positive duration"),
        ("-1d", {"by": "day"}, "positive duration"),
        ("week", {"by": "day"}, "positive duration"),
        (timedelta(hours=-1), {"by": "day"}, "positive duration"),
        ("1000y", {"by": "day"}, "at most 250 years"),
        (timedelta.max, {"by": "day"}, "at most 250 years"),
        (7, {"by": "day"}, 'with a Date `by`, window_size must be like "7d", got 7'),
        ("7d", {"by": "step"}, "with an integer `by`"),
        (7, {"by": "chance"}, "must be a Date, a Datetime or an integer, got Float64"),
        (3, {"closed": "open"}, "closed must be"),
        (3, {"min_samples": -1}, "min_samples must be a whole number"),
        (3, {"min_samples": 4}, "at most the window's 3 rows"),
        (3, {"weight": "step"}, "weights must be finite and >= 0"),
        (3, {"weight": "day"}, "weight must be numeric"),
        (3, {"q": 0.5}, "has no parameter q"),
    ],
)
def test_bad_arguments_are_refused(panel, size, options, message):
    with pytest.raises(ValueError, match=message):
        panel.select(const.rolling_best("y", "mae", size, **options))


def test_a_target_outside_the_domain_is_refused():
    with pytest.raises(ValueError, match="poisson: y must be >= 0, got -1"):
        pl.DataFrame({"y": [1, -1]}).select(const.rolling_best("y", "poisson", 2))
