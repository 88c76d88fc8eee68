"""Turn the user's files into lazy frames, without loading them whole or guessing at a value."""

import glob
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from polars_const.cli.output import say, working
from polars_const.frames import pick

# The quote, comment and header are stated, as DuckDB's guesses could drop or split rows unseen.
_CSV = """read_csv($files, all_varchar = true, header = true, quote = '"', escape = '"',
    comment = '', hive_partitioning = false {})"""
_JSON_LINES = """read_json($files, format = 'newline_delimited', records = true, maximum_depth = 1,
    sample_size = -1, maximum_sample_files = -1, hive_partitioning = false)"""

_NOT_A_NUMBER = (
    "which is not a number. Write numbers without units or thousands separators; see also "
    "--decimal-comma and --null. Labels need a label loss, such as accuracy or cross_entropy"
)
_ODD_HEADER = (
    ". If these are not the file's columns, check that every row has as many fields as the "
    "header, or --skip the lines above it"
)


@dataclass(frozen=True)
class Dialect:
    """What a text file cannot say about itself."""

    null: Sequence[str] | None
    skip: int | None
    decimal_comma: bool


@contextmanager
def scan(
    pattern: str, numbers: Sequence[str], labels: Sequence[str], dialect: Dialect
) -> Iterator[pl.LazyFrame]:
    """The named columns of a file or glob. A text file is parsed once, into temporary Parquet."""
    files = find(pattern)
    names = list(dict.fromkeys([*numbers, *labels]))
    if _is(files, "parquet|pq"):
        yield pick(pl.scan_parquet(files, glob=False), {name: name for name in names})
        return
    with TemporaryDirectory(prefix="polars-const-") as folder:
        copy = Path(folder, "rows.parquet")
        with working(f"Reading {pattern}"):
            _parse(files, names, numbers, dialect, copy)
            rows = pl.scan_parquet(copy, glob=False)
            kinds = [
                pl.Float64 if name in numbers else _narrowest(name, rows.select(pl.nth(index)))
                for index, name in enumerate(names)
            ]
        yield rows.select(pl.nth(i).cast(kinds[i]).alias(name) for i, name in enumerate(names))


def find(pattern: str) -> list[Path]:
    """The file of that name if there is one, otherwise the files that the glob matches."""
    pattern = os.path.expanduser(pattern)
    names = [pattern] if Path(pattern).exists() else sorted(glob.glob(pattern, recursive=True))
    files = [Path(name).absolute() for name in names if Path(name).is_file()]
    if not files:
        raise ValueError(f"no file matches {pattern!r}; give a regular file or a glob of them")
    return files


def _is(files: list[Path], extensions: str) -> bool:
    matches = {bool(re.search(rf"\.({extensions})(\.gz|\.zst)?$", f.name, re.I)) for f in files}
    if len(matches) > 1:
        raise ValueError("the files must all have the same format")
    return matches.pop()


def _parse(
    files: list[Path], names: list[str], numbers: Sequence[str], dialect: Dialect, copy: Path
) -> None:
    """Write the named columns to `copy` as c0, c1...: `numbers` as Float64 and the rest as text."""
    import duckdb

    is_json = _is(files, "jsonl|ndjson|json")
    skip = "" if dialect.skip is None else f", skip = {dialect.skip:d}"
    source = _JSON_LINES if is_json else _CSV.format(skip)
    paths = {"files": [glob.escape(str(file)) for file in files]}
    try:
        with duckdb.connect(config={"temp_directory": str(copy.parent)}) as con:
            con.execute("SET enable_progress_bar = false")
            found = [row[0] for row in con.execute(f"DESCRIBE FROM {source}", paths).fetchall()]
            if missing := [name for name in names if name not in found]:
                columns = ", ".join(map(repr, found)) + ("" if is_json else _ODD_HEADER)
                raise ValueError(
                    f"no column {missing[0]!r} in {files[0]}; the columns are {columns}"
                )
            # Columns go by position and values as parameters: no user's text enters the query.
            cell = "(#{} ->> '$')" if is_json else "#{}"
            cells = ", ".join(
                _read(cell.format(found.index(name) + 1), index, name in numbers, dialect)
                for index, name in enumerate(names)
            )
            is_filled = " OR ".join(f"#{i + 1} IS NOT NULL" for i in range(len(found)))
            rows = f"SELECT {cells} FROM {source} WHERE {is_filled}"
            values = paths | {"null": ["", *(dialect.null or ["NA"])], "copy": str(copy)}
            values |= {f"name{i}": repr(name) for i, name in enumerate(names) if name in numbers}
            con.execute(f"COPY ({rows}) TO $copy (COMPRESSION lz4)", values)
    except duckdb.Error as error:
        raise ValueError(_cause(str(error))) from None


