"""Every rule, evaluated as it is printed, and its SQL in both engines, selects its leaf's rows."""

import math
import re

import duckdb
import numpy as np
import polars as pl
import pytest
import xgboost
from polars.testing import assert_frame_equal
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor
from trees_support import FRAME, NUMERIC, TARGET, X, cat, gbm, hist, lgb, xgb

import polars_const as const

rng = np.random.default_rng(1)
MARKS = rng.uniform(1, 2, 400)  # weights whose sum tells any two sets of rows apart
STEP = rng.integers(12, size=400)
NOISE = rng.normal(size=12)[STEP] + rng.normal(size=400) / 10
MODELS = {
    "tree": lambda: DecisionTreeRegressor(max_depth=4, random_state=0),
    "hist": lambda: hist(max_iter=2, max_leaf_nodes=12, min_samples_leaf=5),
    "lightgbm": lambda: lgb(n_estimators=2, num_leaves=12, min_child_samples=5),
    "xgboost": lambda: xgb(n_estimators=2, max_depth=4),
    "catboost": lambda: cat(iterations=2, depth=4),
}
CATEGORICAL_TREES = [  # from scikit-learn 1.10
    (model.set_params(categorical_features=["city"], max_depth=4, random_state=0), FRAME)
    for model in (DecisionTreeRegressor(), RandomForestRegressor(2))
    if "categorical_features" in model.get_params()
]


def selected(rule, frame):
    """The rows of a rule, read as Python. A comparison with a missing value is false."""
    for i, name in enumerate(frame.columns):
        rule = rule.replace(name, f"v{i}")
    rule = re.sub(r"(v\d+)((?:(?!v\d).)*) or missing", r"\1\2 or \1 is missing", rule)
    rule = re.sub(r"(v\d+) not in", r"\1 is not missing and \1 not in", rule)
    code = compile(rule.replace("all rows", "True"), "rule", "eval")
    rows = (
        {f"v{i}": math.nan if x is None or x != x else x for i, x in enumerate(row)}
        for row in frame.rows()
    )
    return np.array([eval(code, {"missing": math.nan, "inf": math.inf} | row) for row in rows])


def check_sql(table, frame):
    """Each leaf's SQL, where it has one, selects its rows in Polars and in DuckDB."""
    table = table.drop_nulls("sql")
    marked = frame.hstack([pl.Series("mark", MARKS)])
    sums = [f"coalesce(sum(mark) FILTER ({sql}), 0)" for sql in table["sql"]]
    with duckdb.connect() as connection:
        connection.register("source", marked.to_arrow())
        [in_duckdb] = connection.sql(f"SELECT count(*), {', '.join(sums)} FROM source").fetchall()
    in_polars = [marked.filter(pl.sql_expr(sql))["mark"].sum() for sql in table["sql"]]
    assert in_polars == pytest.approx(table["weight"].to_list())
    assert in_duckdb[1:] == pytest.approx(table["weight"].to_list())


def checked(model, given, y, frame=None, **more):
    """The table of all leaves, once each rule has been tried on the rows."""
    frame = given if frame is None else frame
    table = const.leaves(model, given, y, tree="all", weight=MARKS, **more)
    assert table.height > 2
    for rule, rows, weight in table.select("rule", "rows", "weight").rows():
        inside = selected(rule, frame)
        assert (inside.sum(), MARKS[inside].sum()) == (rows, pytest.approx(weight)), rule
    on_joint_statistic = table["rule"].str.contains(r"\) in \{")
    assert table["sql"].is_null().equals(on_joint_statistic)
    check_sql(table, given if isinstance(given, pl.DataFrame) else frame)
    return table


