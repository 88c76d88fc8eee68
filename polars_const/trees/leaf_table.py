"""The table of `leaves`."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from itertools import groupby
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
import polars as pl

from polars_const.catalogue import Target
from polars_const.groups import threads
from polars_const.trees import features as inputs
from polars_const.trees.features import Features
from polars_const.trees.goal import Goal, Problem, advanced, output_names, require_steps
from polars_const.trees.judge import Verdict, class_shares, judge_steps, judge_values
from polars_const.trees.model import Ids
from polars_const.trees.rates import Rates, given_rates, trained_rates
from polars_const.trees.rules import Rules

Trees: TypeAlias = int | Sequence[int] | Literal["all"]


class Task(NamedTuple):
    """One output of one tree."""

    tree: int
    output: int
    ids: Ids  # of all rows
    problem: Problem
    judge: Callable[[], Verdict]


def build(goal: Goal, X: Features, tree: Trees, learning_rate: Rates | None) -> pl.DataFrame:
    """A row for each leaf and output of the chosen trees."""
    model = goal.model
    chosen = choose_trees(tree, len(model.trees))
    if model.boosted:
        require_steps(model, goal.losses)
        tasks = boosted_tasks(goal, trained_rates(model, chosen, goal.sample, learning_rate))
    else:
        given_rates(model, learning_rate)
        tasks = plain_tasks(goal, chosen)
    table = assemble(goal, tasks, Rules(model, X, len(chosen)))
    if model.classes and model.outputs == 1:  # name the class unless it is the one expected
        shown = model.boosted and model.classes[-1] < model.classes[0]
    else:
        shown = model.outputs > 1 and (model.boosted or not model.classes)
    if not shown:
        return table.drop("output")
    return table.with_columns(output_names(model).gather(table["output"]))


def choose_trees(tree: Trees, count: int) -> list[int]:
    """The numbers of the trees to list, in order."""
    if not count:
        raise ValueError("the model has no trees")
    chosen = range(count) if isinstance(tree, str) and tree == "all" else np.ravel(tree).tolist()
    if not chosen or not all(isinstance(i, int) and 0 <= i < count for i in chosen):
        raise ValueError(f"tree must be 0 to {count - 1}, a list of those, or 'all', got {tree!r}")
    return sorted(set(chosen))


def plain_tasks(goal: Goal, chosen: list[int]) -> Iterator[Task]:
    """The tasks of trees that each predict y itself."""
    model, loss = goal.model, goal.losses[0]
    if loss.definition.on_labels:
        rows = {0: goal.classes()}
    else:
        rows = {
            k: goal.problems[k].frame() for k in ([1] if model.classes else range(model.outputs))
        }
    for [(i, ids)] in inputs.routed(model, goal.X, chosen):
        values = model.trees[i].values
        for k, frame in rows.items():
            if loss.definition.target is Target.LABEL:
                stored = pl.Series(model.classes).gather(values.argmax(axis=1))
            elif loss.definition.target is Target.SHARES:
                stored = class_shares(model, values)
            else:
                stored = pl.Series(values[:, k])
            judge = partial(judge_values, frame, loss, ids[goal.labels.used], stored)
            yield Task(i, k, ids, goal.problems[k], judge)


def boosted_tasks(goal: Goal, rates: dict[int, float]) -> Iterator[Task]:
    """The tasks of boosted trees, from one pass that keeps each row's raw prediction."""
    model, labels, trees = goal.model, goal.labels, goal.model.trees
    raw, scale = goal.raw(model.origin_under(labels.offset is not None)), model.objective.scale
    for members in inputs.routed(model, goal.X, range(trees[max(rates)].round + 1)):
        if wanted := [(i, ids) for i, ids in members if i in rates]:
            first = trees[wanted[0][0]].round == 0
            folded = model.folded(labels) if first else np.zeros(model.outputs)
            problems = goal.given(raw + folded[:, None] if first else raw)
        for i, ids in wanted:
            for values, k in zip(trees[i].values.T, trees[i].outputs, strict=True):
                steps = (values - folded[k] / model.parallel) / rates[i]
                judge = partial(judge_steps, problems[k], ids[labels.used], steps, scale)
                yield Task(i, k, ids, problems[k], judge)
        raw = advanced(raw, ((trees[i], ids[labels.used]) for i, ids in members))


def judged(goal: Goal, task: Task, rules: dict[int, str], alone: bool) -> pl.DataFrame:
    """The leaves of one task."""
    model, places = goal.model, np.array(sorted(rules))
    with threads.alone(alone), np.errstate(all="ignore"):
        verdict, hessians = task.judge(), partial(goal.hessians, task.problem)
        matches = model.matches(model.trees[task.tree], task.ids, goal.labels, hessians)
    columns = {
        "tree": np.full(len(places), task.tree),
        "output": np.full(len(places), task.output),
        "leaf": places,
        "rule": [rules[leaf] for leaf in places.tolist()],
        **{name: values[places] for name, values in verdict._asdict().items()},
        "matches_training": pl.Series([matches] * len(places), dtype=pl.Boolean),
    }
    return pl.DataFrame(columns)


def assemble(goal: Goal, tasks: Iterator[Task], rules: Rules) -> pl.DataFrame:
    """The leaves of all tasks. Each is judged on a thread, while this one prepares the next."""
    parts: list[Future[pl.DataFrame]] = []
    with ThreadPoolExecutor(threads.COUNT) as pool:
        for tree, of_tree in groupby(tasks, lambda task: task.tree):
            outputs = [*of_tree]
            texts = rules.of(tree, outputs[0].ids)
            for task in outputs:
                if len(parts) > threads.COUNT:  # each task that waits holds a column of offsets
                    parts[-threads.COUNT - 1].result()
                parts.append(pool.submit(judged, goal, task, texts, rules.trees > 1))
    found = pl.when(pl.col("rows") > 0).then(pl.col("best", "score_stored", "score_best"))
    gap = pl.col("score_stored") - pl.col("score_best")
    return (
        pl.concat([part.result() for part in parts], rechunk=True)
        .cast({"rows": pl.Int64, "weight": pl.Float64})
        .with_columns(found)
        .select(
            pl.exclude("matches_training"),
            (0 - gap if goal.losses[0].definition.higher_is_better else gap).alias("regret"),
            "matches_training",
        )
    )
