"""The Polars verbs, beside the best that a user could write, and beside `implode`."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import polars as pl
from scipy.optimize import brentq

import polars_const as const
from benchmarks.harness import ALLOWANCE, GROUP_COUNTS, Case, Job, Jobs, Settings, table
from benchmarks.survey import calls, in_catalogue

y, w = pl.col("y"), pl.col("w")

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


def root_of(pull: Callable[[np.ndarray], float], v: np.ndarray) -> float:
    return brentq(lambda c: pull(v - c), v.min(), v.max())


def scipy_per_group(df: pl.DataFrame, solve: Callable[[np.ndarray], float]) -> list[float]:
    lists = df.group_by("g").agg(y)["y"]
    groups = np.split(lists.explode().to_numpy(), lists.list.len().cum_sum().to_numpy()[:-1])
    return [solve(v) for v in groups]


def jobs(data: Callable[[], pl.DataFrame], context: str, ours: pl.Expr, peer, columns) -> Jobs:
    df = data()
    if peer is not None:
        native = isinstance(peer, pl.Expr)
        peer = query(df, peer, context) if native else partial(scipy_per_group, df, peer)
    # Under `over`, each row would get a copy of its group's list.
    grouping = query(df, pl.col(columns).implode(), context.replace("over", "eager"))
    return Jobs(query(df, ours, context), peer, grouping if df["g"].n_unique() > 1 else None)


def targets(groups: int) -> Iterator[tuple]:
    """Name, our expression, the columns it reads, the peer and its name, and the ratios to it."""
    many = groups >= 100_000
    yield "mse best", const.best(y, "mse"), "y", y.mean(), "mean", 1.5, 1.1
    yield "mse score", const.score(y, "mse"), "y", y.var(ddof=0), "var", 1.5, 1.1
    ours, peer = const.best(y, "mse", weight=w), (y * w).sum() / w.sum()
    yield "weighted mean", ours, ["y", "w"], peer, "ratio of sums", 1.5, 1.1
    yield "mae best", const.best(y, "mae"), "y", y.median(), "median", 1.25, 0.5 if many else None
    ours, peer = const.score(y, "mae"), (y - y.median()).abs().mean()
    yield "mae score", ours, "y", peer, "median, abs, mean", 1 / 1.5 if many else 1.1, 0.5
    ours = const.best(y, "pinball", q=0.9, weight=w)
    peer = y.sort().filter(w.sort_by(y).cum_sum() >= 0.9 * w.sum()).first()
    yield "weighted quantile", ours, ["y", "w"], peer, "sort, cum_sum, filter", 1 / 3, 1 / 5
    for kind, column in (("integers", "label"), ("text", "text")):
        ours, peer = const.best(column, "accuracy"), pl.col(column).mode().min()
        yield f"mode of {kind}", ours, column, peer, "mode, min", 1 / 1.5 if many else 1.1, 1 / 3
    for name, pull in PULLS.items():
        ours = const.best(y, in_catalogue(name))
        yield f"{name} best", ours, "y", partial(root_of, pull), "brentq", None, None


def survey() -> Iterator[tuple[str, pl.Expr, list[str], int]]:
    """Every loss and verb, weighted and not, with its columns and its limit as times `implode`."""
    for title, verb, target, loss, columns in calls():
        slow = loss in TRANSCENDENTAL or (loss, verb) in TRANSCENDENTAL_VERBS
        ours = getattr(const, verb)(target, in_catalogue(loss), **columns)
        yield title, ours, [target, *columns.values()], 6 if slow else 3


def with_predictions(settings: Settings, groups: int) -> pl.DataFrame:
    chance = pl.col("pred") / (1 + pl.col("pred"))
    shares = pl.struct(**{"0": chance} | {str(k): (1 - chance) / 9 for k in range(1, 10)})
    guess = pl.col("label").shift(fill_value=0)
    return table(settings, groups).with_columns(chance=chance, guess=guess, shares=shares)


def cases(settings: Settings) -> Iterator[Case]:
    case = partial(Case, allowance=ALLOWANCE)
    for groups in (*GROUP_COUNTS, 1_000_000):
        data, size = partial(table, settings, groups), f"{groups:,} groups"
        for name, ours, columns, peer, peer_name, must, aim in targets(groups):
            native = isinstance(peer, pl.Expr)
            if not native and groups == 1_000_000:
                continue  # SciPy would take a minute for each; the survey has these
            for context in ("eager", "lazy") if native else ("eager",):
                prepare = partial(jobs, data, context, ours, peer, columns)
                title = f"polars {name}, {size}, {context}"
                cap = None if native else 2.25 if name == "lp best" else 1.5
                # Exact results come before the speed of Polars' streaming sums.
                limit = None if context == "lazy" and name in MEANS else must
                wide = groups not in GROUP_COUNTS
                yield case(title, prepare, peer_name, limit, aim, cap, wide=wide)
        for name, ours, columns, cap in survey():
            data = partial(with_predictions, settings, groups)
            prepare = partial(jobs, data, "eager", ours, None, columns)
            yield case(f"polars survey {name}, {size}", prepare, cap=cap, wide=True)

    shapes = [(shape, change, "eager") for shape, change in SHAPES.items()]
    for shape, change, context in shapes + [
        (c, pl.DataFrame.clone, c) for c in ("over", "rolling")
    ]:
        data = partial(lambda change: change(table(settings, 1000)), change)
        for name, ours, columns, peer, peer_name, *_ in targets(1000):
            native = isinstance(peer, pl.Expr)
            prepare = partial(jobs, data, context, ours, peer if native else None, columns)
            cap = 6 if name.split()[0] in TRANSCENDENTAL else 3
            title = f"polars shape {shape}: {name}"
            yield case(title, prepare, peer_name * native, cap=cap, wide=True)