@pytest.mark.slow
@pytest.mark.parametrize(
    "column",
    [
        pytest.param(20240101 + STEP, id="yyyymmdd"),
        pytest.param(9_000_000_001 + STEP * 300, id="ids"),
        pytest.param(2**60 + 1 + STEP * 2**37, id="long ids"),
        pytest.param(np.log1p(STEP + 5), id="log1p"),
        pytest.param(1 / 3 + STEP * 2e-7, id="close ratios"),
        pytest.param((STEP / 10).astype(np.float32), id="float32"),
        pytest.param((STEP - 6) * 1e-6, id="small"),
        pytest.param(np.where(STEP < 3, np.nan, STEP / 7), id="missing"),
    ],
)
@pytest.mark.parametrize("kind", MODELS)
def test_thresholds_have_the_digits_that_the_rows_need(kind, column):
    frame = pl.DataFrame({"x0": column, "x1": X[:, 1]})
    array = column[:, None]
    checked(MODELS[kind]().fit(frame.to_pandas(), NOISE), frame, NOISE)
    table = checked(MODELS[kind]().fit(array, NOISE), array, NOISE, frame)
    if column.dtype == np.float32:  # NumPy casts the threshold to float32
        for rule, rows in table.select("rule", "rows").rows():
            assert sum(eval(rule, {"x0": x}) for x in column) == rows, rule


@pytest.mark.parametrize("kind", ["lightgbm", "xgboost", "catboost"])
def test_a_column_of_dates_is_compared_with_dates(kind):
    days = pl.DataFrame({"day": 19723 + STEP})
    dates = days.cast(pl.Date)
    model = MODELS[kind]().fit(days.to_pandas(), NOISE)
    table = checked(model, dates, NOISE, dates.cast(pl.String))
    assert table["rule"].str.contains("'2024-01-").all()


@pytest.mark.parametrize(
    "column",
    [
        pl.Series(STEP > 5),
        pl.Series(STEP).cast(pl.Decimal(5, 2)) / 4,
        pl.Series(STEP * 10**9).cast(pl.Datetime("ms", "Europe/Berlin")),
        pl.Series(STEP * 10**15).cast(pl.Datetime("ns")),
        pl.Series(STEP - 6).cast(pl.Duration("ms")),
    ],
    ids=lambda column: str(column.dtype),
)
def test_sql_compares_a_column_in_its_own_type(column):
    frame = column.alias('a "b"; --').to_frame()
    model = MODELS["lightgbm"]().fit(frame.cast(pl.Float64).to_numpy(), NOISE)
    table = const.leaves(model, frame, NOISE, weight=MARKS)
    assert table["sql"].count() == len(table) > 1
    check_sql(table, frame)


def test_in_a_pipeline_only_columns_that_pass_through_have_sql():
    frame = pl.DataFrame({"step": STEP, "size": X[:, 0]})
    scale = make_column_transformer((StandardScaler(), ["size"]), remainder="passthrough")
    y = 5 * NOISE + 4 * X[:, 0] * (STEP > 8)
    model = make_pipeline(scale, MODELS["tree"]()).fit(frame.to_pandas(), y)
    table = const.leaves(model, frame.to_pandas(), y, weight=MARKS)
    assert table["sql"].is_null().equals(table["rule"].str.contains("size"))
    assert 0 < table["sql"].null_count() < len(table)
    check_sql(table, frame)


# A categorical forest gives this warning in its own `fit`.
@pytest.mark.filterwarnings("ignore:X does not have valid feature names, but RandomForest")
@pytest.mark.parametrize(
    ("model", "frame"),
    [
        (gbm(), NUMERIC.fill_null(9)),
        (hist(max_leaf_nodes=12), FRAME),
        (lgb(num_leaves=12, min_data_per_group=5), FRAME),
        (xgb(enable_categorical=True, max_depth=4), FRAME),
        (cat(cat_features=["city"], one_hot_max_size=5, depth=5), FRAME),
        (cat(cat_features=["city"], one_hot_max_size=5, grow_policy="Lossguide"), FRAME),
        (cat(cat_features=["city"]), FRAME),
        (cat(nan_mode="Max", grow_policy="Depthwise"), NUMERIC),
        *CATEGORICAL_TREES,
    ],
)
def test_categories_and_missing_values_in_any_kind_of_frame(model, frame):
    pandas = frame.to_pandas()
    if "city" in frame:
        pandas["city"] = pandas["city"].cat.as_unordered()
    table = checked(model.fit(pandas, TARGET), pandas, TARGET, frame)
    assert table["rule"].str.contains("city").any() == ("city" in frame)
    for other in (frame, frame[:, ::-1], pandas.iloc[:, ::-1]):
        assert_frame_equal(const.leaves(model, other, TARGET, tree="all", weight=MARKS), table)


