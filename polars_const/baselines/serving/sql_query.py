"""A `Baseline` as one DuckDB query, which holds its tables and needs no macro and no file.

The query's steps are:

1. `checked`: the source's rows, with a copy of each key in the fitted type, and of the offset.
2. `binned`: where a key has bins, its copy becomes the label of the row's bin.
3. `joined`: the rows beside the constant, or the sum of effects, that each table of VALUES gives.
4. The result: the offset and the inverse link are applied, and the copies are dropped.
"""

import re
from collections.abc import Sequence

import polars as pl

from polars_const.baselines.serving import sql_keys
from polars_const.baselines.serving.lookup import table_of_key
from polars_const.baselines.serving.saving import Settings
from polars_const.baselines.serving.sql_keys import SourceColumn
from polars_const.groups.keys import key_names
from polars_const.per_group import numeric
from polars_const.solvers.links import Identity, Log, Logit, NumberLink
from polars_const.tables.bins import FittedBins
from polars_const.tables.sql_text import double, identifier, text

# DuckDB parses every literal on every run, and this many take it several seconds.
MAX_VALUES = 500_000

RESULTS = ("constant", "fallback")
_OURS = "polars_const"  # the first word in the name of each column that the query adds and drops

# The only Jinja that is let through: dbt's ref or source, of plain names.
_DBT_RELATION = re.compile(r"""\{\{ *(ref|source)\(( *(['"])[\w.-]+\3 *,?)+\) *\}\}""")
_JINJA_MARK = re.compile(r"\{[{%#]")
_TICKS_PER_SECOND = {"ms": 10**3, "us": 10**6, "ns": 10**9}


def query(settings: Settings, tables: Sequence[pl.DataFrame], source: str) -> str:
    """The SELECT that gives the rows of `source` with `constant` and `fallback`."""
    if not isinstance(source, str) or not source:
        raise ValueError(f"source must be the name of a table or a view, got {source!r}")
    _check_size(settings, tables)
    _check_names(settings)
    copies = _copies(settings, tables)
    steps = {"checked": _checked(settings, copies, source)}
    bin_labels = _bin_labels(settings)
    if bin_labels:
        steps["binned"] = f"SELECT * REPLACE (\n    {_listed(bin_labels)})\n  FROM checked"
    steps["joined"] = _joined(settings, tables, rows="binned" if bin_labels else "checked")
    if _JINJA_MARK.search(steps["joined"]):  # unlike a value, such a name cannot be escaped
        raise ValueError("to_sql cannot write a struct whose field names hold {{, {% or {#")

    columns = "*"
    if copies:
        columns += f" EXCLUDE ({', '.join(copies)})"
    prediction = _prediction(settings, tables[0]["constant"].dtype)
    if prediction != "constant":
        columns += f"\n  REPLACE ({prediction} AS constant)"
    named_steps = ",\n".join(f"{name} AS (\n  {step}\n)" for name, step in steps.items())
    return f"WITH {named_steps}\nSELECT {columns}\nFROM joined"


def _check_size(settings: Settings, tables: Sequence[pl.DataFrame]) -> None:
    count = 0
    for table in tables:
        keys = _keys_in(settings, table)
        count += len(table) * (len(keys) + 1)
        if isinstance(table["constant"].dtype, pl.Map):  # each class has a label and a share
            count += 2 * int(table["constant"].map.values().list.len().sum())
    if count > MAX_VALUES:
        raise ValueError(
            f"to_sql writes up to {MAX_VALUES:,} keys and constants, and this baseline has "
            f"{count:,}; save it, and apply the file with polars-const predict"
        )


def _check_names(settings: Settings) -> None:
    names = {str(key) for key in settings.by}
    if settings.offset is not None:
        names.add(settings.offset)
    if len({name.encode().lower() for name in names}) < len(names):  # DuckDB folds only ASCII
        raise ValueError(f"DuckDB ignores letter case, so it cannot tell {sorted(names)} apart")


