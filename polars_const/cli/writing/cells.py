"""A column of any type as text or as JSON, with nothing rounded."""

from collections.abc import Callable, Sequence

import polars as pl

from polars_const.cli import json_cells

_TICKS_PER_SECOND = {"ms": 10**3, "us": 10**6, "ns": 10**9}
_NON_FINITE = {"NaN": '"NaN"', "inf": '"Infinity"', "-inf": '"-Infinity"'}
_CLOCK = "%H:%M:%S%.f"  # with as many decimals as the time has


def as_text(column: pl.Series) -> pl.Series:
    """Each cell as text: ISO times, durations in seconds, bytes in hex, JSON for nested values.

    >>> as_text(pl.Series([1500, None]).cast(pl.Duration("ms"))).to_list()
    ['1.5', None]
    """
    column = column.alias("value")  # Series methods read a name such as ^a$ as a pattern
    dtype = column.dtype
    if json_cells.is_json(dtype):
        return json_cells.plain_text(column)
    if isinstance(dtype, pl.BaseExtension):
        return as_text(column.ext.storage())
    if dtype.is_nested():
        return as_json(column).set(column.is_null(), None)
    if isinstance(dtype, pl.Datetime):
        zone = "%:z" if dtype.time_zone else ""
        return column.dt.to_string(f"%Y-%m-%dT{_CLOCK}{zone}")
    if isinstance(dtype, pl.Duration):
        return _seconds(column, _TICKS_PER_SECOND[dtype.time_unit])
    if dtype == pl.Time:
        return column.dt.to_string(_CLOCK)
    if dtype == pl.Binary:
        return column.bin.encode("hex")
    return column.cast(pl.String)


def _seconds(durations: pl.Series, ticks_per_second: int) -> pl.Series:
    """Durations as decimal seconds. A float would lose the nanoseconds of a long one."""
    ticks = durations.to_physical().cast(pl.Decimal(38, 9))
    seconds = (ticks / ticks_per_second).cast(pl.String)
    return seconds.str.replace(r"(\.\d+?)0*$", "${1}")


def as_json(column: pl.Series) -> pl.Series:
    """Each cell as JSON text. NaN and infinities become strings, since null means "no rows".

    >>> as_json(pl.Series([[1.5, float("inf")], None])).to_list()
    ['[1.5, "Infinity"]', 'null']
    """
    column = column.alias("value")
    dtype = column.dtype
    if json_cells.is_json(dtype):
        texts = column.ext.storage()
    elif isinstance(dtype, pl.BaseExtension):
        texts = as_json(column.ext.storage())
    elif isinstance(dtype, pl.Map):
        entries = column.map.entries()
        texts = "{" + _joined(entries, _entry) + "}"
    elif isinstance(dtype, pl.List | pl.Array):
        items = column.arr.to_list() if dtype == pl.Array else column
        texts = "[" + _joined(items, as_json) + "]"
    elif isinstance(dtype, pl.Struct):
        fields = column.struct.unnest()
        texts = as_records(fields.columns, fields).set(column.is_null(), None)
    elif dtype.is_float():
        texts = as_text(column).replace(_NON_FINITE)
    elif dtype.is_integer() or dtype in (pl.Boolean, pl.Duration):
        texts = as_text(column)
    else:
        texts = _quoted(as_text(column))
    return texts.fill_null("null")


def as_records(names: Sequence[str], rows: pl.DataFrame) -> pl.Series:
    """Each row as the text of a JSON object, whose fields have these names."""
    quoted_names = _quoted(pl.Series(names, dtype=pl.String))
    members: list[pl.Expr] = []
    for name, column in zip(quoted_names, rows, strict=True):
        member = f"{name}: " + as_json(column)
        if json_cells.is_json(column.dtype):  # a field that the record lacked stays out
            member = member.set(column.is_null(), None)
        members.append(pl.lit(member))
    joined = pl.concat_str(members, separator=", ", ignore_nulls=True)
    return "{" + pl.select(joined).to_series() + "}"


def _entry(entries: pl.Series) -> pl.Series:
    """The entries of a map as members of a JSON object, whose keys must be strings."""
    keys, values = entries.struct.unnest()
    return _quoted(as_text(keys)) + ": " + as_json(values)


def _joined(lists: pl.Series, spell: Callable[[pl.Series], pl.Series]) -> pl.Series:
    """The items of each list, as `spell` writes them, with commas between."""
    spelt = pl.element().map_batches(spell, pl.String, is_elementwise=True)
    return lists.list.eval(spelt).list.join(", ")


def _quoted(texts: pl.Series) -> pl.Series:
    """Text as JSON strings. Polars encodes only objects, so the object around each is cut off."""
    objects = texts.to_frame("v").to_struct().struct.json_encode()
    return objects.str.strip_prefix('{"v":').str.strip_suffix("}")
