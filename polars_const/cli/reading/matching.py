"""Make columns that hold the same labels or keys comparable, across columns and files."""

from collections.abc import Sequence

import polars as pl

from polars_const.cli.output import say
from polars_const.cli.reading import doubts
from polars_const.cli.reading.dialect import Dialect
from polars_const.cli.reading.source import Frame
from polars_const.frames import pick


def align(frames: Sequence[Frame], names: Sequence[str], dialect: Dialect) -> list[Frame]:
    """If one of the named columns is text, make them all text, and compare their spellings.

    Each column of a text file finds its own type: 7 is a number, until 007 stands beside it.
    """
    schemas = [frame.collect_schema() for frame in frames]
    found = [(f, n, s[n]) for f, s in zip(frames, schemas, strict=True) for n in names if n in s]
    texts = [isinstance(kind, pl.String | pl.Categorical | pl.Enum) for _, _, kind in found]
    if len(found) < 2 or not any(texts) or any(kind.is_nested() for _, _, kind in found):
        return [*frames]
    subject = f"{'columns' if len(names) > 1 else 'column'} {', '.join(map(repr, names))}"
    spellings = [
        pick(frame, {"v": name}).unique().collect()["v"].cast(pl.String).drop_nulls()
        for frame, name, _ in found
    ]
    doubts.about_spellings(subject, pl.concat(spellings).unique(), dialect)
    if all(texts):
        return [*frames]
    first, *others = [values for values in spellings if len(values)] or [pl.Series()]
    for other in others:
        if not other.is_in(first.implode()).any():
            finding = f"the values of {subject} never match: {first.min()!r}, {other.min()!r}"
            dialect.doubt(finding, "Spell them alike")
    say(f"The values of {subject} mix text with another type, and are compared as text.")
    return [
        frame.select(
            pl.nth(i).cast(pl.String) if name in names else pl.nth(i)
            for i, name in enumerate(schema)
        )
        for frame, schema in zip(frames, schemas, strict=True)
    ]
