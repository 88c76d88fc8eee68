"""The lists that must name every loss, parameter or public call, beside the declarations."""

import ast
import inspect
from importlib import import_module
from typing import get_args

import pytest
from engine_support import CATALOGUE, COSTS, NAN, each

import polars_const as const
from polars_const.catalogue import DECLARATIONS, LossName, Params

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
