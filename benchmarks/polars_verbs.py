"""The Polars verbs, beside the best that a user could write, and beside `implode`."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import polars as pl
from scipy.optimize import brentq

import polars_const as const
from benchmarks.harness import ALLOWANCE, GROUP_COUNTS, Case, Job, Jobs, Settings, table
from benchmarks.survey import calls, in_catalogue

y = pl.col("y")
w = pl.col("w")

Pull = Callable[[np.ndarray], float]

# Limits on our time, as multiples of the time of `implode`: for the searches, and in the survey.
SEARCH_CAP = 1.5
LP_CAP = 2.25
SURVEY_CAP = 3
TRANSCENDENTAL_CAP = 6

MEANS = ("mse best", "mse score", "weighted mean")
TRANSCENDENTAL = {"lp", "fair", "log_cosh", "msle", "poisson", "gamma", "tweedie", "log_loss"}
TRANSCENDENTAL_VERBS = {
    ("exponential", "intercept"),
    ("cross_entropy", "score"),
    ("cross_entropy", "skill"),
}

# Minus the derivative of each row loss, at the survey's parameters.
PULLS = {
    "huber": lambda r: np.clip(r, -1, 1).sum(),
    "expectile": lambda r: 0.1 * r.sum() + 0.8 * np.maximum(r, 0).sum(),
    "lp": lambda r: np.copysign(np.abs(r) ** 0.5, r).sum(),
    "pseudo_huber": lambda r: (r / np.sqrt(1 + r * r)).sum(),
    "fair": lambda r: (r / (1 + np.abs(r))).sum(),
    "log_cosh": lambda r: np.tanh(r).sum(),
}

SHAPES: dict[str, Callable[[pl.DataFrame], pl.DataFrame]] = {
    "1,000 rows": lambda df: df.head(1000).with_columns(pl.col("g") % 10),
    "skewed sizes": lambda df: df.with_columns(g=1000 // (pl.col("g") + 1)),
    "string keys": lambda df: df.with_columns(g=pl.format("key {}", "g")),
    "two keys": lambda df: df.with_columns(g=pl.col("g") // 30, h=pl.col("g") % 30),
    "sorted": lambda df: df.sort("y"),
    "tied": lambda df: df.with_columns(y.floor()),
    "half null": lambda df: df.with_columns(pl.when(w > 1.05).then(pl.col("y", "label"))),
    "10,000 labels": lambda df: df.with_columns(label=(w.hash() % 10_000).cast(pl.Int64)),
}


@dataclass(frozen=True, kw_only=True)
class Target:
    """One of our expressions, its peer, and the ratios of their times that we must and aim to meet.

    The peer is a Polars expression, or else a pull whose root SciPy finds for each group.
    """

    name: str
    ours: pl.Expr
    columns: tuple[str, ...] = ("y",)
    peer: pl.Expr | Pull | None = None
    peer_name: str = ""
    must: float | None = None
    aim: float | None = None

    @property
    def has_native_peer(self) -> bool:
        return isinstance(self.peer, pl.Expr)


def query(df: pl.DataFrame, expression: pl.Expr, context: str) -> Job:
    keys = [key for key in ("g", "h") if key in df.columns]
    if context == "over":
        return lambda: df.select(expression.over(keys))
    if context == "rolling":
        rows = df.head(len(df) // 10).with_row_index()
        return lambda: rows.rolling("index", period="50i").agg(expression)
    frame = df.lazy() if context == "lazy" else df
    whole = df["g"].n_unique() == 1

    def run() -> object:
        result = frame.select(expression) if whole else frame.group_by(keys).agg(expression)
        return result.collect() if context == "lazy" else result

    return run


def root_of(pull: Pull, values: np.ndarray) -> float:
    return brentq(lambda c: pull(values - c), values.min(), values.max())


def scipy_per_group(df: pl.DataFrame, pull: Pull) -> list[float]:
    lists = df.group_by("g").agg(y)["y"]
    ends = lists.list.len().cum_sum().to_numpy()
    groups = np.split(lists.explode().to_numpy(), ends[:-1])
    return [root_of(pull, values) for values in groups]


def jobs(data: Callable[[], pl.DataFrame], context: str, target: Target) -> Jobs:
    df = data()
    peer = None
    if target.has_native_peer:
        peer = query(df, target.peer, context)
    elif target.peer is not None:
        peer = partial(scipy_per_group, df, target.peer)
    grouping = None
    if df["g"].n_unique() > 1:
        # Under `over`, each row would get a copy of its group's list.
        grouping = query(df, pl.col(target.columns).implode(), context.replace("over", "eager"))
    return Jobs(ours=query(df, target.ours, context), peer=peer, grouping=grouping)


def targets(groups: int) -> Iterator[Target]:
    many = groups >= 100_000
    of_mean = partial(Target, must=1.5, aim=1.1)
    yield of_mean(name="mse best", ours=const.best(y, "mse"), peer=y.mean(), peer_name="mean")
    yield of_mean(name="mse score", ours=const.score(y, "mse"), peer=y.var(ddof=0), peer_name="var")
    yield of_mean(
        name="weighted mean",
        ours=const.best(y, "mse", weight=w),
        columns=("y", "w"),
        peer=(y * w).sum() / w.sum(),
        peer_name="ratio of sums",
    )
    yield Target(
        name="mae best",
        ours=const.best(y, "mae"),
        peer=y.median(),
        peer_name="median",
        must=1.25,
        aim=0.5 if many else None,
    )
    yield Target(
        name="mae score",
        ours=const.score(y, "mae"),
        peer=(y - y.median()).abs().mean(),
        peer_name="median, abs, mean",
        must=1 / 1.5 if many else 1.1,
        aim=0.5,
    )
    reaches_level = w.sort_by(y).cum_sum() >= 0.9 * w.sum()
    yield Target(
        name="weighted quantile",
        ours=const.best(y, "pinball", q=0.9, weight=w),
        columns=("y", "w"),
        peer=y.sort().filter(reaches_level).first(),
        peer_name="sort, cum_sum, filter",
        must=1 / 3,
        aim=1 / 5,
    )
    for kind, column in (("integers", "label"), ("text", "text")):
        yield Target(
            name=f"mode of {kind}",
            ours=const.best(column, "accuracy"),
            columns=(column,),
            peer=pl.col(column).mode().min(),
            peer_name="mode, min",
            must=1 / 1.5 if many else 1.1,
            aim=1 / 3,
        )
    for name, pull in PULLS.items():
        ours = const.best(y, in_catalogue(name))
        yield Target(name=f"{name} best", ours=ours, peer=pull, peer_name="brentq")


def with_predictions(settings: Settings, groups: int) -> pl.DataFrame:
    chance = pl.col("pred") / (1 + pl.col("pred"))
    shares = pl.struct(**{"0": chance} | {str(k): (1 - chance) / 9 for k in range(1, 10)})
    guess = pl.col("label").shift(fill_value=0)
    return table(settings, groups).with_columns(chance=chance, guess=guess, shares=shares)


case = partial(Case, allowance=ALLOWANCE)


def target_cases(settings: Settings, groups: int) -> Iterator[Case]:
    """The verbs beside their peers."""
    data = partial(table, settings, groups)
    for target in targets(groups):
        contexts = ["eager", "lazy"]
        cap = None
        if not target.has_native_peer:
            if groups == 1_000_000:
                continue  # SciPy would take a minute for each; the survey has these
            contexts = ["eager"]
            cap = LP_CAP if target.name == "lp best" else SEARCH_CAP
        for context in contexts:
            # Exact results come before the speed of Polars' streaming sums.
            is_excused = context == "lazy" and target.name in MEANS
            yield case(
                name=f"polars {target.name}, {groups:,} groups, {context}",
                prepare=partial(jobs, data, context, target),
                peer=target.peer_name,
                must=None if is_excused else target.must,
                aim=target.aim,
                cap=cap,
                wide=groups not in GROUP_COUNTS,
            )


def survey_cases(settings: Settings, groups: int) -> Iterator[Case]:
    """Every loss and verb, weighted and not, beside `implode` alone."""
    data = partial(with_predictions, settings, groups)
    for title, verb, column, loss, others in calls():
        ours = getattr(const, verb)(column, in_catalogue(loss), **others)
        target = Target(name=title, ours=ours, columns=(column, *others.values()))
        is_slow = loss in TRANSCENDENTAL or (loss, verb) in TRANSCENDENTAL_VERBS
        yield case(
            name=f"polars survey {title}, {groups:,} groups",
            prepare=partial(jobs, data, "eager", target),
            cap=TRANSCENDENTAL_CAP if is_slow else SURVEY_CAP,
            wide=True,
        )


def shape_cases(settings: Settings, shape: str, context: str) -> Iterator[Case]:
    """The targets on data of an awkward shape, or in another context."""
    change = SHAPES.get(shape, pl.DataFrame.clone)

    def data() -> pl.DataFrame:
        return change(table(settings, 1000))

    for target in targets(1000):
        if not target.has_native_peer:
            target = replace(target, peer=None, peer_name="")
        is_slow = target.name.split()[0] in TRANSCENDENTAL
        yield case(
            name=f"polars shape {shape}: {target.name}",
            prepare=partial(jobs, data, context, target),
            peer=target.peer_name,
            cap=TRANSCENDENTAL_CAP if is_slow else SURVEY_CAP,
            wide=True,
        )


def cases(settings: Settings) -> Iterator[Case]:
    for groups in (*GROUP_COUNTS, 1_000_000):
        yield from target_cases(settings, groups)
        yield from survey_cases(settings, groups)
    for shape in SHAPES:
        yield from shape_cases(settings, shape, "eager")
    for context in ("over", "rolling"):
        yield from shape_cases(settings, context, context)
