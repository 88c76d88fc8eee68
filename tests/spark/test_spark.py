"""A real Spark gives the local results: classic, or Spark Connect if SPARK_API_MODE=connect."""

import shutil
import sys
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn.tree import DecisionTreeRegressor

import polars_const as const
from polars_const.sklearn import BaselineRegressor, TargetEncoder

pyspark = pytest.importorskip("pyspark.sql", reason="Spark is absent: install the extra 'spark'")
pytestmark = [
    pytest.mark.skipif(not shutil.which("java"), reason="Spark needs Java 17 or later"),
    pytest.mark.filterwarnings("ignore:PySpark does not yet fully support pandas:FutureWarning"),
    # Connect starts its server with our settings, and then tries to set them again.
    pytest.mark.filterwarnings("ignore:Failed to set spark:UserWarning"),
    pytest.mark.xdist_group("spark"),
    pytest.mark.slow,
]


@pytest.fixture(scope="module")
def spark():
    settings = {
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.host": "127.0.0.1",
        "spark.connect.grpc.binding.address": "127.0.0.1",
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",  # less CPU
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.shuffle.partitions": "2",
        "spark.sql.adaptive.enabled": "false",  # or it would merge the two workers' partitions
        "spark.sql.session.timeZone": "Asia/Tokyo",
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYSPARK_PYTHON", sys.executable)
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        builder = pyspark.SparkSession.builder.master("local[2]").config(map=settings)
        with builder.getOrCreate() as session:
            yield session


def to_spark(spark, frame):
    plain = pl.DataFrame([column.alias(f"c{i}") for i, column in enumerate(frame)])
    return spark.createDataFrame(plain.to_arrow()).toDF(*frame.columns).repartition(2)


def assert_matches_polars(spark, frame, by, *exprs):
    result = const.spark.agg(to_spark(spark, frame), by, *exprs, buckets=4)
    got, want = pl.DataFrame(result.toArrow()), frame.group_by(by).agg(*exprs)
    assert_frame_equal(got.sort(by), want.sort(by), check_dtypes=False, rel_tol=1e-9, abs_tol=1e-12)


def test_each_solver_family_matches_with_weights_null_keys_and_skew(spark):
    rng, rows = np.random.default_rng(0), 5_000
    frame = pl.DataFrame(
        {
            "g": np.minimum(rng.zipf(1.5, rows), 40),
            "h": rng.choice(["a", "b", ""], rows),
            "y": rng.lognormal(size=rows),
            "w": rng.integers(0, 4, rows) / 2,
            "label": rng.choice(["x", "y", "z"], rows),
        }
    ).with_columns(
        pl.col("g").replace(2, None),
        pl.col("h").replace("b", None),
        y=pl.when(pl.col("y") > 0.2).then("y"),
    )
    costs = {a: {b: float(a != b) * (1 + (a == "z")) for b in "xyz"} for a in "xyz"}
    numeric = [
        *map(const.loss, ["mse", "max_error", "mape", "msle"]),
        const.loss("pinball", q=0.9),
        const.loss("huber", delta=0.5),
        const.loss("trimmed", trim=0.1),
        const.loss("winsorized", trim=0.1),
    ]
    labels = [const.loss("accuracy"), const.loss("gini"), const.loss("cost", costs=costs)]
    assert_matches_polars(
        spark,
        frame,
        ["g", "h"],
        *(const.best("y", loss, weight="w").alias(loss.name) for loss in numeric),
        *(const.best("label", loss, weight="w").alias(loss.name) for loss in labels),
        const.score("y", const.convex(lambda y, c: (y - c) ** 4), weight="w").alias("convex"),
        const.interval("y", "mae", weight="w").alias("interval"),
        pl.col("y").const.skill("mae", pred="w"),
        pl.len(),
    )


def test_agg_takes_named_expressions_and_with_no_key_it_is_select(spark):
    source = to_spark(spark, pl.DataFrame({"g": [1, 1, 2], "y": [1, 2, 9]}))
    by_key = const.spark.agg(source, "g", mid=const.best("y", "mae"))
    assert sorted(row.asDict()["mid"] for row in by_key.collect()) == [1.5, 9]
    for rows, want in ((source, {"len": 3, "mid": 2}), (source.limit(0), {"len": 0, "mid": None})):
        [row] = const.spark.agg(rows, None, pl.len(), mid=const.best("y", "mae")).collect()
        assert row.asDict() == want


def test_names_selectors_and_times_mean_what_they_do_in_polars(spark):
    frame = pl.DataFrame(
        {
            "a.`b`": [0.0, -0.0, float("nan"), None],
            "unused": "text",
            "y": [1, 2, 3, 4],
            "Y": [5, 6, 7, 8],
            "at": [datetime(2024, 1, day, 20, tzinfo=UTC) for day in (1, 2, 3, 4)],
            "wait": [timedelta(seconds=s) for s in (1, 2, 3, 4)],
        }
    )
    exprs = [const.best(x, "mse") for x in (pl.selectors.integer(), "at", "wait")]
    assert_matches_polars(spark, frame, "a.`b`", *exprs, pl.nth(3).max().alias("fourth"))


def test_only_the_used_columns_are_read_and_nothing_runs_until_asked(spark, tmp_path):
    pl.DataFrame({"g": [1], "unused": "text", "y": 2.0}).write_parquet(
        path := tmp_path / "a.parquet"
    )
    if "connect" in type(spark).__module__:
        pytest.skip("Spark Connect shows neither jobs nor plans in this way")
    source, jobs = spark.read.parquet(str(path)), spark.sparkContext.statusTracker()
    before = sorted(jobs.getJobIdsForGroup())
    result = const.spark.agg(source, "g", const.best("y", "mse"))
    assert sorted(jobs.getJobIdsForGroup()) == before
    assert "ReadSchema: struct<g:bigint,y:double>" in result._jdf.queryExecution().toString()
    assert result.dtypes == [("g", "bigint"), ("y", "double")]
    assert const.spark.agg(source.limit(0), "g", const.best("y", "mse")).collect() == []


def test_columns_that_polars_cannot_hold_matter_only_if_they_are_used(spark):
    source = spark.sql("""
        SELECT 1 AS id, 2 AS id, 3 AS id_, INTERVAL 1 YEAR AS age, make_interval(1, 1, 1) AS span,
               named_struct('a', 1, 'a', 2) AS pair, parse_json('1') AS json, 'k' AS g, 4.0d AS y
    """)
    result = const.spark.agg(source, "g", const.best(pl.nth(8), "mse"), pl.sum("id_"))
    assert [tuple(row) for row in result.collect()] == [("k", 4.0, 3)]
    for column in (pl.col("id"), pl.nth(1), pl.selectors.integer()):
        with pytest.raises(ValueError, match="there are 2 columns named 'id'"):
            const.spark.agg(source, "g", const.best(column, "mse"))
    with pytest.raises(ValueError, match="no type for the column 'age', which is interval year"):
        const.spark.agg(source, "g", const.best("age", "mse"))
    with pytest.raises(ValueError, match="no type for the column 'span'"):
        const.spark.agg(source, "span", pl.len())


def test_text_travels_in_large_arrow_types_too(spark):
    frame = pl.DataFrame({"g": ["a", "a", None], "label": ["x", "y", "y"]})
    spark.conf.set(setting := "spark.sql.execution.arrow.useLargeVarTypes", "true")
    try:
        exprs = [const.best("label", loss).alias(loss) for loss in ("accuracy", "gini")]
        assert_matches_polars(spark, frame, "g", *exprs)
    finally:
        spark.conf.unset(setting)


def test_a_bad_weight_reaches_the_user_in_our_words(spark):
    source = to_spark(spark, pl.DataFrame({"g": [1, 1], "y": [1, 2], "w": [1, -1]}))
    with pytest.raises(Exception, match=r"mae: weights must be finite and >= 0, got -1\.0"):
        const.spark.agg(source, "g", const.best("y", "mae", weight="w")).collect()


def test_mistakes_are_refused_before_any_job(spark):
    source = to_spark(spark, pl.DataFrame({"g": [1], "text": ["a"]}))
    with pytest.raises(ValueError, match=r"no column 'nope'; the columns are 'g', 'text'"):
        const.spark.agg(source, "nope", pl.len())
    with pytest.raises(ValueError, match="mae: y must be numeric"):
        const.spark.agg(source, "g", const.best("text", "mae"))
    with pytest.raises(ValueError, match="at least one expression"):
        const.spark.agg(source, "g")
    with pytest.raises(ValueError, match="buckets must be at least 1"):
        const.spark.agg(source, "g", pl.len(), buckets=0)


@pytest.fixture(scope="module")
def tables(spark, awkward):
    """Training rows and test rows, here and on Spark."""
    here = awkward(0), awkward(1)
    return here, [to_spark(spark, frame).cache() for frame in here]


KEYS = {"by": ["h", "g"], "weight": "w"}
assert_same = partial(assert_frame_equal, rel_tol=1e-9, abs_tol=1e-12)


def test_best_by_matches_for_several_losses_and_counted_bins(tables):
    by = ["g", const.bins("x", 3)]
    call = partial(const.best_by, y="y", loss=["mae", "mse"], by=by, confidence=0.9)
    assert_same(*(call(train) for train, _ in tables))


@pytest.mark.parametrize(
    ("y", "loss", "options"),
    [
        ("y", "mae", KEYS),
        ("y", "poisson", KEYS | {"offset": "x"}),
        ("y", const.loss("trimmed", trim=0.2), {"by": const.bins("x", [0])}),
        ("y", "max_error", {"by": "g"}),
        ("label", "gini", {}),
    ],
)
def test_fit_and_predict_match(tables, y, loss, options):
    here, there = (const.fit(train, y, loss, prior=3, **options) for train, _ in tables)
    assert replace(there, tables=here.tables) == here
    for ours, theirs in zip(here.tables, there.tables, strict=True):
        assert_same(ours, theirs)
    (_, test), (_, spark_test) = tables
    got = pl.DataFrame(there.predict(spark_test).toArrow()).sort("id")
    assert_same(got, test.with_columns(here.predict(test)))


def test_a_crossed_baseline_predicts_on_the_link_scale(tables):
    (train, test), (_, spark_test) = tables
    base = const.fit(train, "y", "poisson", by=const.crossed("h", "g"), offset="x")
    got = pl.DataFrame(base.predict(spark_test, raw=True, details=True).toArrow()).sort("id")
    assert_same(got, test.hstack(base.predict(test, raw=True, details=True)))


def test_predict_keeps_the_columns_as_with_column_does(spark):
    frame = pl.DataFrame({"a.`b`": [1, 2], "k": [1, 1], "K": [1, 2], "y": [2, 15]})
    source = to_spark(spark, frame)
    base = const.fit(frame, "y", "mse", by=["a.`b`", "K"], prior=0)
    scored = base.predict(source, details=True)
    assert scored.columns == [*frame.columns, "constant", "fallback"]
    errors = scored.select(source.y - scored.constant, scored.fallback)
    assert [tuple(row) for row in errors.collect()] == [(0, False)] * 2


@pytest.mark.parametrize(
    ("target", "loss", "want"),
    [
        (pl.Series([1000, 3001]).cast(pl.Datetime("ns")), "mse", datetime(1970, 1, 1, 0, 0, 0, 2)),
        (pl.Series([1000, 3001]).cast(pl.Duration("ns")), "mse", timedelta(microseconds=2)),
        (pl.Series([200, 200], dtype=pl.UInt8), "accuracy", 200),
        (pl.Series([200, 7], dtype=pl.UInt8), "gini", {7: 0.5, 200: 0.5}),
        (pl.Series(["b", "a"], dtype=pl.Enum(["b", "a"])), "accuracy", "b"),
    ],
    ids=str,
)
def test_constants_take_the_nearest_type_that_spark_has(spark, target, loss, want):
    base = const.fit(target.to_frame("y"), "y", loss)
    source = spark.sql("SELECT INTERVAL 1 YEAR AS unused")
    assert base.predict(source).select("constant").collect()[0][0] == want


def test_agg_counts_rows_and_values_beside_a_column_that_polars_cannot_hold(spark):
    source = spark.sql("SELECT INTERVAL 1 YEAR AS first, 'x' AS label, INTERVAL 1 YEAR AS last")
    [row] = const.spark.agg(source, "label", counts=pl.nth(1).value_counts()).collect()
    assert row.asDict(recursive=True) == {"label": "x", "counts": [{"label": "x", "count": 1}]}
    assert const.spark.agg(source, None, pl.len()).collect()[0][0] == 1


def test_a_table_of_totals_is_refused_as_it_is_here(spark):
    totals = to_spark(spark, pl.DataFrame({"g": [1, 2, 3], "y": [1, 2, 9]}))
    with pytest.raises(ValueError, match="no group has a second row"):
        const.fit(totals, "y", "mse", by="g")


@pytest.mark.parametrize(
    ("loss", "options"),
    [
        ("mae", {"pred": ["p", "x"], "baseline": "rival", "segments": "h", "cluster": "day"}),
        ("rmse", {"pred": "p", "missing": "skip", "segments": const.bins("x", 3)}),
        ("pinball", {"pred": {"set": ["x", "p"]}, "q": [0.2, 0.6], "segments": "h"}),
    ],
)
def test_a_report_matches(tables, loss, options):
    (train, test), (_, spark_test) = tables
    call = partial(const.report, y="y", loss=loss, train=train, **KEYS, **options)
    assert_same(call(spark_test), call(test))


def test_local_rows_are_judged_against_training_rows_on_spark(tables):
    (train, test), (spark_train, _) = tables
    call = partial(const.report, test, "y", ["mse", "msle"], pred="p", by="h", prior=1)
    assert_same(call(train=spark_train), call(train=train))


def test_a_prior_chosen_on_a_sample_scores_as_well_despite_one_huge_group(spark, monkeypatch):
    rng, rows = np.random.default_rng(0), 100_000
    effect = np.r_[3, rng.normal(0, 1, 2000)]
    g = rng.integers(len(effect), size=2 * rows) * (rng.random(2 * rows) < 0.1)
    frame = pl.DataFrame({"g": g, "y": rng.normal(effect[g])})
    train, test = frame[:rows], frame[rows:]
    monkeypatch.setattr("polars_const.spark.fitting.SAMPLE_ROWS", 20_000)
    bases = [const.fit(x, "y", "mse", by="g") for x in (train, to_spark(spark, train))]
    bases.append(const.fit(train, "y", "mse", by="g", prior=1))
    here, there, wrong = (const.report(test, "y", "mse", train=x)["score"][0] for x in bases)
    assert there < 1.01 * here < wrong


def test_the_sample_is_bounded_and_holds_small_groups_whole(spark, monkeypatch):
    from polars_const.spark import fitting, parts

    sizes = pl.DataFrame({"key0": range(2001), "rows": [90_000] + [5] * 2000})
    rows = pl.DataFrame({"g": np.repeat(*sizes.to_numpy().T)})
    monkeypatch.setattr(fitting, "SAMPLE_ROWS", 10_000)
    sample = fitting._sampled(parts.Parts.of(to_spark(spark, rows), ["g"]), ["g"], sizes, 0)
    huge, *small = sample.collect().group_by("g").len().sort("g")["len"]
    assert (huge, sum(small)) == pytest.approx((9000, 1000), rel=0.2)
    assert set(small) == {5}


def test_a_report_is_refused_if_no_part_knows_a_key(tables):
    (train, _), (_, spark_test) = tables
    with pytest.raises(ValueError, match="no scored row's 'h' is in train"):
        const.report(spark_test, "y", "mae", by="h", train=train.with_columns(h=pl.lit("other")))


TREE = DecisionTreeRegressor().fit([[0], [1]], [0, 1])
REFUSED = {
    "no train": lambda x: const.report(x, "y", "mae"),
    "forward": lambda x: const.report(x, "y", "mae", train=x, folds=const.forward("day")),
    "no mean": lambda x: const.report(x, "y", "max_error", train=pl.DataFrame({"y": [1]})),
    "forward fit": lambda x: const.fit(x, "y", "mae", by="g", folds=const.forward("day")),
    "crossed fit": lambda x: const.fit(x, "y", "mse", by=const.crossed("g", "h")),
    "out_of_fold": lambda x: const.out_of_fold(x, "y", "mae"),
    "rank_keys": lambda x: const.rank_keys(x, "y", "mae", ["g"]),
    "regressor": lambda x: BaselineRegressor(by="g").fit(x, [1.0]),
    "encoder": lambda x: TargetEncoder().fit(x, [1.0]),
    "leaves": lambda x: const.leaves(TREE, x, [1.0]),
    "refit's target": lambda x: const.refit(TREE, [[0]], x.select("y")),
}


@pytest.mark.parametrize("case", REFUSED)
def test_what_cannot_run_on_a_cluster_names_what_can(tables, case):
    with pytest.raises(ValueError, match="What runs on Spark is best_by"):
        REFUSED[case](tables[1][0])


def test_mistakes_in_a_fit_or_a_report_are_errors_on_the_driver(tables):
    (train, _), (rows, _) = tables
    with pytest.raises(ValueError, match="mae: y must be numeric"):
        const.fit(rows, "label", "mae")
    with pytest.raises(ValueError, match="no column 'nope'"):
        const.best_by(rows, "y", "mae", by="nope")
    with pytest.raises(ValueError, match="pred must name its columns"):
        const.report(rows, "y", "mae", pred={"model": [1.0]}, train=train)
    base = const.fit(train, "y", "mae")
    with pytest.raises(ValueError, match="has a column 'constant' already"):
        base.predict(base.predict(rows))


def test_the_example_of_the_docs_runs(spark, capsys):
    page = Path(__file__).parents[2].joinpath("docs", "reference", "spark.md").read_text("utf-8")
    exec(page.partition("```py\n")[2].partition("```")[0], {})
    shown = capsys.readouterr().out.replace(" ", "")
    assert "|EWR|0|2|4.0|" in shown
    assert "|JFK|55.125|" in shown
