"""The search for segments: what it finds, what it leaves, and the conditions that it writes."""

from datetime import date, datetime, time, timedelta
from decimal import Decimal
from importlib import import_module

import duckdb
import numpy as np
import polars as pl
import pytest

import polars_const as const

ROWS = 4000
KEYS = ["agent", "room", "month", "nights"]
LOSSES = ["mse", "mae", "poisson", "log_loss"]
PLANTED = (pl.col("agent") == "c") & (pl.col("room") == 1)
PLANTED_SQL = """"agent" = 'c' AND "room" = 1"""


def bookings(seed, loss="mse", shift=0.0, shared=0.0):
    """A model that is right but for `shift` standard deviations, and an error that days share."""
    rng = np.random.default_rng(seed)
    day = rng.integers(120, size=ROWS)
    data = pl.DataFrame(
        {
            "agent": rng.choice(list("abcdef"), ROWS),
            "room": rng.integers(4, size=ROWS),
            "month": day // 10,
            "day": day,
            "nights": rng.lognormal(size=ROWS),
            "w": rng.lognormal(size=ROWS),
            "pred": rng.uniform(0.15, 0.3, ROWS),
        }
    )
    pred = data["pred"].to_numpy()
    off = data.select(shift).to_series().to_numpy() if isinstance(shift, pl.Expr) else 0
    off = off + shared * rng.uniform(-1, 1, 120)[day]
    if loss == "poisson":
        return data.with_columns(y=rng.poisson(pred + off * np.sqrt(pred)))
    if loss == "log_loss":
        return data.with_columns(y=rng.random(ROWS) < pred + off * np.sqrt(pred * (1 - pred)))
    centre = 1 if loss == "mse" else np.log(2)
    return data.with_columns(y=pred + off + rng.exponential(size=ROWS) - centre)


def search(data, loss="mse", keys=KEYS, **options):
    return const.find_segments(data, "y", loss, keys, **{"pred": "pred"} | options)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("options", [{}, {"weight": "w"}, {"cluster": "day"}], ids=str)
def test_a_model_that_is_right_has_no_segment(loss, options):
    shared = 0.35 * ("cluster" in options)
    runs = (search(bookings(seed, loss, shared=shared), loss, **options) for seed in range(10))
    assert sum(len(found) > 0 for found in runs) <= 1


def test_shared_errors_mislead_only_if_no_cluster_names_them():
    data = bookings(0, shared=1.5)
    assert len(search(data)) > 0
    assert len(search(data, cluster="day")) == 0
    planted = bookings(0, shift=1.5 * PLANTED, shared=1)
    assert search(planted, cluster="day")["sql"].to_list() == [PLANTED_SQL]


@pytest.mark.parametrize("loss", LOSSES)
def test_a_planted_segment_is_listed_once(loss):
    for seed in range(3):
        found = search(bookings(seed, loss, shift=1.0 * PLANTED), loss)
        assert found["sql"].to_list() == [PLANTED_SQL]


@pytest.mark.parametrize(
    "loss",
    ["rmse", "mape", "gamma", "log_cosh", const.loss("pinball", q=0.8), const.loss("lp", p=3)],
    ids=str,
)
def test_each_row_is_the_best_intercept_and_its_gain_after_the_rows_above(loss):
    shift = 3.0 * PLANTED + 1.0 * (pl.col("month") == 4)
    data = bookings(1, shift=shift).with_columns(pl.col("y", "pred") + 2)
    found = search(data, loss, weight="w")
    assert {PLANTED_SQL, '"month" = 4'} <= set(found["sql"])
    assert found["gain"].is_sorted(descending=True)

    raw = pl.col("pred").log() if loss == "gamma" else pl.col("pred")
    data = data.with_columns(raw=raw)
    mended = pl.col("raw").exp() if loss == "gamma" else pl.col("raw")
    score = const.score("y", loss, pred=mended, weight="w")
    whole = data.select(score).item()
    for segment in found.iter_rows(named=True):
        inside = pl.sql_expr(segment["sql"])
        expected = data.filter(inside).select(
            rows=pl.len(),
            weight=pl.sum("w"),
            actual=const.best("y", "mse", weight="w"),
            predicted=const.best("pred", "mse", weight="w"),
            correction=const.intercept("y", loss, offset="raw", weight="w"),
        )
        before = data.select(score).item()
        data = data.with_columns(pl.col("raw") + inside * segment["correction"])
        gain = (before - data.select(score).item()) / whole
        assert list(segment.values())[1:] == pytest.approx([*expected.row(0), gain], rel=1e-7)