def _copy(role: str) -> str:
    """The name of our copy of the offset, or of a key by `key_name`."""
    return identifier(f"{_OURS} {role}")


def _keys_in(settings: Settings, table: pl.DataFrame) -> list[str]:
    return [key for key in key_names(settings.by) if key in table]


def _listed(columns: dict[str, str]) -> str:
    """A list for a SELECT, from the expression of each name."""
    return ",\n    ".join(f"{expression} AS {name}" for name, expression in columns.items())


def _copies(settings: Settings, tables: Sequence[pl.DataFrame]) -> dict[str, str]:
    """The expression of each `_copy`."""
    copies = {}
    for name, key in zip(key_names(settings.by), settings.by, strict=True):
        column = SourceColumn(str(key))
        if isinstance(key, FittedBins):
            copies[_copy(name)] = column.as_number_to_bin(key)
        else:
            copies[_copy(name)] = column.as_key(table_of_key(tables, name)[name])
    if settings.offset is not None:
        copies[_copy("offset")] = SourceColumn(settings.offset).as_offset()
    return copies


def _bin_labels(settings: Settings) -> dict[str, str]:
    """For the `_copy` of each key that has bins, the expression of its label."""
    labels = {}
    for name, key in zip(key_names(settings.by), settings.by, strict=True):
        if isinstance(key, FittedBins):
            labels[_copy(name)] = sql_keys.bin_label(key, _copy(name))
    return labels


def _checked(settings: Settings, copies: dict[str, str], source: str) -> str:
    """The source's rows and the copies. It fails if a column has a name that we add."""
    relation = source if _DBT_RELATION.fullmatch(source) else f"query_table({text(source)})"
    # As in every table of ours, a key that has the name of a result gets a suffix.
    in_the_way = {str(key) for key in settings.by if str(key).lower() in RESULTS}
    renamed = {identifier(f"{name}_key"): identifier(name) for name in sorted(in_the_way)}
    own_columns = f"* RENAME ({_listed(renamed)})" if renamed else "*"
    columns = f"{own_columns},\n    {_listed(copies)}" if copies else own_columns
    results = ", ".join(text(name) for name in RESULTS)
    refusal = "error('the source has a column ' || column_name || ' already; rename or drop it')"
    return (
        f"SELECT {columns}\n"
        f"  FROM {relation}\n"
        f"  WHERE (\n"
        f"    SELECT first({refusal})\n"
        f"    FROM (DESCRIBE SELECT {own_columns} FROM {relation})\n"
        f"    WHERE lower(column_name) IN ({results}) OR column_name ILIKE '{_OURS} %') IS NULL"
    )


def _joined(settings: Settings, tables: Sequence[pl.DataFrame], rows: str) -> str:
    """The step `rows`, with `fallback` and with a `constant` that `_prediction` finishes."""
    overall, *others = tables
    value = "effect" if settings.crossed else "constant"
    joins = []
    values = []
    is_unseen = []
    for number, table in enumerate(others, start=1):
        alias = f"term_{number}" if settings.crossed else f"level_{number}"
        keys = _keys_in(settings, table)
        known = table.select(*keys, value).drop_nulls(value)
        joins.append(_join(known, tables, alias=alias, rows=rows))
        values.append(f"{alias}.{value}")
        if len(keys) == (1 if settings.crossed else len(settings.by)):
            is_unseen.append(f"{alias}.{value} IS NULL")
    [overall_value] = _value_literals(overall[value])
    if settings.crossed:
        effects = [f"coalesce({effect}, 0)" for effect in values]
        constant = " + ".join([overall_value, *effects])
    else:
        constant = f"coalesce({', '.join([*reversed(values), overall_value])})"
    fallback = " OR ".join(is_unseen) if is_unseen else "FALSE"
    results = _listed({"constant": constant, "fallback": fallback})
    return "\n  ".join([f"SELECT {rows}.*,\n    {results}", f"FROM {rows}", *joins])


