"""The verbs give the same results wherever a Polars aggregate can stand."""

import pickle

import numpy as np
import polars as pl
import pytest
from engine_support import (
    CATALOGUE,
    REFERENCE,
    SHARES,
    assert_agree,
    close,
    each,
    named,
    sample,
    stack,
)
from polars.testing import assert_frame_equal

import polars_const as const
from polars_const.validation.check import checks

pytestmark = pytest.mark.slow

SIZE, GROUPS = 6, 4
ONE_PER_SOLVER = named("mse", "mae", "max_error", "huber", "trimmed", "accuracy", "gini")


def rows_for(loss):
    rng = np.random.default_rng(0)
    return stack(*(sample(loss, rng, SIZE) for _ in range(GROUPS)))


def contexts(frame, exprs):
    """Each way to aggregate the consecutive groups of a frame, leaving one row per group."""
    timed = frame.with_row_index("time").cast({"time": pl.Int64})
    last = pl.col("time") % SIZE == SIZE - 1
    yield "group_by", frame.group_by("group").agg(**exprs).sort("group")
    yield "sorted group_by", frame.set_sorted("group").group_by("group").agg(**exprs).sort("group")
    yield "over", timed.with_columns(**{k: e.over("group") for k, e in exprs.items()}).filter(last)
    yield "dynamic", timed.group_by_dynamic("time", every=f"{SIZE}i").agg(**exprs)
    yield "rolling", timed.rolling("time", period=f"{SIZE}i").agg(**exprs).filter(last)
    parts = [frame.slice(i * SIZE, SIZE) for i in range(GROUPS)]
    yield "select", pl.concat(part.select(**exprs) for part in parts)
    yield "with_columns", pl.concat(part.with_columns(**exprs).tail(1) for part in parts)


@pytest.mark.parametrize("mode", ["eager", "in-memory", "streaming"])
@each(CATALOGUE)
def test_every_context_agrees_with_the_reference(loss, mode):
    rows = rows_for(loss)
    cases = {name: (verb, used) for name, verb, used in checks(rows, loss)}
    cases["unweighted"] = ("best", rows.select("group", "y"))
    exprs = {
        name: getattr(const, verb)("y", loss, **{c: c for c in used.drop("group", "y").columns})
        for name, (verb, used) in cases.items()
    }
    want = {name: REFERENCE.groups(verb, loss, used) for name, (verb, used) in cases.items()}
    chunked = pl.concat([rows[:5], rows[5:15], rows[15:]], rechunk=False)
    first = None
    for context, query in contexts(chunked if mode == "eager" else chunked.lazy(), exprs):
        result = (query if mode == "eager" else query.collect(engine=mode)).select(*exprs)
        assert result.schema == query.select(*exprs).collect_schema(), context
        if first is None:
            first = result
            for name, (verb, used) in cases.items():
                assert_agree(used, verb, loss, result[name].to_list(), want[name])
        assert_frame_equal(result, first, rel_tol=1e-10, abs_tol=1e-14)


@each(ONE_PER_SOLVER)
def test_several_columns_at_once_keep_their_names(loss):
    rows = rows_for(loss).select("group", "weight", a="y", b=pl.col("y").reverse())
    groups = rows.group_by("group", maintain_order=True)
    for verb in (const.best, const.score):
        for weight in (None, "weight"):
            together = groups.agg(verb(pl.col("a", "b"), loss, weight=weight))
            assert together.columns == ["group", "a", "b"]
            assert_frame_equal(together, groups.agg(verb(c, loss, weight=weight) for c in "ab"))


@each(ONE_PER_SOLVER)
def test_an_empty_frame_gives_null_or_no_groups(loss):
    empty = rows_for(loss).clear()
    exprs = {"best": const.best("y", loss), "score": const.score("y", loss, weight="weight")}
    assert empty.select(**exprs).rows() == [(None, None)]
    assert empty.group_by("group").agg(**exprs).is_empty()
    assert empty.select(e.over("group").alias(name) for name, e in exprs.items()).is_empty()


@each(ONE_PER_SOLVER)
def test_a_filtered_target_aggregates_its_remaining_rows(loss):
    rows = rows_for(loss)
    keep = (pl.col("weight") > 0) & (pl.col("group") > 0)
    best = const.best(pl.col("y").filter(keep), loss, weight=pl.col("weight").filter(keep))
    none, *got = rows.group_by("group").agg(best).sort("group")["y"].to_list()
    kept = rows.filter(keep).select("group", "y", "weight")
    assert none is None
    assert_agree(kept, "best", loss, got, REFERENCE.groups("best", loss, kept))


