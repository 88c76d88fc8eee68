"""The cross-check passes correct engines, catches planted faults, and says what it sampled."""

import ast
import inspect
import re
import sys
from datetime import datetime, time
from pathlib import Path

import duckdb
import numpy as np
import polars as pl
import pytest
from engine_support import NAN, REFERENCE, close, stack

import polars_const as const
from polars_const.validation import check, check_hard_cases, cross_check, hard_cases, reference
from polars_const.validation.agreement import agree
from polars_const.validation.reference.losses import DECLARATIONS

DATA = pl.DataFrame(
    {
        "g": ["a"] * 4 + [None] * 3,
        "y": [2.0, 40, 3, 5, 1, 2, 7],
        "w": [1, 1, 1, 1, 1, 1, 9],
        "p": [3.0, 30, 3, None, 2, 2, 5],
    }
)
COLUMNS = ["loss", "verb", "polars", "duckdb", "reference", "checked", "ok"]


def test_the_catalogue_the_sql_and_the_reference_list_the_same_losses(macros):
    assert macros.sql("FROM const_losses()").fetchall() == const.losses().rows()
    declared = {
        name: (declaration.__name__, list(inspect.signature(declaration).parameters))
        for name, declaration in DECLARATIONS.items()
    }
    catalogue = const.losses().select("name", "aliases", "parameters").rows()
    assert declared == {
        alias: (name, parameters)
        for name, aliases, parameters in catalogue
        for alias in [name, *aliases]
    }


def test_the_losses_page_has_a_row_for_each_loss_with_its_aliases_and_parameters():
    page = Path(__file__).parents[2].joinpath("docs", "reference", "losses.md").read_text("utf-8")
    section_of = {}  # by the names in the first cell of a row
    for section in page.split("\n## "):
        for first_cell in re.findall(r"^\| (`.*?) \|", section, re.M):
            section_of[tuple(re.findall(r"`(\w+)`", first_cell))] = section
    for name, aliases, parameters in const.losses().select("name", "aliases", "parameters").rows():
        section = section_of[name, *aliases]
        assert [word for word in parameters if f"`{word}`" not in section] == [], name


def test_the_reference_refuses_what_it_does_not_define():
    with pytest.raises(ValueError, match="unknown loss 'rmsle'"):
        reference.evaluate("best", "rmsle", {}, {"y": []})
    with pytest.raises(TypeError, match="'q'"):
        reference.evaluate("best", "mae", {"q": 0.9}, {"y": [1]})
    with pytest.raises(ValueError, match="no link"):
        reference.evaluate("intercept", "msle", {}, {"y": [1]})
    with pytest.raises(ValueError, match="no interval"):
        reference.evaluate("interval", "gini", {}, {"y": [1]})


def test_the_reference_imports_the_standard_library_alone():
    imported = {
        node.module if isinstance(node, ast.ImportFrom) else node.names[0].name
        for path in Path(reference.__file__).parent.glob("*.py")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        if isinstance(node, ast.Import | ast.ImportFrom)
    }
    outside = {name.split(".")[0] for name in imported if not name.startswith(reference.__name__)}
    assert "fractions" in outside
    assert outside <= sys.stdlib_module_names


def test_there_is_a_row_per_group_loss_and_verb():
    result = cross_check(DATA.lazy(), "y", ["l1", "accuracy"], by="g", weight="w", pred="p")
    assert result.columns == ["g", *COLUMNS]
    assert result["ok"].all()
    assert set(result["checked"]) == {"reference"}
    shared = ["best", "best_by", "score", "score(pred)", "skill"]
    verbs = {"mae": [*shared, "interval", "intercept"], "accuracy": shared}
    expected = [(g, loss, verb) for g in ("a", None) for loss in verbs for verb in verbs[loss]]
    assert sorted(result.select("g", "loss", "verb").rows(), key=str) == sorted(expected, key=str)
    assert result.filter(g="a", loss="mae", verb="best").row(0)[3:6] == ("4.0",) * 3


