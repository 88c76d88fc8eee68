"""A user's column never means one of ours, whatever its name."""

import re

import duckdb
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import polars_const as const
from polars_const.macros.sources import pure_macros

pytestmark = pytest.mark.slow

BODIES = "".join(macro.sql for macro in pure_macros())
# Every word of the macros that is not called: parameters, columns, tables and keywords.
WORDS = sorted({*re.findall(r"\b[_a-z]\w*\b(?!\()", BODIES)})
ROWS = pl.select(
    Group_=pl.int_range(90) % 3,
    Time_=pl.int_range(90) % 7,
    Target_=pl.int_range(90) * 37 % 11 + 1.0,
    Model_=pl.int_range(90) * 37 % 11 + pl.int_range(90) % 4 + 1.0,
)


@pytest.fixture(scope="module")
def con():
    """`crowded` has a column of zeros for each word."""
    with const.register(duckdb.connect(), kernels=False) as con:
        con.register("plain", ROWS.to_arrow())
        zeros = ", ".join(f'0 AS "{word}"' for word in WORDS)
        yield con.execute(f"CREATE TABLE crowded AS SELECT *, {zeros} FROM plain")


def zero(words):
    """An expression that is 0 only if each word means the user's column."""
    return "hash({}) - hash({})".format(
        ", ".join(f'"{word}"' for word in words), ", ".join("0" for _ in words)
    )


def assert_same(con, query, crowding):
    plain, crowded = (
        con.sql(query.format(source=source, zero=f"({term})::INT")).pl()
        for source, term in (("plain", "0"), ("crowded", crowding))
    )
    assert_frame_equal(crowded, plain, check_row_order=False, rel_tol=1e-12)


def test_no_lambda_of_an_aggregate_captures_a_column(con):
    query = """SELECT const_best(Target_ + {zero}, 'huber', delta := 1, weight := Model_) AS a,
        const_score(Target_ + {zero}, 'trimmed', trim := 0.1) AS b,
        const_score(Target_, 'gini', weight := Model_ + {zero}) AS c,
        const_skill(Target_, 'poisson', Model_ + {zero}) AS d,
        const_median(Target_ + {zero}) AS e,
        const_minimize(Target_ + {zero}, lambda y, c: abs(y - c) ^ 3) AS f FROM {source} _fit"""
    assert_same(con, query, zero([word for word in WORDS if word.startswith("_")]))


@pytest.mark.parametrize(
    "query",
    [
        "FROM const_best_by('{source}', Target_ + {zero}, 'mae', 'Group_', details := true)",
        "FROM const_best_by('{source}', Target_, 'accuracy', 'Group_', weight := Model_ + {zero})",
        "FROM const_report('{source}', Target_, 'mse', Model_ + {zero}, 'Group_')",
        """FROM const_report('{source}', Target_, 'mse', Model_, Group_ + {zero},
            cluster := Time_ + {zero}, baseline := 5 + {zero}, prior := 1)""",
        """FROM const_report('{source}', Target_, 'mse', Model_, 'Group_', train := '{source}',
            folds := Time_ + {zero})""",
        """FROM const_report('{source}', Target_, 'mse', Model_, Group_ + {zero}, forward := true,
            folds := Time_ + {zero})""",
        "FROM const_fit('{source}', Target_ + {zero}, 'mse', 'Group_', weight := Model_ + {zero})",
        "SELECT constant FROM const_fit('{source}', Target_, 'mse', Group_ + {zero})",
    ],
    ids=["quantile", "mode", "pred", "keys", "folds", "forward", "fit", "fit keys"],
)
def test_no_name_in_a_table_macro_captures_a_column(con, query):
    assert_same(con, query, zero(WORDS))


@pytest.mark.parametrize("name", ["cluster", "key", "fold"])
def test_a_prediction_may_have_one_of_our_names(con, name):
    query = f"""WITH t AS (SELECT Target_ AS y, Target_ AS {name}, Group_ FROM plain)
        SELECT skill FROM const_report('t', y, 'mse', {name}, Group_, prior := 1)"""
    assert con.sql(query).fetchall() == [(1,)]


@pytest.mark.parametrize("name", ["validates", "prior", "fold", "batch", "key", "multiple"])
def test_a_bare_key_may_have_one_of_our_names(con, name):
    """A key is also asked whether it was given, in places where our own columns are in scope."""
    query = """WITH t AS (SELECT *, Group_ AS {0} FROM plain)
        SELECT skill FROM const_report('t', Target_, 'mse', Model_, {0}, folds := Time_,
          forward := true)"""
    assert_frame_equal(con.sql(query.format(name)).pl(), con.sql(query.format("Other_")).pl())


def test_keys_may_have_all_of_our_names(con, tmp_path):
    keys = [word for word in WORDS if word not in ("best", "constant")]
    table = con.sql("FROM const_best_by('crowded', Target_, 'mae', ?)", params=[keys]).pl()
    assert table.to_dicts() == [dict.fromkeys(keys, 0) | {"best": ROWS["Target_"].median()}]
    data = con.sql("SELECT * EXCLUDE constant FROM crowded").pl()
    con.register("unserved", data.to_arrow())
    base = const.fit(data, "Target_", "mae", by=["level", "Group_", "key", "rows"], prior=1)
    base.save(path := tmp_path / "base.parquet")
    served = con.sql("FROM const_predict('unserved', ?, ?)", params=[str(path), [*base.by]]).pl()
    assert_frame_equal(served, data.with_columns(base.predict(data)), check_row_order=False)


def test_segments_may_have_all_of_our_names_but_the_results(con):
    query = "FROM const_report('crowded', Target_, 'mse', Model_, segments := ?)"
    plain = con.sql(query, params=[["Group_"]]).pl()
    others = [word for word in WORDS if word not in plain.columns]
    assert_frame_equal(con.sql(query, params=[["Group_", *others]]).pl().drop(others), plain)