def _read(cell: str, index: int, is_number: bool, dialect: Dialect) -> str:
    if not is_number:
        return f"if(list_contains($null, {cell}), NULL, {cell}) AS c{index}"
    # Swapping the two marks also makes "1.234" fail, where a point can only group thousands.
    digits = f"translate({cell}, ',.', '.,')" if dialect.decimal_comma else cell
    return f"""CASE WHEN {cell} IS NULL OR list_contains($null, trim({cell})) THEN NULL
        ELSE coalesce(TRY_CAST({digits} AS DOUBLE), CASE lower(trim({cell}))
            WHEN 'true' THEN 1 WHEN 'false' THEN 0
            ELSE error(format('column {{}} holds "{{}}", {_NOT_A_NUMBER}', $name{index}, {cell}))
        END) END AS c{index}"""


def _cause(message: str) -> str:
    """DuckDB's message, without its advice on options that this program does not have."""
    if "Error when sniffing" in message:
        return (
            f"{message.splitlines()[0].partition(': ')[2]} Check for an unclosed quote, mixed line "
            "endings, or a row with more or fewer fields than the header"
        )
    cause = re.split(r"\n(?:Possible|Potential|Try) ", message.partition(" Error: ")[2] or message)[
        0
    ]
    file = re.search(r"\n  file = (.*)", message)
    return (f"{file[1]}: " if file else "") + "; ".join(filter(None, cause.splitlines()))


def _narrowest(name: str, column: pl.LazyFrame) -> pl.DataType:
    """A number type if no value's spelling would change, so that 007 stays apart from 7."""
    values = column.unique().collect().to_series().drop_nulls()
    for kind in (pl.Int64(), pl.Float64()):
        if len(values) and values.cast(kind, strict=False).cast(pl.String).eq_missing(values).all():
            return kind
    folded = values.str.strip_chars().str.to_lowercase()
    if (alike := folded.is_duplicated()).any():
        pair = values.filter(folded == folded.filter(alike).min()).sort()
        say(f"Warning: {pair[0]!r} and {pair[1]!r} in column {name!r} count as different values.")
    return pl.String()


def align(frames: list[pl.LazyFrame], names: Sequence[str]) -> list[pl.LazyFrame]:
    """Give one type to the named columns of all the frames, to compare their values."""
    schemas = [frame.collect_schema() for frame in frames]
    kinds = {schema[name] for schema in schemas for name in names if name in schema}
    if len(kinds) < 2:
        return frames
    if not all(k.is_numeric() or k in (pl.String, pl.Categorical, pl.Enum) for k in kinds):
        found = " and ".join(sorted(map(str, kinds)))
        raise ValueError(
            f"the values of {', '.join(map(repr, names))} must have one type, got {found}"
        )
    common: pl.DataType = pl.String()
    if all(kind.is_numeric() for kind in kinds):
        common = pl.Int64() if all(kind.is_integer() for kind in kinds) else pl.Float64()
    return [
        frame.cast({name: common for name in names if name in schema})
        for frame, schema in zip(frames, schemas, strict=True)
    ]
