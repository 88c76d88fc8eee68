"""The table of `leaves`."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
import polars as pl

from polars_const.support.threads import in_threads
from polars_const.trees.aliases import Ids, Rates
from polars_const.trees.features import Features, Routed, routed
from polars_const.trees.goal import Goal, advance, output_names, require_steps
from polars_const.trees.judge import Problem, class_constants, judge
from polars_const.trees.model import Model
from polars_const.trees.rules import Rule, Rules

Trees: TypeAlias = int | Sequence[int] | Literal["all"]
Chosen: TypeAlias = dict[int, float | None]  # the trees to list, in order, and their learning rates

CONFIDENCE = 0.95
COLUMNS = (
    "tree", "output", "leaf", "rule", "rows", "weight", "stored", "best", "score_stored",
    "score_best", "regret", "matches_training", "applied", "learning_rate", "sql", "best_lower",
    "best_upper",
)  # fmt: skip
NEED_THE_RATE = "stored", "score_stored"
NEED_THE_START = *NEED_THE_RATE, "best", "best_lower", "best_upper"


class Part(NamedTuple):
    """One output of one tree, ready to be judged. The series have a value for each leaf id."""

    tree: int
    output: int
    ids: Ids  # the leaf of each row of X
    rules: dict[int, Rule]  # by leaf id
    problem: Problem
    applied: pl.Series
    stored: pl.Series
    rate: float | None = None
    unknown: Sequence[str] = ()  # the columns that an unknown start or rate hides


def build(goal: Goal, X: Features, tree: Trees, learning_rate: Rates | None) -> pl.DataFrame:
    """A row for each leaf and output of the chosen trees."""
    model = goal.model
    chosen = _choose_trees(model, tree, learning_rate)
    require_steps(model, goal.losses)
    rules = Rules(model, X, len(chosen))
    parts_of = _boosted_parts if model.boosted else _plain_parts
    tables = in_threads(partial(_judged, goal), parts_of(goal, rules, chosen))
    regret = (pl.col("score_stored") - pl.col("score_best")).abs()  # accuracy's best is the higher
    table = pl.concat(tables, rechunk=True).with_columns(regret=regret).select(COLUMNS)
    if not _shows_output(model):
        return table.drop("output")
    return table.with_columns(output_names(model).gather(table["output"]))


def _choose_trees(model: Model, tree: Trees, learning_rate: Rates | None) -> Chosen:
    """The trees that the user asks for. A negative number counts from the end."""
    count = len(model.trees)
    if not count:
        raise ValueError("the model has no trees")
    wants_all = isinstance(tree, str) and tree == "all"
    numbers = range(count) if wants_all else np.ravel(tree).tolist()
    if not numbers or not all(isinstance(n, int) and -count <= n < count for n in numbers):
        choices = f"0 to {count - 1}, -1 for the last, a list of those, or 'all'"
        raise ValueError(f"tree must be {choices}, got {tree!r}")
    rates = model.rates(learning_rate)
    from_first = sorted(number % count for number in numbers)
    return {number: rates[number] for number in from_first}


def _shows_output(model: Model) -> bool:
    """Whether the table needs a column that says which output a row is about."""
    if model.predicts_shares:
        return False
    if model.classes and model.outputs == 1:  # name the class unless it is the one expected
        return bool(model.classes[-1] < model.classes[0])
    return model.outputs > 1


def _plain_parts(goal: Goal, rules: Rules, chosen: Chosen) -> Iterator[Part]:
    """The parts of trees that each predict y itself."""
    model = goal.model
    for [(number, ids)] in routed(model, goal.X, list(chosen)):
        values = model.trees[number].values
        part = partial(Part, tree=number, ids=ids, rules=rules.of(number, ids))
        if goal.losses[0].definition.on_labels:
            problem = goal.all_classes()
            stored = class_constants(problem, values)
            yield part(output=0, problem=problem, applied=stored, stored=stored)
            continue
        # A numeric loss judges a classifier by the share of its second class.
        for output in [1] if model.classes else range(model.outputs):
            stored = pl.Series(values[:, output])
            yield part(output=output, problem=goal.problems[output], applied=stored, stored=stored)


def _boosted_parts(goal: Goal, rules: Rules, chosen: Chosen) -> Iterator[Part]:
    """The parts of boosted trees, from one pass that keeps each row's raw prediction."""
    trees = goal.model.trees
    raw = goal.raw(goal.unfolded_start)
    rounds = range(trees[max(chosen)].round + 1)
    for round_number, members in enumerate(routed(goal.model, goal.X, rounds)):
        if listed := [member for member in members if member.tree in chosen]:
            # The first round's leaves hold the folded start, and their steps are taken from it.
            before = raw + goal.folded.values[:, None] if round_number == 0 else raw
            problems = goal.steps_from(before)
            for member in listed:
                rate = chosen[member.tree]
                yield from _parts_of_tree(goal, member, rules=rules, problems=problems, rate=rate)
        for number, ids in members:
            advance(raw, trees[number], ids[goal.targets.used])


def _parts_of_tree(
    goal: Goal, member: Routed, *, rules: Rules, problems: list[Problem], rate: float | None
) -> Iterator[Part]:
    """A part for each output of one boosted tree."""
    tree = goal.model.trees[member.tree]
    leaf_rules = rules.of(member.tree, member.ids)
    unknown: Sequence[str] = () if rate else NEED_THE_RATE
    if tree.round == 0 and not goal.folded.known:
        # A leaf's best score does not depend on its own output's start, but does on other classes'.
        unknown = (*NEED_THE_START, "score_best") if goal.softmax else NEED_THE_START
    for applied, output in zip(tree.values.T, tree.outputs, strict=True):
        folded = goal.folded.values[output] / goal.model.parallel if tree.round == 0 else 0
        yield Part(
            tree=member.tree,
            output=output,
            ids=member.ids,
            rules=leaf_rules,
            problem=problems[output],
            applied=pl.Series(applied),
            stored=pl.Series((applied - folded) / (rate or 1)),
            rate=rate,
            unknown=unknown,
        )


def _judged(goal: Goal, part: Part) -> pl.DataFrame:
    """The table of one part."""
    leaves = np.array(sorted(part.rules))
    rules = [part.rules[leaf] for leaf in leaves.tolist()]
    by_id = judge(part.problem, part.ids[goal.targets.used], part.stored, confidence=CONFIDENCE)
    columns = by_id[leaves].to_dict()
    for name in part.unknown:
        columns[name] = columns[name].clear(len(leaves))
    tree = goal.model.trees[part.tree]
    matches = goal.model.matches(tree, part.ids, goal.targets, goal.hessians(part.problem))
    columns["tree"] = pl.Series(np.full(len(leaves), part.tree))
    columns["output"] = pl.Series(np.full(len(leaves), part.output))
    columns["leaf"] = pl.Series(leaves)
    columns["rule"] = pl.Series([rule.words for rule in rules])
    columns["sql"] = pl.Series([rule.sql for rule in rules], dtype=pl.String)
    columns["matches_training"] = pl.Series([matches] * len(leaves), dtype=pl.Boolean)
    columns["applied"] = part.applied[leaves]
    columns["learning_rate"] = pl.Series([part.rate] * len(leaves), dtype=pl.Float64)
    return pl.DataFrame(columns)
