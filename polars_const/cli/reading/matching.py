"""Give text its meaning, so that keys and labels match across columns, files and a Baseline."""

from collections.abc import Mapping, Sequence
from functools import partial

import polars as pl

from polars_const.cli.output import say
from polars_const.cli.reading import doubts, values
from polars_const.cli.reading.dialect import Dialect, Role
from polars_const.cli.reading.source import Source
from polars_const.cli.reading.typed import TEXT


def read(sources: Sequence[Source], fitted: Mapping[str, pl.Series]) -> list[pl.LazyFrame]:
    """Each source as a scan, with the user's column names.

    Args:
        sources: The rows to work on, and then any rows to fit on.
        fitted: The keys and labels of a saved Baseline, by name. Their type and spelling prevail.
    """
    roles, dialect = sources[0].roles, sources[0].dialect
    columns = {source: {name: source.column(name) for name in source.roles} for source in sources}
    labels = [name for name in roles if roles[name] == Role.LABEL]
    others = [name for name in roles if roles[name] not in (Role.LABEL, Role.COPY, Role.TEXT)]
    for names in (labels, *([name] for name in others)):
        places = [(source, name) for source in sources for name in names if name in source.roles]
        known = [fitted[name] for name in names if name in fitted]
        kinds = [source.kind(name) for source, name in places] + [keys.dtype for keys in known]
        if not any(kind in TEXT for kind in kinds):
            continue
        stored = [source.distinct(name) for source, name in places]
        meant = [_meanings(*place, cells) for place, cells in zip(places, stored, strict=True)]
        if len(meant + known) > 1:
            meant = _alike(", ".join(names), meant, known, dialect)
        for (source, name), old, new in zip(places, stored, meant, strict=True):
            if not new.equals(old, check_dtypes=True):
                columns[source][name] = _replaced(source.column(name), old, new)
    for name in (name for name in sources[0].untyped if roles.get(name) == Role.COPY):
        columns[sources[0]][name] = _copied(sources[0], name)
    named = ([cells.alias(name) for name, cells in columns[source].items()] for source in sources)
    return [source.rows.select(each) for source, each in zip(sources, named, strict=True)]


def _copied(source: Source, name: str) -> pl.Expr:
    """A column that is only copied, as numbers if all of it can be. It is never held whole."""
    column = source.column(name)
    convert = partial(values.meanings, name, Role.COPY, dialect=source.dialect)
    kinds = {convert(x.to_series()).dtype for x in source.rows.select(column).collect_batches()}
    if pl.String() in kinds:
        return column
    kind = pl.Float64() if pl.Float64() in kinds else pl.Int64()
    return column.map_batches(lambda text: convert(text).cast(kind), kind, is_elementwise=True)


def _replaced(column: pl.Expr, old: pl.Series, new: pl.Series) -> pl.Expr:
    """Like `replace_strict`, which would build its table of values again for every batch."""
    places = column.cast(pl.String).cast(pl.Enum(old.cast(pl.String))).to_physical()
    return places.map_batches(partial(pl.Series.gather, new), new.dtype, is_elementwise=True)


def _meanings(source: Source, name: str, stored: pl.Series) -> pl.Series:
    """What each distinct cell of one column means, on the evidence of that column alone."""
    role = source.roles[name]
    if stored.dtype not in (pl.String, pl.Categorical):
        return stored
    if name not in source.untyped and role != Role.TIME:
        return values.tidy(stored)
    if role == Role.LABEL:
        doubts.about_na(name, values.tidy(stored), source.dialect)
    return values.meanings(name, role, stored.cast(pl.String), source.dialect)


def _alike(
    names: str, columns: list[pl.Series], fitted: list[pl.Series], dialect: Dialect
) -> list[pl.Series]:
    """The values of columns that are compared with one another, in types that can match.

    Each column of a text file finds its own type: 7 is a number, until 007 stands beside it.
    """
    sides = [side for side in fitted + columns if side.count()]
    are_text = [side.dtype in TEXT for side in sides]
    # Text is read as the type that a Baseline has, or else as one that text alone is never given.
    kinds = [side.dtype for side in sides if side.dtype in (pl.Boolean, pl.Date, pl.Datetime)]
    if fitted:
        kinds = [side.dtype for side in fitted if side.count() and side.dtype not in TEXT]
    if kinds:
        as_kind = partial(values.read_as, kinds[0], names, dialect=dialect)
        return [as_kind(column) if column.dtype in TEXT else column for column in columns]
    if not any(are_text) or any(side.dtype.is_nested() for side in sides):
        return columns
    first, *others = spellings = [values.tidy(side).drop_nulls() for side in sides]
    doubts.about_spellings(names, pl.concat(spellings), dialect)
    if not all(are_text):
        for other in others:
            if not other.is_in(first.implode()).any():
                finding = f"the values of {names!r} never match: {first.min()!r}, {other.min()!r}"
                dialect.doubt(finding, "Spell them alike")
        say(f"The values of {names!r} mix text with another type, and are compared as text.")
        columns = [column.cast(pl.String) for column in columns]
    for keys in (keys.cast(pl.String).drop_nulls().sort() for keys in fitted):
        doubts.about_spellings(names, keys, dialect)
        spelling = dict(zip(values.tidy(keys), keys, strict=True))
        columns = [values.tidy(column).replace(spelling) for column in columns]
    return columns