def test_a_bias_of_all_rows_is_no_segment():
    assert search(bookings(0, shift=pl.repeat(5.0, ROWS))).is_empty()
    assert search(bookings(0, shift=5.0 + PLANTED))["sql"].to_list() == [PLANTED_SQL]


@pytest.mark.parametrize("loss", ["mse", "mae", "poisson", const.loss("lp", p=3)], ids=str)
def test_rounding_is_no_segment(loss):
    data = bookings(0).with_columns(pred=0.1 + pl.col("month") / 7)
    y = pl.col("pred") * 3.3 if loss == "poisson" else pl.col("pred") + 3.3
    assert search(data.with_columns(y=y), loss).is_empty()
    assert search(data.with_columns(y=y * (1 + 9 * PLANTED)), loss, top=1)["rows"].item() > 100


def test_a_small_cause_is_found_behind_a_large_one():
    small = (pl.col("month") == 3) & (pl.col("room") == 2)
    found = search(bookings(0, shift=1000.0 * PLANTED + 2.0 * small))
    assert found["sql"].to_list() == [PLANTED_SQL, '"room" = 2 AND "month" = 3']


def test_the_rows_that_a_biased_model_gets_right_are_not_listed():
    assert search(bookings(0, shift=5.0 * ~PLANTED), keys=["agent", "room"], top=1)["actual"][0] > 5
    most = pl.int_range(ROWS) % 10 < 7
    data = bookings(0, shift=2.0 * most).with_columns(most=most)
    assert search(data, keys=[*KEYS, "most"])["sql"].to_list() == ['"most" = TRUE']


def test_a_cause_that_holds_half_the_rows_is_listed_once():
    data = bookings(0).with_columns(half=pl.int_range(ROWS) % 2)
    data = data.with_columns(pl.col("y") + 3 * pl.col("half"))
    assert len(search(data, keys=[*KEYS, "half"])) == 1


def test_without_a_model_the_global_constant_is_corrected():
    data = bookings(0, shift=2.0 * PLANTED)
    found = search(data, "mae", pred=None).row(0, named=True)
    assert found["predicted"] == pytest.approx(data["y"].median())
    assert found["correction"] == pytest.approx(
        data.filter(PLANTED)["y"].median() - data["y"].median()
    )


def test_more_values_above_a_shared_median_are_no_segment():
    chance = 0.02 + 0.35 * (pl.col("room") == 0) + 0.8 * PLANTED
    draws = np.random.default_rng(0).random(ROWS)
    data = bookings(0).with_columns(y=(pl.lit(draws) < chance).cast(int))
    assert search(data, "mae", pred=None, top=1)["sql"].to_list() == [PLANTED_SQL]


def test_a_segment_with_no_event_has_an_infinite_correction():
    data = bookings(0, "poisson").with_columns(pl.col("y") * (pl.col("room") != 2))
    found = search(data, "poisson")
    assert found["sql", "correction"].rows() == [('"room" = 2', -np.inf)]
    assert 0 < found["gain"].item() < 1


def test_rows_that_do_not_count_are_left_out_and_row_order_is_not_used():
    data = bookings(0, "log_loss", shift=1.0 * PLANTED)
    row = pl.int_range(ROWS)
    gaps = data.with_columns(
        y=pl.when(row % 10 != 0).then("y"),
        pred=pl.when(row % 10 == 1).then(0).otherwise("pred"),
        w=pl.col("w") * (row % 10 != 2),
    )
    expected = search(data.filter(row % 10 > 2), "log_loss", weight="w")
    found = search(gaps.reverse().lazy(), "log_loss", weight="w")
    assert found["sql"].to_list() == [PLANTED_SQL]
    assert found.drop("sql").row(0) == pytest.approx(expected.drop("sql").row(0))


@pytest.mark.parametrize("scale", [1e-150, 1e150])
def test_the_scale_of_y_changes_nothing(scale):
    data = bookings(0, shift=1.0 * PLANTED)
    found = search(data.with_columns(pl.col("y", "pred", "w") * scale), weight="w")
    expected = search(data, weight="w")
    assert found["sql"].to_list() == [PLANTED_SQL]
    assert found["gain"].item() == pytest.approx(expected["gain"].item())


