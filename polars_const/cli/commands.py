"""The commands: each reads files, makes one call to the library and writes the result."""

import os
import sys
from collections import Counter
from collections.abc import Callable
from functools import wraps
from typing import Any

import click
import polars as pl

import polars_const as const
from polars_const.cli import output, tables
from polars_const.cli.declaring import Command
from polars_const.cli.options import HOLDING_OUT, READING, WRITING, Options, parse_keys
from polars_const.cli.output import as_text, choose_format, say, working, write
from polars_const.cli.reading.dialect import Role
from polars_const.cli.reading.files import find

app = click.Group(
    help="The best constant per group, for any loss, and whether a model beats it.",
    epilog="FILE is CSV, TSV, JSON Lines, Parquet, Arrow or xlsx; a folder or quoted glob of them; "
    "or - for standard input. Exit status: 0 for success, 1 for a failed check, 2 for bad input.",
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)


def command(takes: str) -> Callable[[Callable[[Options], None]], Any]:
    """Add a command that `takes` these options. One that takes a file takes those for reading."""

    def add(body: Callable[[Options], None]) -> Any:
        @wraps(body)
        def call(**given: Any) -> None:
            options = Options(**given)
            _check_outputs(options)
            try:
                body(options)
            except BrokenPipeError:  # as under `| head`: end quietly, and not as a failed check
                os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
                sys.exit(141)

        names, epilog = (f"{takes} {READING}", app.epilog) if "file" in takes else (takes, None)
        return app.command(cls=Command, declared=Options, takes=names, epilog=epilog)(call)

    return add


def _check_outputs(options: Options) -> None:
    """Refuse, before the work starts, a file that cannot or should not be written."""
    patterns = (pattern for pattern in (options.file, options.train) if pattern and pattern != "-")
    inputs = [file for pattern in patterns for file in find(pattern)]
    for path in filter(None, [options.output, options.plot, options.summary]):
        if not path.parent.is_dir():
            raise ValueError(f"cannot write {path}: there is no folder {path.parent}")
        if path.exists() and any(map(path.samefile, inputs)):
            raise ValueError(f"cannot write {path}: it is an input file")
    if options.plot:
        output.check_chart(options.plot)


@command(f"file! target! loss!+ by+ weight {WRITING}")
def best(options: Options) -> None:
    """Print the best constant of each group, and its score.

    \b
    polars-const best flights.csv --target delay --by origin --loss mae --loss pinball:q=0.9
    """
    format, keys = choose_format(options.format, options.output), parse_keys(options.by)
    rows, _ = tables.load(options)
    table = const.best_by(rows, options.target, options.losses, by=keys, weight=options.weight)
    write(table, format, options.output, len(keys))


@command(f"file! target! loss! by+ crossed weight offset prior {HOLDING_OUT} output!")
def fit(options: Options) -> None:
    """Fit a baseline, and save it for predict and for the --train of report.

    The folds serve only to tune the prior.

    \b
    polars-const fit history.csv --target delay --loss mae --by route --output base.parquet
    """
    if options.output is None or options.output.suffix.lower() not in (".parquet", ".pq"):
        raise ValueError(f"cannot write {options.output}: a baseline is a .parquet file")
    rows, _ = tables.load(options)
    prior = options.blending
    base = const.fit(rows, options.target, *options.losses, **options.fitting, prior=prior)
    base.save(options.output)
    say(f"Saved {options.output}. Rows in its table: {len(base.table):,}. Prior: {base.prior}.")


@command(f"file! train! {WRITING}")
def predict(options: Options) -> None:
    """Print the rows of FILE, each with its constant from a saved baseline.

    \b
    polars-const predict tomorrow.csv --train base.parquet --output scored.parquet
    """
    format = choose_format(options.format, options.output)
    if (base := tables.saved_baseline(options.train)) is None:
        raise ValueError(f"{options.train} is not a saved baseline; make one with polars-const fit")
    rows, _ = tables.load(options, Role.TEXT if format in ("table", "csv") else Role.COPY)
    if "constant" in (names := rows.collect_schema()):
        raise ValueError(f"{options.file} already has a column named 'constant'")
    scored = pl.concat([rows, pl.LazyFrame(base.predict(rows))], how="horizontal")
    write(scored, format, options.output, len(names))


