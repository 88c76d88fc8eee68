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

from polars_const.cli import doubts
from polars_const.cli.output import say, working
from polars_const.frames import pick

# The quote, comment and header are stated, as DuckDB's guesses could drop or split rows unseen.
_CSV = """read_csv($files, all_varchar = true, header = true, quote = '"', escape = '"',
    comment = '', hive_partitioning = false {})"""
_JSON = """read_json($files, records = true, maximum_depth = 1, sample_size = -1,
    maximum_sample_files = -1, map_inference_threshold = -1, hive_partitioning = false)"""

_NOT_A_NUMBER = (
    "which is not a number. Write numbers without units or thousands separators; see also "
    "--decimal-comma and --null. Labels need a label loss, such as accuracy or cross_entropy, "
    "and times need a Parquet file"
)
_ODD_HEADER = (
    ". If these are not the file's columns, check that every row has as many fields as the "
    "header, or --skip the lines above it"
)
_ODD_ROWS = "Check for an unclosed quote, mixed line endings, or rows of different lengths."


@dataclass(frozen=True)
class Dialect:
    """What a text file cannot say about itself."""

    null: Sequence[str] | None
    skip: int | None
    decimal_comma: bool


@contextmanager
def scan(
    pattern: str,
    numbers: Sequence[str],
    labels: Sequence[str],
    dialect: Dialect,
    ordered: bool = True,
) -> Iterator[pl.LazyFrame]:
    """The named columns of a file or glob. A text file is parsed once, into temporary Parquet.

    Seeded folds and samples need the rows in order; text is parsed faster without that.
    """
    files = find(pattern)
    is_number = {name: name in numbers for name in (*numbers, *labels)}
    if _is(files, "parquet|pq"):
        yield pick(pl.scan_parquet(files, glob=False), {name: name for name in is_number})
        return
    import duckdb

    with TemporaryDirectory(prefix="polars-const-") as folder:
        try:
            with working(f"Reading {pattern}"):
                rows = _parse(files, is_number, dialect, folder, ordered)
        except duckdb.Error as error:
            raise ValueError(_cause(str(error))) from None
        doubts.about_totals(rows.select(pl.max("total")).collect().item())
        yield rows.select(
            (pl.nth(i) if is_number[name] else _narrowest(rows, i, name)).alias(name)
            for i, name in enumerate(is_number)
        )


def find(pattern: str) -> list[Path]:
    """The file of that name if there is one, otherwise the files that the glob matches."""
    pattern = os.path.expanduser(pattern)
    names = [pattern] if Path(pattern).exists() else sorted(glob.glob(pattern, recursive=True))
    files = [Path(name).absolute() for name in names if Path(name).is_file()]
    if not files:
        raise ValueError(f"no file matches {pattern!r}; give a regular file or a glob of them")
    if not any(file.stat().st_size for file in files):
        raise ValueError(f"{pattern} is empty")
    return files


def _is(files: list[Path], extensions: str) -> bool:
    matches = {bool(re.search(rf"\.({extensions})(\.gz|\.zst)?$", f.name, re.I)) for f in files}
    if len(matches) > 1:
        raise ValueError("the files must all have the same format")
    return matches.pop()