@pytest.mark.parametrize("ordered", [False, True])
def test_lightgbm_sends_unseen_categories_the_way_of_missing_ones(ordered):
    pandas = FRAME.to_pandas()
    city = pandas["city"] if ordered else pandas["city"].cat.as_unordered()
    model = lgb(num_leaves=12, min_data_per_group=5).fit(pandas.assign(city=city), TARGET)
    city = FRAME["city"].cast(pl.String).replace({"Oslo": "Pisa", "Bern": None})
    checked(model, FRAME.hstack([city.alias("new")]).drop("city").rename({"new": "city"}), TARGET)


@pytest.mark.parametrize(
    "labels", [[30, 10, 20, 50, 40], ["Zürich", "東京", "Lima", "Bern", "Rome"]]
)
def test_xgboost_categories_that_are_numbers_or_not_ascii(labels):
    frame = FRAME.select(pl.col("city").to_physical().replace_strict(range(5), labels))
    pandas = frame.to_pandas().astype("category")
    checked(xgb(enable_categorical=True).fit(pandas, TARGET), pandas, TARGET, frame)


def test_xgboost_without_a_record_of_its_categories_needs_them_in_order():
    pandas = FRAME.to_pandas()
    booster = xgb(enable_categorical=True).fit(pandas, TARGET).get_booster()
    saved = re.sub(rb'"cats":\{.*?"sorted_idx":\[.*?\]\},', b"", booster.save_raw("json"))
    old = xgboost.Booster(model_file=bytearray(saved))
    assert checked(old, FRAME, TARGET)["rule"].str.contains("Oslo").any()
    with pytest.raises(ValueError, match=r"categories of 'city'.*Enum"):
        const.leaves(old, FRAME.cast({"city": pl.String}), TARGET)


@pytest.mark.parametrize("one_hot", [2, 12])
def test_catboost_lists_the_labels_behind_its_statistics(one_hot, monkeypatch):
    frame = pl.DataFrame({"zone": STEP, "kind": np.arange(400) % 3, "size": X[:, 0]})
    y = NOISE * (frame["kind"].to_numpy() - 1) * np.sign(X[:, 0]) + NOISE
    model = cat(cat_features=["zone", "kind"], one_hot_max_size=one_hot, depth=4)
    model.set_params(max_ctr_complexity=3, iterations=12, learning_rate=0.5)
    table = checked(model.fit(frame.to_pandas(), y), frame, y)
    assert table["rule"].str.contains(r"\) in \{\(").any() == (one_hot == 2)
    monkeypatch.setattr("polars_const.trees.rules.LISTED", 10)
    rules = const.leaves(model, frame, y, tree="all")["rule"]
    assert rules.str.contains(r"ctr\d+\(zone\) >").any() == (one_hot == 2)


@pytest.mark.parametrize("kind", ["tree", "lightgbm", "xgboost", "catboost"])
def test_sparse_input(kind):
    dense = np.column_stack([STEP[:, None] == np.arange(4), X[:, 0] * (STEP % 2)])
    matrix, frame = sparse.csr_matrix(dense), pl.DataFrame(dense, [f"x{i}" for i in range(5)])
    y = NOISE + dense[:, 4]
    table = checked(MODELS[kind]().fit(matrix, y), matrix, y, frame)
    assert table["rule"].str.contains("x[0-3] != 0").any() == (kind == "xgboost")


def test_xgboost_tells_a_stored_zero_from_an_absent_entry():
    values = np.where(STEP < 4, np.nan, STEP % 3)
    rows = np.flatnonzero(STEP >= 4)
    matrix = sparse.csr_matrix((values[rows], (rows, 0 * rows)), (400, 1))
    checked(xgb().fit(matrix, NOISE), matrix, NOISE, pl.DataFrame({"x0": values}))


@pytest.mark.parametrize(
    ("model", "marker"),
    [(xgb(missing=-999), -999), (xgb(missing=0), 0), (lgb(zero_as_missing=True), 0)],
)
def test_a_marker_for_missing_values_is_written_as_a_number(model, marker):
    column = np.where(STEP == 0, np.nan, np.where(STEP < 4, marker, X[:, 0]))[:, None]
    y = NOISE + X[:, 0]
    table = checked(model.fit(column, y), column, y, pl.DataFrame(column, ["x0"]))
    assert table["rule"].str.contains(f"x0 [!=]= {marker}").any()
