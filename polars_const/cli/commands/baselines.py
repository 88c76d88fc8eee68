"""`fit`, `predict` and `show`: save a baseline, apply it to new rows, and look inside it."""

from itertools import chain

import polars as pl

import polars_const as const
from polars_const.cli import inputs
from polars_const.cli.declaring import Usage
from polars_const.cli.messages import say
from polars_const.cli.options import CROSSING, HOLDING_OUT, WRITING, Options
from polars_const.cli.program import command
from polars_const.cli.scratch import Spool
from polars_const.cli.writing.results import write_text

_BATCH_ROWS = 1_000_000  # enough that looking up a large baseline once per batch costs little

_FIT = Usage(
    required=["file", "target", "loss", "output"],
    optional=["by", *CROSSING, "weight", "offset", "positive", "prior", *HOLDING_OUT],
    only_once=["loss"],
    helps={"output": "The .parquet file to save the baseline in."},
)
_PREDICT = Usage(
    required=["file", "train"],
    optional=["name", *WRITING],
    helps={"train": "The baseline that `fit` saved."},
)
_SHOW = Usage(required=["file"], optional=["sql", *WRITING])


@command(_FIT)
def fit(options: Options) -> None:
    """Fit a baseline, and save it for predict, show and report.

    Rows are held out only to choose the prior and the window.

    \b
    polars-const fit history.csv --target delay --loss mae --by route --output base.parquet
    """
    path = options.output
    if path is None or path.suffix.lower() not in (".parquet", ".pq"):
        raise ValueError(f"cannot write {path}: a baseline is a .parquet file")
    [loss] = options.losses()
    fitting = options.fitting()
    prior = options.prior_weight()
    rows = inputs.load(options).rows
    baseline = const.fit(rows, options.target, loss, prior=prior, **fitting)
    baseline.save(path)
    say(f"Saved {path}. Rows in its table: {len(baseline.table):,}. Prior: {baseline.prior}.")


@command(_PREDICT)
def predict(options: Options) -> None:
    """Give each row of FILE its constant from a saved baseline.

    The constant is added as the last column. Every other column and value is handed on as it came.

    \b
    polars-const predict tomorrow.csv --train base.parquet --output scored.parquet
    """
    destination = options.destination()
    baseline = inputs.required_baseline(options.train)
    table, keys = inputs.load_to_predict(options, baseline)
    if options.name in table.names:
        raise ValueError(
            f"{options.file} already has a column named {options.name!r}. "
            "Give the new column another name, with --name"
        )
    predictions = _predictions(baseline, keys)
    scored = table.with_column(options.name, predictions.select("constant"))
    destination.write(scored, exact_columns=len(table.names))
    counts = predictions.select(pl.len(), pl.sum("fallback")).collect()
    rows, fallbacks = counts.row(0)
    say(f"Rows: {rows:,}. Fallbacks, which have a key that the baseline never saw: {fallbacks:,}.")


def _predictions(baseline: "const.Baseline", keys: pl.LazyFrame) -> pl.LazyFrame:
    """Each row's `constant` and `fallback`. They are kept on disk, as the rows may be very many."""
    spool = Spool()
    no_rows = keys.clear().collect()  # gives the columns their types, even if no batch follows
    batches = keys.collect_batches(chunk_size=_BATCH_ROWS)
    for number, batch in enumerate(chain([no_rows], batches)):
        spool.add(number, baseline.predict(batch, details=True))
    return spool.scan()


@command(_SHOW, reads_rows=False)
def show(options: Options) -> None:
    """Print a saved baseline as a table, or as a SQL query.

    FILE is a baseline that `fit` saved. The query applies it, and needs no macro and no file.

    \b
    polars-const show base.parquet --output tariff.csv
    polars-const show base.parquet --sql policies --output priced.sql
    """
    if options.sql is not None and options.format is not None:
        raise ValueError("give --sql or --format, not both: the query is plain text")
    baseline = inputs.required_baseline(options.file)
    if options.sql is not None:
        write_text([baseline.to_sql(options.sql), "\n"], options.output)
        return
    table = baseline.table
    options.destination().write(table, exact_columns=table.columns.index("rows"))