def _parse(
    files: list[Path], is_number: dict[str, bool], dialect: Dialect, folder: str, ordered: bool
) -> pl.LazyFrame:
    """Copy the columns, as Float64 or as text, and then a column that marks rows of totals."""
    import duckdb

    is_json = _is(files, "jsonl|ndjson|json")
    skip = "" if dialect.skip is None else f", skip = {dialect.skip:d}"
    source = _JSON if is_json else _CSV.format(skip)
    paths = {"files": [glob.escape(str(file)) for file in files]}
    copy = os.path.join(folder, "rows.parquet")
    # While it keeps rows in order, DuckDB buffers as much as its limit allows.
    threads = pl.thread_pool_size()
    limits = {"threads": str(threads), "memory_limit": f"{256 * (threads + 1)}MB"}
    with duckdb.connect(config={"temp_directory": folder, **limits}) as con:
        con.execute("SET enable_progress_bar = false")
        # It would turn a search of a list into a join, which loses the order of the rows.
        con.execute("SET disabled_optimizers = 'in_clause'")
        head = con.execute(f"FROM {source} LIMIT 1000", paths).fetchall()
        found = [column[0] for column in con.description]
        # Columns go by position and values as parameters: no user's text enters the query.
        cells = [f"(#{i + 1} ->> '$')" if is_json else f"#{i + 1}" for i in range(len(found))]
        values = {"null": ["", *(dialect.null or ["NA"])], "copy": copy, "totals": doubts.TOTALS}
        columns = []
        for name in is_number:
            if name not in found:
                listed = ", ".join(map(repr, found)) + ("" if is_json else _ODD_HEADER)
                raise ValueError(f"no column {name!r} in {files[0]}; the columns are {listed}")
            at = found.index(name)
            if is_number[name]:
                doubts.about_numbers(name, [row[at] for row in head if row[at]])
                values[f"name{at}"] = repr(name)
                columns.append(f"{_number(cells[at], f'$name{at}', dialect)} AS c{at}")
            else:
                columns.append(f"if(list_contains($null, {cells[at]}), NULL, {cells[at]}) AS c{at}")
        columns.append(f"if(list_contains($totals, {cells[0]}), {cells[0]}, NULL) AS total")
        is_filled = " OR ".join(f"{cell} IS NOT NULL" for cell in cells)
        rows = f"SELECT {', '.join(columns)} FROM {source} WHERE {is_filled}"
        options = f"FORMAT parquet, COMPRESSION lz4, PRESERVE_ORDER {ordered}"
        con.execute(f"COPY ({rows}) TO $copy ({options})", paths | values)
    return pl.scan_parquet(copy, glob=False)


def _number(cell: str, name: str, dialect: Dialect) -> str:
    # Swapping the two marks also makes "1.234" fail, where a point can only group thousands.
    digits = f"translate({cell}, ',.', '.,')" if dialect.decimal_comma else cell
    return f"""CASE WHEN {cell} IS NULL OR list_contains($null, trim({cell})) THEN NULL
        ELSE coalesce(TRY_CAST({digits} AS DOUBLE), CASE lower(trim({cell}))
            WHEN 'true' THEN 1 WHEN 'false' THEN 0
            ELSE error(format('column {{}} holds "{{}}", {_NOT_A_NUMBER}', {name}, {cell}))
        END) END"""


def _cause(message: str) -> str:
    """DuckDB's message, without its advice on options that this program does not have."""
    text = message.partition(" Error: ")[2] or message
    if text.startswith("Error when sniffing"):
        return (
            f"cannot read {text.splitlines()[0].removeprefix('Error when sniffing ')} {_ODD_ROWS}"
        )
    cause = re.split(r"\n(?:Possible |Potential |LINE \d)|\sTry (?:auto|setting)", text)[0]
    file = re.search(r"\n  file = (.*)", text)
    return (f"{file[1]}: " if file else "") + "; ".join(filter(None, cause.splitlines()))


def _narrowest(rows: pl.LazyFrame, index: int, name: str) -> pl.Expr:
    """A text column as numbers if no value's spelling would change: 007 stays apart from 7."""
    values = rows.select(pl.nth(index)).unique().collect().to_series().drop_nulls()
    for kind in (pl.Int64, pl.Float64):
        if values.cast(kind, strict=False).cast(pl.String).equals(values):
            return pl.nth(index).cast(kind)
    doubts.about_labels(name, values)
    return pl.nth(index)


def align(frames: list[pl.LazyFrame], names: Sequence[str]) -> list[pl.LazyFrame]:
    """Give one type to the named columns of all the frames, to compare their values."""
    schemas = [frame.collect_schema() for frame in frames]
    kinds = {schema[name] for schema in schemas for name in names if name in schema}
    if len(kinds) < 2:
        return frames
    texts = [kind for kind in kinds if kind in (pl.String, pl.Categorical, pl.Enum)]
    numbers = [kind for kind in kinds if kind.is_numeric()]
    subject = f"the values of {', '.join(map(repr, names))}"
    if len(texts) + len(numbers) < len(kinds):
        raise ValueError(f"{subject} need one type, got {' and '.join(sorted(map(str, kinds)))}")
    if texts and numbers:
        say(f"Warning: {subject} mix numbers and text, and are compared as text.")
    common = pl.String if texts else pl.Int64 if all(k.is_integer() for k in kinds) else pl.Float64
    return [
        frame.select(
            pl.nth(i).cast(common) if n in names else pl.nth(i) for i, n in enumerate(schema)
        )
        for frame, schema in zip(frames, schemas, strict=True)
    ]
