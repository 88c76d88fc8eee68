"""Give text its meaning, so that keys and labels match across columns, files and a Baseline.

Only the distinct values of a column are interpreted. Its rows then look their meanings up.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

import polars as pl

from polars_const.cli.messages import say
from polars_const.cli.reading import values
from polars_const.cli.reading.dialect import Dialect, Role
from polars_const.cli.reading.source import Source
from polars_const.cli.reading.stacking import TEXT

_LISTED_LABELS = 5  # in a message


@dataclass(frozen=True, kw_only=True)
class Known:
    """What is known of the values before any file is read.

    Attributes:
        fitted: The keys and labels of a saved Baseline, by column. Their type and spelling prevail.
        allow_misfits: Whether text that is not of a fitted key's type, such as X9 among integers,
            counts as an unseen key. Otherwise it is an error.
        positive: The label that counts as 1 in a column of events.
    """

    fitted: Mapping[str, pl.Series] = field(default_factory=dict)
    allow_misfits: bool = False
    positive: str | None = None


@dataclass(kw_only=True)
class _Column:
    """One used column of one source: its distinct `cells`, and the meaning of each."""

    source: Source
    name: str
    cells: pl.Series
    meanings: pl.Series

    def expression(self) -> pl.Expr:
        """The meaning of each row. `replace_strict` would build its table again for every batch."""
        column = self.source.column(self.name)
        if self.meanings.equals(self.cells, check_dtypes=True):
            return column
        cells = self.cells
        if not isinstance(cells.dtype, pl.Categorical):  # only those have codes already
            coded_type = pl.Enum(cells.cast(pl.String))
            cells = cells.cast(pl.String).cast(coded_type)
            column = column.cast(pl.String).cast(coded_type)
        by_code = _by_code(cells.to_physical(), self.meanings)
        look_up = partial(pl.Series.gather, by_code)
        return column.to_physical().map_batches(look_up, by_code.dtype, is_elementwise=True)


def _by_code(codes: pl.Series, meanings: pl.Series) -> pl.Series:
    """The meanings, each moved to the index that is its code. Other indices hold null."""
    length = max(codes, default=-1) + 1
    indices = pl.Series(dtype=pl.UInt32).clear(length)
    indices.scatter(codes, pl.int_range(len(codes), dtype=pl.UInt32, eager=True))
    return meanings.gather(indices)


def interpret(sources: Sequence[Source], known: Known) -> list[pl.LazyFrame]:
    """The used columns of each source, as what they mean, under the user's names.

    The first source has the rows to work on. A second one has the rows to fit on.
    """
    roles = sources[0].roles
    labels = [name for name, role in roles.items() if role == Role.LABEL]
    compared = [[name] for name in roles if name not in labels]
    compared.append(labels)  # a target and its predictions must agree on their labels
    interpreted = {}
    for names in compared:
        for column in _interpret_together(sources, names, known):
            interpreted[column.source, column.name] = column.expression()
    scans = []
    for source in sources:
        columns = []
        for name in source.roles:
            expression = interpreted.get((source, name), source.column(name))
            columns.append(expression.alias(name))
        scans.append(source.rows.select(columns))
    return scans


def _interpret_together(
    sources: Sequence[Source], names: Sequence[str], known: Known
) -> list[_Column]:
    """The columns of these names in every source, or none if their types settle all."""
    found = [(source, name) for source in sources for name in names if name in source.roles]
    fitted = [known.fitted[name] for name in names if name in known.fitted]
    dtypes = [source.dtype(name) for source, name in found]
    dtypes += [keys.dtype for keys in fitted]
    has_text = any(isinstance(dtype, TEXT) for dtype in dtypes)
    are_events = any(source.roles[name] == Role.EVENT for source, name in found)
    if not has_text and not are_events:
        return []
    columns = [_on_its_own(source, name) for source, name in found]
    matcher = _Matcher(name=", ".join(names), columns=columns, dialect=sources[0].dialect)
    if len(dtypes) > 1:
        matcher.match(fitted, allow_misfits=known.allow_misfits)
    if are_events:
        assert known.positive is not None
        matcher.count_events(known.positive)
    return columns


def _on_its_own(source: Source, name: str) -> _Column:
    """A column with the meanings that its own cells suggest."""
    role = source.roles[name]
    cells = source.distinct(name)
    if not isinstance(cells.dtype, pl.String | pl.Categorical):
        meanings = cells
    elif name in source.untyped or role == Role.TIME:
        meanings = values.meanings(name, role, cells.cast(pl.String), source.dialect)
    else:
        meanings = values.tidy(cells)
    return _Column(source=source, name=name, cells=cells, meanings=meanings)


@dataclass(frozen=True, kw_only=True)
class _Matcher:
    """Changes the meanings of columns that are compared with one another, so that they can match.

    Each column of a text file has found its own type: 7 is a number, until 007 stands beside it.
    """

    name: str
    columns: Sequence[_Column]
    dialect: Dialect

    def match(self, fitted: Sequence[pl.Series], *, allow_misfits: bool) -> None:
        """Bring the columns to one type, which is that of the `fitted` values if there are any."""
        meanings = [column.meanings for column in self.columns]
        sides = [side for side in (*fitted, *meanings) if side.count()]
        if fitted:
            filled = [keys for keys in fitted if keys.count()]
            typed = [keys for keys in filled if not isinstance(keys.dtype, TEXT)]
        else:  # no key of a text file is given these types, so they were declared
            typed = [side for side in sides if side.dtype in (pl.Boolean, pl.Date, pl.Datetime)]
        has_text = any(isinstance(side.dtype, TEXT) for side in sides)
        has_nested = any(side.dtype.is_nested() for side in sides)
        if typed:
            self._read_text_like(typed[0], allow_misfits=allow_misfits)
        elif has_text and not has_nested:
            self._compare_as_text(sides)
            for keys in fitted:
                self._respell_as(keys)

    def _read_text_like(self, typed: pl.Series, *, allow_misfits: bool) -> None:
        for column in self.columns:
            text = column.meanings
            if not isinstance(text.dtype, TEXT):
                continue
            stand_in = _unseen_value(typed) if allow_misfits else typed.clear()
            if stand_in.is_empty():
                column.meanings = values.read_as(typed.dtype, self.name, text, self.dialect)
                continue
            column.meanings = values.read_or_null(typed.dtype, self.name, text, self.dialect)
            is_misfit = column.meanings.is_null() & text.is_not_null()
            if is_misfit.any():
                example = text.filter(is_misfit)[0]
                say(
                    f"The baseline's {self.name!r} is {typed.dtype}, "
                    f"so text such as {example!r} counts as an unseen key."
                )
                stand_in = stand_in.cast(column.meanings.dtype)
                column.meanings = stand_in.zip_with(is_misfit, column.meanings)

    def _compare_as_text(self, sides: Sequence[pl.Series]) -> None:
        spellings = [values.tidy(side).drop_nulls() for side in sides]
        values.check_spellings(self.name, pl.concat(spellings), self.dialect)
        if all(isinstance(side.dtype, TEXT) for side in sides):
            return
        first, *others = spellings
        for other in others:
            if not other.is_in(first.implode()).any():
                examples = f"{first.min()!r} on one side, and {other.min()!r} on the other"
                finding = f"the values of {self.name!r} never match: there is {examples}"
                self.dialect.doubt(finding, "Spell them alike")
        say(f"The values of {self.name!r} mix text with another type, and are compared as text.")
        for column in self.columns:
            column.meanings = column.meanings.cast(pl.String)

    def _respell_as(self, fitted: pl.Series) -> None:
        """Give each key the Baseline's spelling of it, which may have outer spaces, say."""
        keys = fitted.cast(pl.String).drop_nulls().sort()
        values.check_spellings(self.name, keys, self.dialect)
        spellings = dict(zip(values.tidy(keys), keys, strict=True))
        for column in self.columns:
            column.meanings = values.tidy(column.meanings).replace(spellings)

    def count_events(self, positive: str) -> None:
        """Make the `positive` label 1 and the other label 0."""
        meanings = [column.meanings for column in self.columns if column.meanings.count()]
        event = None
        if meanings:
            sides = [side.to_frame("label") for side in meanings]
            labels = pl.concat(sides, how="vertical_relaxed").to_series()
            event = self._find_label(positive, labels.drop_nulls().unique().sort())
        for column in self.columns:
            are_events = [None if label is None else label == event for label in column.meanings]
            column.meanings = pl.Series(are_events, dtype=pl.Float64)

    def _find_label(self, positive: str, labels: pl.Series) -> object:
        """The value that `positive` spells. With the `labels`, it must make no more than two."""
        spelt = pl.Series([positive])
        if isinstance(labels.dtype, TEXT):
            values.check_spellings(self.name, pl.concat([values.tidy(labels), spelt]), self.dialect)
        event = values.read_or_null(labels.dtype, self.name, spelt, self.dialect).item()
        others = [label for label in labels if label != event]
        if event is None or len(others) > 1:
            listed = ", ".join(map(repr, labels[:_LISTED_LABELS]))
            raise ValueError(
                f"--positive needs {self.name!r} to hold {positive!r} and one other label, "
                f"but its labels include {listed}"
            )
        return event


def _unseen_value(fitted: pl.Series) -> pl.Series:
    """One value of a key's type that is none of its fitted values. Empty, if it has no such value.

    Null will do, unless that is a fitted key too. Then one of the first whole numbers is free.
    """
    if not fitted.has_nulls():
        return fitted.clear(1)
    whole_numbers = pl.int_range(len(fitted) + 1, eager=True)
    candidates = whole_numbers.cast(fitted.dtype, strict=False).drop_nulls()
    is_fitted = candidates.is_in(fitted.drop_nulls().implode())
    return candidates.filter(~is_fitted).head(1)