# name: (loss, the Polars expression, the SQL aggregate, the group that shows it)
FAULTS = {
    "interpolated quantile": (
        const.loss("pinball", q=0.9),
        lambda y: y.quantile(0.9, "linear"),
        "quantile_cont(y, 0.9)",
        "a",
    ),
    "ignored weight": ("mse", lambda y: y.mean(), "avg(y)", None),
    "lower median": ("mae", lambda y: y.quantile(0.5, "lower"), "quantile_disc(y, 0.5)", "a"),
    "largest tied label": ("zero_one", lambda y: y.max(), "max(y)", "a"),
    "eighth digit": ("max_error", lambda y: 21 + y.count() * 2e-8, "21 + count(y) * 2e-8", "a"),
    "null for a number": ("log_cosh", lambda y: y.filter(False).max(), "max(NULL::DOUBLE)", "a"),
    # The loss here is within 1e-12 of its minimum, but it is not flat.
    "search stopped early": (
        const.loss("lp", p=2),
        lambda y: y.mean() + 1e-6,
        "avg(y) + 1e-6",
        "a",
    ),
}


def plant(monkeypatch, engines, expression, aggregate):
    """Replace `best` in these engines."""
    register = const.register
    macro = f"MACRO const_best(y, loss, weight := NULL, q := NULL, p := NULL) AS {aggregate}"
    if "polars" in engines:
        monkeypatch.setattr(const, "best", lambda y, *_, **__: expression(pl.col(y)).alias(y))
    if "duckdb" in engines:
        monkeypatch.setattr(
            const,
            "register",
            lambda con, **k: register(con, **k).execute(f"CREATE OR REPLACE TEMP {macro}"),
        )


@pytest.mark.slow
@pytest.mark.parametrize("engines", ["polars", "duckdb"])
@pytest.mark.parametrize("fault", FAULTS)
def test_a_planted_fault_is_caught(monkeypatch, fault, engines):
    loss, expression, aggregate, group = FAULTS[fault]
    plant(monkeypatch, engines, expression, aggregate)
    failed = cross_check(DATA, "y", loss, by="g", weight="w").filter(~pl.col("ok"))
    assert (group, "best") in failed.select("g", "verb").rows()


def test_a_fault_shared_by_both_engines_is_caught_even_in_one_huge_group(monkeypatch):
    plant(monkeypatch, "polars and duckdb", lambda y: y.mean(), "avg(y)")
    y, w = np.random.default_rng(0).lognormal(size=(2, 2_000))
    monkeypatch.setattr(check, "REFERENCE_ROWS", 100)
    result = cross_check(pl.DataFrame({"y": y, "w": w}), "y", "mse", weight="w")
    assert result.filter(verb="best").select("checked", "ok").rows() == [
        ("engines only", True),
        ("sampled rows", False),
    ]


