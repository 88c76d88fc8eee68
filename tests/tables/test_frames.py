"""Tables of other libraries keep their meaning on the way in."""

from datetime import timedelta

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import polars_const as const
from polars_const.tables import frames

SEASONS = ["spring", "summer", "autumn"]


def relation():
    return duckdb.connect().sql(f"SELECT unnest({SEASONS[::-1]})::ENUM{tuple(SEASONS)} AS s")


def arrow():
    return pa.Table.from_pandas(relation().df())


WAYS_IN = {
    "relation": relation,
    "pandas": lambda: relation().df(),
    "arrow": arrow,
    "arrow in chunks": lambda: pa.concat_tables([arrow()[:1], arrow()[1:]]),
    "arrow batch": lambda: arrow().to_batches()[0],
    "arrow in pandas": lambda: arrow().to_pandas(types_mapper=pd.ArrowDtype),
}


@pytest.mark.parametrize("way", WAYS_IN)
def test_a_declared_order_survives(way):
    data = WAYS_IN[way]()
    assert const.best_by(data, "s", "accuracy")["best"].item() == "spring"
    assert frames.lazy(data).collect_schema() == {"s": pl.Enum(SEASONS)}


def test_an_arrow_column_keeps_its_declared_order():
    assert frames.series(arrow()["s"]).sort().to_list() == SEASONS


def test_a_whole_relation_may_hold_an_interval():
    data = duckdb.connect().sql('SELECT INTERVAL 90 SECOND AS "^a$"')
    assert frames.lazy(data).collect().to_dicts() == [{"^a$": timedelta(seconds=90)}]


@pytest.mark.parametrize("call", [frames.lazy, frames.names, lambda x: frames.pick(x, {"y": "y"})])
def test_a_spark_frame_is_refused_untouched(call):
    # With no session behind it, any use of the frame would fail in another way.
    data = object.__new__(pytest.importorskip("pyspark.sql.classic.dataframe").DataFrame)
    assert frames.is_spark(data)
    with pytest.raises(ValueError, match=r"best_by, fit, Baseline\.predict, report with train"):
        call(data)