@pytest.mark.parametrize("loss", ["mse", "mae", "log_cosh"])
def test_numbers_and_aggregates_are_broadcast(loss):
    rows = stack({"y": [1.0, 2, 9]}, {"y": [4.0, 7]})
    filled = rows.with_columns(weight=2, pred=3, baseline=pl.col("y").max().over("group"))
    skill = const.skill("y", loss, pred=3, baseline=pl.col("y").max(), weight=2)
    intercept = const.intercept("y", loss, offset=3).alias("intercept")
    result = rows.group_by("group").agg(skill, intercept).sort("group")
    assert result["y"].to_list() == close(REFERENCE.groups("skill", loss, filled), rel=1e-9)
    shifted = [best - 3 for best in REFERENCE.groups("best", loss, rows)]
    assert result["intercept"].to_list() == close(shifted, rel=1e-8)


def test_verbs_compose_with_other_expressions():
    rows = stack({"y": [1, 2, 9]}, {"y": [4, 8]})
    median = const.best("y", "mae")
    assert rows.select(pl.col("y") - median.over("group"))["y"].to_list() == [-1, 0, 7, -2, 2]
    skill = const.skill("y", "mse", pred=median)
    assert rows.group_by("group").agg(skill).sort("group")["y"].to_list() == close([-6 / 19, 0])
    lists = pl.DataFrame({"y": [[1, 2, 9], [], [4, 8]]})
    inner = pl.col("y").list.agg(const.best(pl.element(), "huber", delta=100))
    assert lists.select(inner)["y"].to_list() == close([4, None, 6])


def test_a_verb_can_be_the_aggregate_of_a_pivot():
    rows = pl.DataFrame({"g": [1, 1, 1, 1], "on": list("aaab"), "y": [1, 2, 9, 4]})
    median = const.best(pl.element(), "mae")
    assert rows.pivot("on", index="g", values="y", aggregate_function=median).rows() == [(1, 2, 4)]


def test_the_namespace_matches_the_functions():
    rows, y = rows_for(const.loss("mae")), pl.col("y")
    for verb, columns in [
        ("best", {}),
        ("interval", {}),
        ("score", {"pred": "pred"}),
        ("skill", {"pred": "pred", "baseline": "offset"}),
        ("intercept", {"offset": "offset"}),
    ]:
        keywords = {"q": 0.8, "weight": "weight", **columns}
        method = rows.select(getattr(y.const, verb)("pinball", **keywords))
        assert method.columns == ["y"]
        assert_frame_equal(method, rows.select(getattr(const, verb)(y, "pinball", **keywords)))


@pytest.mark.parametrize("labels", [["b", "a", "b"], [10, 2, 10], [True, False, True]], ids=str)
def test_struct_probabilities_match_labels_by_their_text(labels):
    first, second, _ = pl.Series(labels).cast(pl.String)
    pred = pl.struct(**{second: pl.lit(0.25), "other": pl.lit(0.25), first: pl.lit(0.5)})
    rows = pl.DataFrame({"y": labels}).with_columns(pred=pred)
    as_map = pl.Series([{"x": 0.5, "y": 0.25, "z": 0.25}] * 3, dtype=SHARES)
    for loss in ("cross_entropy", "gini"):
        expected = REFERENCE("score", loss, list("xyx"), pred=as_map)
        assert rows.select(const.score("y", loss, pred="pred")).item() == close(expected)


@each(named("pinball", "cost"))
def test_a_loss_is_frozen_and_picklable(loss):
    assert pickle.loads(pickle.dumps(loss)) == loss
    with pytest.raises(AttributeError):
        loss.name = "mse"


@pytest.mark.parametrize(
    ("loss", "params"), [("nope", {}), ("mae", {"q": 0.5}), ("pinball", {}), ("lp", {"p": 0})]
)
def test_a_bad_loss_is_refused_when_the_expression_is_built(loss, params):
    with pytest.raises(ValueError, match=loss):
        const.best("y", loss, **params)


@pytest.mark.parametrize("name", ["*", "^a.*$"])
def test_names_that_look_like_patterns_stay_text(name):
    rows = pl.DataFrame({"a": [0, 0], name: [5, 7], "label": [name, "a"]})
    assert rows.select(const.best(pl.nth(1), "mae")).to_dicts() == [{name: 6}]
    shares = pl.Series([{name: 0.5, "a": 0.5}, {name: None, "a": 0.5}])
    assert rows.with_columns(p=shares).select(const.score("label", "gini", "p")).item() == 0.5
