"""The lists that must name every loss, parameter or public call, beside the declarations."""

import ast
import inspect
import pickle
import pickletools
from importlib import import_module
from typing import get_args

import polars as pl
import pytest
from engine_support import CATALOGUE, COSTS, NAN, each

import polars_const as const
from polars_const.catalogue import DECLARATIONS, Convex, LossName, Params

PARAMETERS = {name for entry in DECLARATIONS.values() for name in entry.parameters}


def test_editors_are_offered_every_loss_and_parameter():
    assert set(get_args(LossName)) == set(DECLARATIONS)
    assert set(Params.__annotations__) == PARAMETERS


def test_editors_are_offered_every_public_name_from_the_module_that_has_it():
    nodes = ast.walk(ast.parse(inspect.getsource(const)))
    imports = (node for node in nodes if isinstance(node, ast.ImportFrom))
    offered = {
        name.asname: node.module
        for node in imports
        for name in node.names
        if node.module.startswith("polars_const.")
    }
    assert sorted(offered) == const.__all__
    for name, module in offered.items():
        assert getattr(const, name) is getattr(import_module(module), name)


def test_every_public_macro_of_a_loss_takes_every_parameter(macros):
    signatures = macros.sql("""
        SELECT function_name, parameters FROM duckdb_functions()
        WHERE function_name SIMILAR TO 'const_[a-z].*' AND 'loss' IN parameters""").fetchall()
    lacking = {name: PARAMETERS - set(taken) for name, taken in signatures}
    assert {"const_best", "const_report"} <= set(lacking)
    assert lacking == {name: set() for name in lacking}


@each([loss for loss in CATALOGUE if loss.params])
def test_every_parameter_has_a_rule(engine, loss):
    y = list(COSTS) if loss.definition.on_labels else [1.0, 2.0]
    for name in loss.params:
        with pytest.raises(engine.error, match=f"{loss.name}: {name} must be"):
            engine("best", loss.name, y, **loss.params | {name: NAN})


@pytest.mark.parametrize("name", ["wape", "MASE"])
def test_a_measure_that_is_a_recipe_points_to_it(name):
    with pytest.raises(ValueError, match=r"use mae.*docs/guides/forecast.md") as error:
        const.loss(name)
    assert "mwae" not in str(error.value)


def pickled(loss):
    """The loss after a round trip, once its pickle is seen to name no module inside the package."""
    stored = pickle.dumps(loss)
    texts = [text for _, text, _ in pickletools.genops(stored) if isinstance(text, str)]
    assert {text for text in texts if text.startswith("polars_const")} == {"polars_const"}
    return pickle.loads(stored)


@each(CATALOGUE)
def test_a_pickled_loss_refers_to_public_names_only(loss):
    assert pickled(loss) == loss


def test_a_pickled_convex_loss_refers_to_public_names_only():
    quartic = pickled(const.convex(lambda y, c: (y - c) ** 4))
    assert pl.DataFrame({"y": [0, 4]}).select(const.score("y", quartic)).item() == 16
    assert pickled(Convex("convex", row=None)).row is None


def test_a_loss_that_an_earlier_release_pickled_still_loads():
    stored = (
        b"ccopy_reg\n_reconstructor\n(cpolars_const.catalogue\nLoss\nc__builtin__\nobject\nNtR"
        b"(dVname\nVpinball\nsVitems\n((Vq\nF0.9\nttsb."
    )
    assert pickle.loads(stored) == const.loss("pinball", q=0.9)
