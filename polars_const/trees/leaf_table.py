"""The table of `leaves`."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
import polars as pl

from polars_const.support.threads import in_threads
from polars_const.trees.aliases import Ids, Rates
from polars_const.trees.features import Features, routed
from polars_const.trees.goal import Goal, advance, output_names, require_steps
from polars_const.trees.judge import Problem, class_constants, judge
from polars_const.trees.model import Model
from polars_const.trees.rules import Rules

Trees: TypeAlias = int | Sequence[int] | Literal["all"]
Chosen: TypeAlias = dict[int, float | None]  # the trees to list, in order, and their learning rates


class Part(NamedTuple):
    """One output of one tree, ready to be judged. The series have a value for each leaf id."""

    tree: int
    output: int
    ids: Ids  # the leaf of each row of X
    rules: dict[int, str]  # by leaf id
    problem: Problem
    applied: pl.Series
    stored: pl.Series
    rate: float | None = None
    unknown: Sequence[str] = ()  # the columns that an unknown start or rate hides


def build(goal: Goal, X: Features, tree: Trees, learning_rate: Rates | None) -> pl.DataFrame:
    """A row for each leaf and output of the chosen trees."""
    model = goal.model
    chosen = choose_trees(model, tree, learning_rate)
    require_steps(model, goal.losses)
    rules = Rules(model, X, len(chosen))
    parts = (boosted_parts if model.boosted else plain_parts)(goal, rules, chosen)
    table = pl.concat(in_threads(partial(judged, goal), parts), rechunk=True)
    regret = (pl.col("score_stored") - pl.col("score_best")).abs()  # accuracy's best is the higher
    table.insert_column(table.get_column_index("matches_training"), regret.alias("regret"))
    if model.classes and model.outputs == 1:  # name the class unless it is the one expected
        shown = model.boosted and model.classes[-1] < model.classes[0]
    else:
        shown = model.outputs > 1 and (model.boosted or not model.classes)
    if not shown:
        return table.drop("output")
    return table.with_columns(output_names(model).gather(table["output"]))


def choose_trees(model: Model, tree: Trees, learning_rate: Rates | None) -> Chosen:
    """The trees that the user asks for."""
    if not (count := len(model.trees)):
        raise ValueError("the model has no trees")
    chosen = range(count) if isinstance(tree, str) and tree == "all" else np.ravel(tree).tolist()
    if not chosen or not all(isinstance(i, int) and 0 <= i < count for i in chosen):
        raise ValueError(f"tree must be 0 to {count - 1}, a list of those, or 'all', got {tree!r}")
    rates = model.rates(learning_rate)
    return {i: rates[i] for i in sorted(chosen)}


def plain_parts(goal: Goal, rules: Rules, chosen: Chosen) -> Iterator[Part]:
    """The parts of trees that each predict y itself."""
    model, on_labels = goal.model, goal.losses[0].definition.on_labels
    for [(i, ids)] in routed(model, goal.X, [*chosen]):
        values, texts = model.trees[i].values, rules.of(i, ids)
        # A numeric loss judges a classifier by the share of its second class.
        for k in [1 - on_labels] if model.classes else range(model.outputs):
            problem = goal.all_classes() if on_labels else goal.problems[k]
            stored = class_constants(problem, values) if on_labels else pl.Series(values[:, k])
            yield Part(i, k, ids, texts, problem, stored, stored)


def boosted_parts(goal: Goal, rules: Rules, rates: Chosen) -> Iterator[Part]:
    """The parts of boosted trees, from one pass that keeps each row's raw prediction."""
    model, trees = goal.model, goal.model.trees
    raw, folded = goal.raw(model.unfolded_start(goal.has_offset)), goal.folded.values
    # A leaf's best score does not depend on its own output's start, but does on other classes'.
    needs_start = ["stored", "best", "score_stored"] + ["score_best"] * goal.softmax
    for members in routed(model, goal.X, range(trees[max(rates)].round + 1)):
        first = trees[members[0][0]].round == 0
        if listed := [(i, ids) for i, ids in members if i in rates]:
            problems = goal.steps_from(raw + folded[:, None] if first else raw)
        for i, ids in listed:
            texts = rules.of(i, ids)
            unknown = [] if rates[i] else ["stored", "score_stored"]
            if first and not goal.folded.known:
                unknown = needs_start
            for applied, k in zip(trees[i].values.T, trees[i].outputs, strict=True):
                steps = (applied - first * folded[k] / model.parallel) / (rates[i] or 1)
                values = pl.Series(applied), pl.Series(steps)
                yield Part(i, k, ids, texts, problems[k], *values, rates[i], unknown)
        for i, ids in members:
            advance(raw, trees[i], ids[goal.targets.used])


def judged(goal: Goal, part: Part) -> pl.DataFrame:
    """The table of one part."""
    model, leaves, hessians = goal.model, np.array(sorted(part.rules)), goal.hessians(part.problem)
    found = judge(part.problem, part.ids[goal.targets.used], part.stored)[leaves].to_dict()
    found |= {name: found[name].clear(len(leaves)) for name in part.unknown}
    matches = model.matches(model.trees[part.tree], part.ids, goal.targets, hessians)
    columns = {
        "tree": np.full(len(leaves), part.tree),
        "output": np.full(len(leaves), part.output),
        "leaf": leaves,
        "rule": [part.rules[leaf] for leaf in leaves.tolist()],
        **found,
        "matches_training": pl.Series([matches] * len(leaves), dtype=pl.Boolean),
        "applied": part.applied[leaves],
        "learning_rate": pl.Series([part.rate] * len(leaves), dtype=pl.Float64),
    }
    return pl.DataFrame(columns)
