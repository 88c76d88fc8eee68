"""Run Polars, DuckDB and the reference on the same data, and compare them."""

from collections.abc import Iterator, Sequence
from typing import Any

import duckdb
import polars as pl
import polars.selectors as cs

import polars_const as const
from polars_const.catalogue import DECLARATIONS, Loss
from polars_const.tables.frames import Data, pick, with_key_names
from polars_const.validation import engines, reference
from polars_const.validation.agreement import agree

# The reference takes this many distinct rows per loss. A search reads each row 80 times.
REFERENCE_ROWS = 10_000
SEARCHED_ROWS = 500
SEED = 0
RESULT_SCHEMA = {
    **dict.fromkeys(["loss", "verb", "polars", "duckdb", "reference", "checked"], pl.String),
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
    chosen = [const.loss(x) for x in ([losses] if isinstance(losses, str | Loss) else losses)]
    if not chosen or any(loss.name not in DECLARATIONS for loss in chosen):
        raise ValueError("cross_check needs at least one loss, and only losses of the catalogue")
    names = [by] if isinstance(by, str) else list(dict.fromkeys(by or []))
    keys = {f"key{i}": name for i, name in enumerate(names)}
    roles = {"y": y, "weight": weight, "pred": pred, "baseline": baseline, "offset": offset}
    frame = pick(data, keys | {r: name for r, name in roles.items() if name is not None}).collect()
    frame = frame.with_columns(group=pl.struct(*keys).rank("dense") if keys else 1)
    rows = _in_shared_types(frame.drop(*keys))
    with duckdb.connect() as con:
        const.register(con, kernels=False)
        results = pl.concat(part for loss in chosen for part in _check_loss(con, rows, loss))
    key_values = frame.select("group", *keys).unique("group")
    results = results.join(key_values, on="group", how="left", maintain_order="left")
    return with_key_names(results.select(*keys, *RESULT_SCHEMA), keys)


def checks(rows: pl.DataFrame, loss: Loss) -> Iterator[tuple[str, str, pl.DataFrame]]:
    """Each check that applies: its name, its verb, and the columns of `rows` that it uses."""

    def using(*names: str) -> pl.DataFrame:
        return rows.select(cs.by_name("group", "y", "weight", *names, require_all=False))

    of_numbers = isinstance(reference.definition(loss.name, loss.params), reference.OfNumbers)
    yield "best", "best", using()
    if of_numbers:
        yield "interval", "interval", using()
    yield "score", "score", using()
    if "pred" in rows.columns:
        yield "score(pred)", "score", using("pred")
        yield "skill", "skill", using("pred", "baseline")
    if loss.definition.link is not None:
        yield "intercept", "intercept", using()
        if "offset" in rows.columns and of_numbers:
            yield "intercept(offset)", "intercept", using("offset")
            yield "score(offset)", "score", using("offset")
            if "pred" in rows.columns:
                yield "skill(offset)", "skill", using("pred", "offset")


def _check_loss(
    con: duckdb.DuckDBPyConnection, rows: pl.DataFrame, loss: Loss
) -> Iterator[pl.DataFrame]:
    if rows.is_empty():
        yield pl.DataFrame(schema={"group": rows.schema["group"], **RESULT_SCHEMA})
        return
    exact = reference.definition(loss.name, loss.params)
    searched = isinstance(exact, reference.OfNumbers) and exact.search
    limit = SEARCHED_ROWS if searched else REFERENCE_ROWS
    sizes = rows.unique().group_by("group").len().sort("group")
    small = sizes.filter(pl.col("len") <= limit).sample(fraction=1, shuffle=True, seed=SEED)
    sampled = small.filter(pl.col("len").cum_sum() <= limit)["group"].to_list()
    yield from _compare(con, rows, loss, sampled, "reference")
    largest, size = sizes.sort("len", maintain_order=True).row(-1)
    if size > limit:
        part = rows.filter(group=largest).sample(limit, seed=SEED)
        yield from _compare(con, part, loss, [largest], "sampled rows")


def _compare(
    con: duckdb.DuckDBPyConnection, rows: pl.DataFrame, loss: Loss, sampled: list[int], checked: str
) -> Iterator[pl.DataFrame]:
    """One frame per verb. The reference runs on the `sampled` groups."""
    groups = rows["group"].unique().sort()
    in_sample = pl.col("group").is_in(sampled)
    for name, verb, used in checks(rows, loss):
        exact = engines.on_reference(used.filter(in_sample), verb, loss.name, loss.params)
        truth = dict(zip(sorted(sampled), exact, strict=True))
        whole_query = [("best_by", "best_by")] if verb == "best" else []
        for shown, call in [(name, verb), *whole_query]:
            polars = engines.on_polars(used, call, loss.name, loss.params)
            sql = engines.on_duckdb(con, used, call, loss.name, loss.params)
            want = [truth.get(group, value) for group, value in zip(groups, polars, strict=True)]
            polars_ok = pl.Series(agree(used, verb, loss, polars, want))
            yield groups.to_frame().with_columns(
                loss=pl.lit(str(loss)),
                verb=pl.lit(shown),
                polars=_text(polars),
                duckdb=_text(sql),
                reference=_text([truth.get(group) for group in groups]),
                checked=pl.when(in_sample).then(pl.lit(checked)).otherwise(pl.lit("engines only")),
                ok=polars_ok & pl.Series(agree(used, verb, loss, sql, want)),
            )


def _in_shared_types(rows: pl.DataFrame) -> pl.DataFrame:
    """The rows in types that all three have: times in microseconds, probabilities in maps."""
    rows = rows.with_columns(
        (cs.datetime() | cs.duration()).dt.cast_time_unit("us"),
        cs.by_dtype(pl.Int128, pl.UInt128).cast(pl.Decimal(38, 0)),
        cs.by_dtype(pl.Float16).cast(pl.Float32),
        cs.time().dt.to_string(),  # a label only; DuckDB cannot return one in nanoseconds
    ).with_columns(cs.datetime(time_zone="*").dt.convert_time_zone("UTC"))
    for column in rows.select(cs.struct()):
        # Struct fields match labels by their text.
        entries = [pl.struct(key=pl.lit(f.name), value=f) for f in column.struct.unnest()]
        as_map = pl.concat_list(entries).list.to_map().alias(column.name)
        rows = rows.with_columns(as_map, pl.col("y").cast(pl.String))
    return rows


def _text(values: list[Any]) -> pl.Series:
    def text(value: Any) -> str | None:
        if isinstance(value, dict):
            return "{" + ", ".join(f"{key}: {item}" for key, item in value.items()) + "}"
        return None if value is None else str(value)

    return pl.Series([text(value) for value in values], dtype=pl.String)
