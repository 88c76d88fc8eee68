"""Run Polars, DuckDB and the reference on the same data, and compare them."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import duckdb
import polars as pl
import polars.selectors as cs

import polars_const as const
from polars_const.catalogue import DECLARATIONS, Loss
from polars_const.groups.keys import key_names
from polars_const.tables.frames import Data, pick, with_key_names
from polars_const.validation import engines, reference
from polars_const.validation.agreement import agree

# The reference takes this many distinct rows for each loss, which is about a second's work.
REFERENCE_ROWS = 10_000
SEARCHED_ROWS = 500  # for a loss that it solves by search, and so reads each row 80 times
SEED = 0
RESULT_SCHEMA = {
    "loss": pl.String,
    "verb": pl.String,
    "polars": pl.String,
    "duckdb": pl.String,
    "reference": pl.String,
    "checked": pl.String,
    "ok": pl.Boolean,
}


def cross_check(
    data: Data,
    y: str,
    losses: str | Loss | Sequence[str | Loss],
    *,
    by: str | Sequence[str] | None = None,
    weight: str | None = None,
    pred: str | None = None,
    baseline: str | None = None,
    offset: str | None = None,
) -> pl.DataFrame:
    """Compare Polars, DuckDB and the reference, with a row per group, loss and verb.

    The columns are the keys, `loss`, `verb`, the three results as text, `checked` and `ok`.
    The engines are compared on every group. The reference takes a seeded sample of groups once
    the data has more than 10,000 distinct rows (500 for a loss solved by search), and `checked`
    says what was done: "reference", "engines only", or "sampled rows" for an extra check on
    part of the largest group when that group alone is past the limit.

    >>> data = pl.DataFrame({"y": [1, 2, 3, 10]})
    >>> cross_check(data, "y", "mae").row(0)
    ('mae', 'best', '2.5', '2.5', '2.5', 'reference', True)
    """
    chosen = _listed_losses(losses)
    key_columns = [by] if isinstance(by, str) else dict.fromkeys(by or [])
    keys = key_names(key_columns)
    given = {"y": y, "weight": weight, "pred": pred, "baseline": baseline, "offset": offset}
    roles = {role: name for role, name in given.items() if name is not None}

    frame = pick(data, keys | roles).collect()
    frame = frame.with_columns(group=pl.struct(*keys).rank("dense") if keys else 1)
    rows = _in_shared_types(frame.drop(*keys))
    with duckdb.connect() as con:
        const.register(con, kernels=False)
        results = pl.concat(part for loss in chosen for part in _check_loss(con, rows, loss))

    key_values = frame.select("group", *keys).unique("group")
    results = results.join(key_values, on="group", how="left", maintain_order="left")
    return with_key_names(results.select(*keys, *RESULT_SCHEMA), keys)


def _listed_losses(losses: str | Loss | Sequence[str | Loss]) -> list[Loss]:
    """One loss or several as a list. Only built-in losses have three implementations."""
    given = [losses] if isinstance(losses, str | Loss) else losses
    chosen = [const.loss(loss) for loss in given]
    if not chosen:
        raise ValueError("cross_check needs at least one loss")
    if any(loss.name not in DECLARATIONS for loss in chosen):
        problem = "cross_check cannot check a loss of your own"
        raise ValueError(f"{problem}; it takes the losses of the catalogue, const.losses()")
    return chosen


class Check(NamedTuple):
    """One call of a verb.

    Attributes:
        name: What the result's column `verb` calls it, such as "score(pred)".
        verb: The verb.
        rows: The rows, with only the columns that the verb is given.
    """

    name: str
    verb: str
    rows: pl.DataFrame


def checks(rows: pl.DataFrame, loss: Loss) -> Iterator[Check]:
    """Each check that applies to this loss, given the columns that `rows` has."""

    def check(name: str, *, verb: str, using: Sequence[str] = ()) -> Check:
        columns = cs.by_name("group", "y", "weight", *using, require_all=False)
        return Check(name=name, verb=verb, rows=rows.select(columns))

    of_numbers = isinstance(reference.definition(loss.name, loss.params), reference.OfNumbers)
    has_pred = "pred" in rows.columns
    yield check("best", verb="best")
    if of_numbers:
        yield check("interval", verb="interval")
    yield check("score", verb="score")
    if has_pred:
        yield check("score(pred)", verb="score", using=["pred"])
        yield check("skill", verb="skill", using=["pred", "baseline"])
    if loss.definition.link is None:
        return
    yield check("intercept", verb="intercept")
    if of_numbers and "offset" in rows.columns:
        yield check("intercept(offset)", verb="intercept", using=["offset"])
        yield check("score(offset)", verb="score", using=["offset"])
        if has_pred:
            yield check("skill(offset)", verb="skill", using=["pred", "offset"])


def _check_loss(
    con: duckdb.DuckDBPyConnection, rows: pl.DataFrame, loss: Loss
) -> Iterator[pl.DataFrame]:
    """The results for one loss, in parts. The reference gets as many rows as it can take."""
    if rows.is_empty():
        yield pl.DataFrame(schema={"group": rows.schema["group"], **RESULT_SCHEMA})
        return
    definition = reference.definition(loss.name, loss.params)
    is_searched = isinstance(definition, reference.OfNumbers) and definition.search is not None
    limit = SEARCHED_ROWS if is_searched else REFERENCE_ROWS

    sizes = rows.unique().group_by("group").len("size").sort("group")
    small = sizes.filter(pl.col("size") <= limit)
    shuffled = small.sample(fraction=1, shuffle=True, seed=SEED)
    sampled = shuffled.filter(pl.col("size").cum_sum() <= limit)["group"].to_list()
    yield from _compare(con, rows, loss, sampled=sampled, label="reference")

    largest, largest_size = sizes.sort("size", maintain_order=True).row(-1)
    if largest_size > limit:
        part = rows.filter(group=largest).sample(limit, seed=SEED)
        yield from _compare(con, part, loss, sampled=[largest], label="sampled rows")


def _compare(
    con: duckdb.DuckDBPyConnection,
    rows: pl.DataFrame,
    loss: Loss,
    *,
    sampled: list[int],
    label: str,
) -> Iterator[pl.DataFrame]:
    """A frame of results for each check.

    The reference runs on the `sampled` groups, whose column `checked` then holds the `label`. In
    the other groups, the result of Polars stands in for that of the reference.
    """
    groups = rows["group"].unique().sort()
    in_sample = pl.col("group").is_in(sampled)
    checked = pl.when(in_sample).then(pl.lit(label)).otherwise(pl.lit("engines only"))
    of_loss = groups.to_frame().with_columns(loss=pl.lit(str(loss)), checked=checked)
    for name, verb, used in checks(rows, loss):
        from_reference = engines.on_reference(used.filter(in_sample), verb, loss.name, loss.params)
        exact = dict(zip(sorted(sampled), from_reference, strict=True))
        exact_text = _as_text([exact.get(group) for group in groups])
        calls = {name: verb}
        if verb == "best":  # the whole query must give the same constants
            calls["best_by"] = "best_by"
        for shown, call in calls.items():
            from_polars = engines.on_polars(used, call, loss.name, loss.params)
            from_duckdb = engines.on_duckdb(con, used, call, loss.name, loss.params)
            want = list(map(exact.get, groups, from_polars))
            polars_agrees = pl.Series(agree(used, verb, loss, from_polars, want))
            duckdb_agrees = pl.Series(agree(used, verb, loss, from_duckdb, want))
            yield of_loss.with_columns(
                verb=pl.lit(shown),
                polars=_as_text(from_polars),
                duckdb=_as_text(from_duckdb),
                reference=exact_text,
                ok=polars_agrees & duckdb_agrees,
            )


def _in_shared_types(rows: pl.DataFrame) -> pl.DataFrame:
    """The rows in types that all three implementations have."""
    times = (cs.datetime() | cs.duration()).dt.cast_time_unit("us")
    wide_integers = cs.by_dtype(pl.Int128, pl.UInt128).cast(pl.Decimal(38, 0))
    short_floats = cs.by_dtype(pl.Float16).cast(pl.Float32)
    # A time of day can only be a label, and DuckDB cannot return one in nanoseconds.
    times_of_day = cs.time().dt.to_string()
    rows = rows.with_columns(times, wide_integers, short_floats, times_of_day)
    rows = rows.with_columns(cs.datetime(time_zone="*").dt.convert_time_zone("UTC"))
    for probabilities in rows.select(cs.struct()):
        # The fields of a struct match labels by their text, so the labels become text too.
        rows = rows.with_columns(_as_map(probabilities), pl.col("y").cast(pl.String))
    return rows


def _as_map(probabilities: pl.Series) -> pl.Expr:
    """A struct of class probabilities, as a map from each field's name to its value."""
    fields = probabilities.struct.unnest()
    entries = [pl.struct(key=pl.lit(field.name), value=field) for field in fields]
    return pl.concat_list(entries).list.to_map().alias(probabilities.name)


def _as_text(results: list[Any]) -> pl.Series:
    """Results of any type as text, with every digit."""

    def text(result: Any) -> str | None:
        if isinstance(result, dict):
            entries = ", ".join(f"{key}: {value}" for key, value in result.items())
            return "{" + entries + "}"
        return None if result is None else str(result)

    return pl.Series([text(result) for result in results], dtype=pl.String)
