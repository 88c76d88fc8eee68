"""A real Spark in local mode gives the results of local Polars."""

import shutil
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import polars_const as const

pyspark = pytest.importorskip("pyspark.sql", reason="Spark is absent: install the extra 'spark'")
pytestmark = [
    pytest.mark.skipif(not shutil.which("java"), reason="Spark needs Java 17 or later"),
    pytest.mark.filterwarnings("ignore:PySpark does not yet fully support pandas:FutureWarning"),
    pytest.mark.xdist_group("spark"),
]


@pytest.fixture(scope="module")
def spark():
    settings = {
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.host": "127.0.0.1",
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
    return spark.createDataFrame(plain.to_arrow()).toDF(*frame.columns).repartition(3)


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
        with pytest.raises(ValueError, match="several columns are named 'id'"):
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
    with pytest.raises(ValueError, match=r"no column 'nope'; the columns are \['g', 'text'\]"):
        const.spark.agg(source, "nope", pl.len())
    with pytest.raises(ValueError, match="mae: y must be numeric"):
        const.spark.agg(source, "g", const.best("text", "mae"))
    with pytest.raises(ValueError, match="at least one key"):
        const.spark.agg(source, [], pl.len())
    with pytest.raises(ValueError, match="buckets must be at least 1"):
        const.spark.agg(source, "g", pl.len(), buckets=0)


def test_the_example_of_the_docs_runs(spark, capsys):
    page = Path(__file__).parents[2].joinpath("docs", "spark.md").read_text("utf-8")
    exec(page.partition("```py\n")[2].partition("```")[0], {})
    assert "|JFK|4.0|55.125|2|" in capsys.readouterr().out.replace(" ", "")