@command(
    "file! target! loss!+ pred+ classes+ missing by+ crossed weight offset prior baseline+ "
    f"train train_sheet {HOLDING_OUT} cutoff segment+ min_skill confidence max_fallback "
    f"summary plot {WRITING}"
)
def report(options: Options) -> None:
    """Say whether a model beats the best constant, on held-out rows.

    Skill is 1 - score / baseline score: 0 is no better than the constant, and 1 is perfect.
    Without --pred, the constants per --by are compared with one global constant.
    Each model is scored under each loss, but quantile losses, one per --pred, pair up in order.

    \b
    polars-const report test.csv --target delay --loss mae --pred model --by route --train train.csv
    """
    from polars_const.judging.verdict.gate import Gate

    format = choose_format(options.format, options.output)
    Gate(**options.gate)
    if not (options.pred or options.by or tables.saved_baseline(options.train)):
        raise ValueError("there is nothing to compare with the constant: give --pred or --by")
    rows, train = tables.load(options)
    table = const.report(
        rows,
        options.target,
        **options.paired_losses,
        **options.models(rows.collect_schema()[options.target]),
        **options.fitting,
        train=train,
        baseline=[*options.baseline] or None,
        prior=options.blending,
        segments=parse_keys(options.segment),
        missing=options.missing,
    )
    segments = table.columns.index("pooled")
    write(_brief(table) if format == "table" else table, format, options.output, segments)
    verdict = const.verdict(table, **options.gate)
    for line in (*verdict.findings, *(verdict.outcome if options.gate else ())):
        say(line)
    if options.summary:
        output.save_summary(verdict, options.summary)
    if options.plot:
        output.save_chart(const.plot.skill(table), options.plot)
    if options.gate and not verdict.passed:
        sys.exit(1)


def _brief(table: pl.DataFrame) -> pl.DataFrame:
    """The columns of a report that fit on a screen."""
    keys = table.get_columns()[: table.columns.index("pooled")]
    segments = [as_text(key).set(table["pooled"], "(all)") for key in keys]
    rival = ["baseline"] if table["baseline"].n_unique() > 1 else []
    main = ["loss", "rows", "score", "baseline_score", "skill", "skill_lower", "skill_upper"]
    return pl.DataFrame([*segments, *table.select("model", *rival, *main, "global_skill")])


@command(
    f"file! target! loss! key+ pred by+ weight offset train train_sheet {HOLDING_OUT} plot "
    f"{WRITING}"
)
def rank_keys(options: Options) -> None:
    """Rank columns by the held-out skill that they add.

    Numbers and times with more than 20 values are binned. With --pred, the ranking shows what
    that model has missed. The --by keys stay above each candidate.

    \b
    polars-const rank-keys flights.csv --target delay --loss mae --key carrier --key hour
    """
    format = choose_format(options.format, options.output)
    rows, train = tables.load(options, None if options.key else Role.FEATURE, fits_on_pred=True)
    others = [name for name in rows.collect_schema() if name not in tables.roles(options)]
    [loss], pred = options.losses, next(iter(options.pred), None)
    keys, fitting = parse_keys(options.key) or others, options.fitting
    table = const.rank_keys(rows, options.target, loss, keys, pred=pred, train=train, **fitting)
    table = table.with_columns(loss=pl.lit(str(loss)))
    write(table, format, options.output)
    if options.plot:
        output.save_chart(const.plot.keys(table), options.plot)


@command(f"file target loss+ pred by+ weight {WRITING}")
def validate(options: Options) -> None:
    """Check that Polars, DuckDB and an exact reference agree.

    Checks FILE, which needs --target and --loss, or else built-in hard cases for every loss.
    The table counts the checks and lists mismatches; other formats hold every check.

    \b
    polars-const validate flights.csv --target delay --by origin --loss huber:delta=15
    """
    from polars_const.validation import check_hard_cases, cross_check

    format = choose_format(options.format, options.output)
    if not (options.file or options.loss or tables.roles(options)):
        with working("Checking the hard cases"):
            checks = check_hard_cases()
    elif not (options.file and options.target and options.loss):
        raise ValueError("give FILE, --target and --loss, or nothing for the built-in cases")
    else:
        (rows, _), pred = tables.load(options), next(iter(options.pred), None)
        target, by, weight = options.target, options.by, options.weight
        with working("Checking"):
            checks = cross_check(rows, target, options.losses, by=by, weight=weight, pred=pred)
    failed = checks.filter(~pl.col("ok"))
    counts = checks.group_by("loss", maintain_order=True).agg(checks=pl.len(), ok=pl.sum("ok"))
    shown = checks if format != "table" else failed if len(failed) else counts
    write(shown, format, options.output, shown.width)
    depth = ", ".join(f"{kind}: {count:,}" for kind, count in Counter(checks["checked"]).items())
    say(f"{checks['ok'].sum():,} of {len(checks):,} checks agree ({depth or 'there are no rows'}).")
    if len(failed):
        sys.exit(1)


@command("temp remove")
def sql(options: Options) -> None:
    """Print the DuckDB macros as one SQL script.

    \b
    polars-const sql | duckdb my.db
    """
    from polars_const.macros.install import removal_script, script

    if options.temp and options.remove:
        raise ValueError("give --temp or --remove, not both: temporary macros go by themselves")
    text = removal_script() if options.remove else script(temp=options.temp)
    sys.stdout.buffer.write(f"{text}\n".encode())


@command(WRITING)
def losses(options: Options) -> None:
    """List the losses, with their parameters and best constants."""
    write(const.losses(), choose_format(options.format, options.output), options.output)