def test_large_data_is_sampled_repeatably_and_the_engines_are_compared_on_all(monkeypatch):
    data = pl.DataFrame({"g": np.arange(400) // 4, "y": np.arange(400.0) ** 2})
    monkeypatch.setattr(check, "REFERENCE_ROWS", 40)
    result = cross_check(data, "y", "mse", by="g")
    assert result["ok"].all()
    best = result.filter(verb="best")
    assert dict(best["checked"].value_counts().rows()) == {"reference": 10, "engines only": 90}
    assert best["reference"].is_null().equals(best["checked"] == "engines only")
    plant(monkeypatch, "duckdb", None, "median(y)")
    again = cross_check(data, "y", "mse", by="g").filter(verb="best")
    assert again["checked"].equals(best["checked"])
    assert not again["ok"].any()


def test_column_names_stay_text():
    names = {"g": "^.*$", "y": "*", "w": 'a"; DROP TABLE t; --', "p": "group"}
    data = pl.DataFrame([column.alias(names[column.name]) for column in DATA])
    data = data.hstack([pl.Series("ok", [NAN] * 7), pl.Series("ok_key", [1] * 7)])
    result = cross_check(
        data, "*", "mse", by=["^.*$", "ok", "ok_key"], weight=names["w"], pred="group"
    )
    assert result.columns == ["^.*$", "ok_key_key", "ok_key", *COLUMNS]
    plain = cross_check(DATA, "y", "mse", by="g", weight="w", pred="p")
    assert result.select(COLUMNS).equals(plain.select(COLUMNS))


@pytest.mark.parametrize(
    ("y", "pred", "loss"),
    [
        (pl.Series(["b'", "a"], dtype=pl.Enum(["b'", "a"])), ["a", "a"], "accuracy"),
        (pl.Series([2, 10]), [{"10": 0.5, "2": 0.25}] * 2, "gini"),
        (pl.Series([1, 10**15 + 1], dtype=pl.Duration("ns")), None, "mse"),
        (
            pl.Series([datetime(2024, 3, 9), datetime(2024, 3, 11)]).dt.replace_time_zone(
                "America/New_York"
            ),
            None,
            "mae",
        ),
        (pl.Series([1, 2**100], dtype=pl.Int128), None, "mse"),
        (pl.Series([time(9), time(10, 0, 0, 5)]), None, "accuracy"),
        (pl.Series([None, None]), None, "mse"),
    ],
    ids=["enum", "struct", "nanoseconds", "time zone", "int128", "time of day", "all null"],
)
def test_types_that_the_engines_hold_differently(y, pred, loss):
    data = pl.DataFrame({"y": y, "pred": pred})
    assert cross_check(data, "y", loss, pred=pred and "pred")["ok"].all()


@pytest.mark.parametrize("loss", ["trimmed", "winsorized"])
@pytest.mark.parametrize(("y", "best", "score"), [([1, 2, 9], 2, 0), ([1, 2, 2, 4, 6, 9], 3, 1)])
def test_a_trim_of_nearly_half_gives_the_median(implementation, loss, y, best, score):
    for weight in ({}, {"weight": [0.7] * len(y)}):
        assert implementation("best", loss, y, trim=0.5 - 1e-15, **weight) == close(best)
        assert implementation("score", loss, y, trim=0.5 - 1e-15, **weight) == close(score)


def test_no_rows_give_an_empty_result():
    result = cross_check(DATA.clear(), "y", "mae", by="g")
    assert (result.columns, len(result)) == (["g", *COLUMNS], 0)


def test_bad_input_is_refused():
    with pytest.raises(ValueError, match="no column 'z'"):
        cross_check(DATA, "z", "mae")
    with pytest.raises(ValueError, match="at least one loss"):
        cross_check(DATA, "y", [])
    with pytest.raises(ValueError, match="log_loss: y must be"):
        cross_check(DATA, "y", "log_loss")
    with pytest.raises(ValueError, match="catalogue"):
        cross_check(DATA, "y", const.convex(lambda y, c: (y - c) ** 2))


def test_the_hard_cases_cover_the_catalogue(monkeypatch):
    suites = hard_cases.suites()
    assert {loss.name for suite in suites for loss in suite.losses} == set(const.losses()["name"])
    # test_hard_groups.py runs them all; one shows the shape of the result.
    monkeypatch.setattr(hard_cases, "suites", lambda: [(suites[0].rows, ["mse"])])
    result = check_hard_cases()
    assert result.columns == ["case", *COLUMNS]
    assert result["ok"].all()
    assert set(result["checked"]) == {"reference"}


def test_offsets_are_checked_in_each_verb_that_takes_one():
    result = cross_check(DATA, "y", ["poisson", "msle"], by="g", pred="p", offset="w")
    assert result["ok"].all()
    with_offset = result.filter(pl.col("verb").str.contains("offset")).select("loss", "verb")
    verbs = ("intercept", "score", "skill")
    assert set(with_offset.rows()) == {("poisson", f"{verb}(offset)") for verb in verbs}


def test_a_score_on_an_offset_may_differ_by_the_rounding_of_its_residuals_and_no_more():
    for origin, allowed in [(0, 1e-9), (1e9, 1e-7)]:
        rows = stack({"y": origin + np.array([0.1, 0.7, 3]), "offset": [0.3, -0.1, 0.2]})
        [least] = REFERENCE.groups("score", "mse", rows)
        for factor, expected in [(0.5, True), (10, False)]:
            got = least * (1 + factor * allowed)
            assert agree(rows, "score", const.loss("mse"), [got], [least]) == [expected]


def test_the_sql_that_is_checked_is_pure(monkeypatch):
    functions, run = set(), check.engines.on_duckdb

    def watched(con, *call):
        functions.update(con.sql("SELECT function_name FROM duckdb_functions()").fetchall())
        return run(con, *call)

    monkeypatch.setattr(check.engines, "on_duckdb", watched)
    cross_check(DATA, "y", "accuracy")
    with const.register(duckdb.connect(), kernels=False) as pure:
        assert functions == set(pure.sql("SELECT function_name FROM duckdb_functions()").fetchall())