def test_keys_with_many_values_are_searched_too():
    shop = pl.int_range(ROWS) % 50
    wide = pl.when(shop == 7).then(pl.int_range(ROWS) // 50 % 2).otherwise(pl.int_range(ROWS))
    data = bookings(0).with_columns(shop=shop, till=wide.cast(str))
    data = data.with_columns(pl.col("y") + 4 * ((shop == 7) & (wide == 1)))
    assert search(data, keys=["shop", "till", "room"])["rows"].to_list() == [40]


STEPS = np.arange(40)
NAME = 'the "key"; --'
COLUMNS = {
    "text": pl.Series(["it's", "a\nb", "", None]),
    "enum": pl.Series(["b", "a", None], dtype=pl.Enum(["b", "a"])),
    "boolean": pl.Series([True, False, None]),
    "few floats": pl.Series([0.1 + 0.2, 0.3, 1e-9, float("inf"), float("nan"), None]),
    "few singles": pl.Series([0.1, 1e-9, 16777216.0, 0.12345679], dtype=pl.Float32),
    "floats": pl.Series([*(STEPS / 7 - 1), *[float("nan"), None] * 2]),
    "singles": pl.Series(STEPS / 7e5, dtype=pl.Float32),
    "wide integers": pl.Series(2**60 + 100 * STEPS),
    "decimals": pl.Series([Decimal(int(step)) / 8 for step in STEPS]),
    "dates": pl.Series([date(2024, 1, 1) + timedelta(int(step)) for step in STEPS]),
    "nanoseconds": pl.Series(500 * STEPS).cast(pl.Datetime("ns")),
    "zoned": pl.Series([datetime(2024, 3, 31, hour) for hour in (0, 1, 3)]).dt.replace_time_zone(
        "Europe/Berlin"
    ),
    "times": pl.Series([time(9, int(step)) for step in STEPS]),
    "durations": pl.Series([timedelta(seconds=int(step) - 20) for step in STEPS]),
}
GIVEN_EDGES = {"floats": [0, 2.5], "singles": [1e-5], "dates": [date(2024, 1, 15)], "decimals": [1]}


@pytest.mark.parametrize(
    ("kind", "key"),
    [(kind, NAME) for kind in COLUMNS]
    + [(kind, const.bins(NAME, edges)) for kind, edges in GIVEN_EDGES.items()],
    ids=str,
)
def test_every_condition_selects_exactly_its_rows_in_both_engines(kind, key, monkeypatch):
    query = import_module("polars_const.queries.find_segments")
    factors = []
    monkeypatch.setattr(query, "combinations_of", lambda found, depth: factors.extend(found) or [])
    data = COLUMNS[kind].alias(NAME).to_frame().with_row_index().with_columns(y=1.0)
    const.find_segments(data, "y", "mse", key)
    assert factors
    with duckdb.connect() as connection:
        connection.register("source", data.to_arrow())
        for factor in factors:
            for code in range(factor.count):
                sql = factor.condition(code)
                expected = np.flatnonzero(factor.codes == code).tolist()
                assert data.filter(pl.sql_expr(sql))["index"].to_list() == expected, sql
                found = connection.sql(f"SELECT index FROM source WHERE {sql} ORDER BY 1")
                assert [index for (index,) in found.fetchall()] == expected, sql


@pytest.mark.parametrize("rows", [0, 1, 59])
def test_too_few_rows_give_an_empty_table_with_every_column(rows):
    found = search(bookings(0).head(rows))
    assert found.is_empty()
    assert found.columns == ["sql", "rows", "weight", "actual", "predicted", "correction", "gain"]


@pytest.mark.parametrize("loss", LOSSES)
def test_a_constant_target_has_no_segment(loss):
    assert search(bookings(0).with_columns(y=0), loss, pred=None).is_empty()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"loss": "brier"}, "has no link"),
        ({"loss": "cross_entropy"}, "log_loss"),
        ({"loss": "max_error"}, "cannot be divided among segments"),
        ({"loss": const.loss("trimmed", trim=0.1)}, "cannot be divided among segments"),
        ({"keys": []}, "at least one key"),
        ({"keys": ["y"]}, "cannot be a key"),
        ({"keys": ["agnet"]}, "Did you mean 'agent'"),
        ({"keys": [f"key{i}" for i in range(32)]}, "5,488 combinations"),
        ({"depth": 4}, "depth must be 1, 2 or 3"),
        ({"top": 0}, "top must be"),
        ({"pred": "agent"}, "pred must be numeric"),
    ],
)
def test_bad_arguments_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        search(bookings(0), **options)


def test_a_target_that_is_not_finite_and_a_long_scan_are_refused():
    with pytest.raises(ValueError, match="y must be finite"):
        search(bookings(0).with_columns(y=float("nan")))
    long_scan = pl.LazyFrame().select(y=pl.repeat(True, 10_000_001))
    with pytest.raises(ValueError, match="up to 10,000,000 rows"):
        search(long_scan)