def _join(table: pl.DataFrame, tables: Sequence[pl.DataFrame], *, alias: str, rows: str) -> str:
    """The LEFT JOIN of a table of keys and then a value, which is written out as VALUES."""
    *key_columns, values = table
    columns = []
    conditions = []
    for key in key_columns:
        all_values = table_of_key(tables, key.name)[key.name]
        columns.append(sql_keys.key_literals(key, all_values))
        new = f"{rows}.{_copy(key.name)}"
        fitted = f"{alias}.{key.name}"
        conditions.append(sql_keys.is_same_key(new, fitted, key.dtype))
    columns.append(_value_literals(values))
    cells_by_row = zip(*columns, strict=True)
    lines = ",\n    ".join(f"({', '.join(cells)})" for cells in cells_by_row)
    names = ", ".join(column.name for column in (*key_columns, values))
    condition = "\n    AND ".join(conditions)
    return f"LEFT JOIN (VALUES\n    {lines}\n  ) AS {alias}({names})\n    ON {condition}"


def _value_literals(values: pl.Series) -> list[str]:
    """Constants or effects as literals. Class shares are a MAP."""
    if isinstance(values.dtype, pl.Map):
        return _map_literals(values)
    if values.dtype == pl.Duration("ns"):  # an INTERVAL holds whole microseconds
        values = ((values.to_physical() + 500) // 1000).cast(pl.Duration("us"))
    return sql_keys.column_literals(values)


def _map_literals(shares: pl.Series) -> list[str]:
    entries = shares.map.entries()
    flat = entries.explode().struct.unnest()
    labels = sql_keys.column_literals(flat["key"])
    numbers = sql_keys.column_literals(flat["value"])
    maps = []
    start = 0
    for size in entries.list.len():
        own = slice(start, start + size)
        own_labels = ", ".join(labels[own])
        own_shares = ", ".join(numbers[own])
        maps.append(f"map([{own_labels}], [{own_shares}])")
        start += size
    return maps


def _prediction(settings: Settings, dtype: pl.DataType) -> str:
    """The prediction of a row, from the `constant` of the step `joined`."""
    prediction = "constant"
    if settings.offset is not None:
        prediction = f"(constant + {_copy('offset')})"
    if settings.offset is not None or settings.crossed:
        prediction = _inverse(numeric.link_of(settings.loss), prediction)
    if settings.bounds is not None:
        lowest, highest = (double(bound) for bound in settings.bounds)
        clipped = f"least(greatest({prediction}, {lowest}), {highest})"
        prediction = f"if(isnan(constant), constant, {clipped})"
    if settings.crossed and dtype.is_temporal():
        prediction = _time(prediction, dtype)
    return prediction


def _inverse(link: NumberLink, raw: str) -> str:
    if isinstance(link, Identity):
        return raw
    if isinstance(link, Log):
        return f"exp({raw})"
    assert isinstance(link, Logit)
    return f"1 / (1 + exp(-{link.scale} * {raw}))"


def _time(seconds: str, dtype: pl.DataType) -> str:
    """Seconds, since 1970 unless they are a duration, as the nearest time of a type."""
    assert isinstance(dtype, pl.Datetime | pl.Duration)
    ticks = f"({seconds} * {_TICKS_PER_SECOND[dtype.time_unit]})::BIGINT"
    if dtype.time_unit == "ns" and isinstance(dtype, pl.Datetime):
        local = f"make_timestamp_ns({ticks})"
        return local if dtype.time_zone is None else f"({local}::VARCHAR || '+00')::TIMESTAMPTZ_NS"
    microseconds = ticks
    if dtype.time_unit == "ms":
        microseconds = f"{ticks} * 1000"
    elif dtype.time_unit == "ns":
        microseconds = f"({ticks} / 1000)::BIGINT"
    if isinstance(dtype, pl.Duration):
        function = "to_microseconds"
    else:
        function = "make_timestamp" if dtype.time_zone is None else "make_timestamptz"
    return f"{function}({microseconds})"
