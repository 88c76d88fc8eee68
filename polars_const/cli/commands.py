"""The commands: each reads files, makes one call to the library and writes the result."""

import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import click
import polars as pl
from click import argument, option

import polars_const as const
from polars_const.cli import options as o
from polars_const.cli.comparing import rank_keys, report
from polars_const.cli.kernels import loading_kernels
from polars_const.cli.output import Format, choose_format, say, working, write
from polars_const.cli.reading import Dialect, Role, align, opened

app = click.Group(
    help="The best constant per group, for any loss, and whether a model beats it.",
    epilog="Exit status: 0 for success, 1 for a failed check, 2 for bad input.",
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    commands=[report, rank_keys],
)


@app.command(cls=o.Command, epilog=o.FILE_HELP)
@argument("file")
@o.target()
@o.losses()
@o.by
@o.weight
@o.writes_table
@o.reads_files
def best(
    file: str,
    target: str,
    loss: Sequence[str],
    by: Sequence[str],
    weight: str | None,
    format: Format | None,
    output: Path | None,
    dialect: Dialect,
) -> None:
    """Print the best constant of each group, and its score.

    \b
    polars-const best flights.csv --target delay --by origin --loss mae --loss pinball:q=0.9
    """
    losses, keys = [o.parse_loss(text) for text in loss], o.parse_keys(by)
    format = choose_format(format, output)
    o.check_outputs([output], [file])
    roles = o.roles((o.target_role(losses), [target]), (Role.NUMBER, [weight]), *keys.roles)
    with loading_kernels(), opened(file, roles, dialect) as source:
        table = const.best_by(source.read(roles), target, losses, by=keys.keys, weight=weight)
    write(table, format, output, len(keys.keys))


@app.command(cls=o.Command, epilog=o.FILE_HELP)
@argument("file", required=False)
@o.target(required=False)
@o.losses(required=False)
@o.column("--pred", "Also check its score and skill.")
@o.column("--by", "Check each group. Repeat for more keys.", multiple=True)
@o.weight
@o.writes_table
@o.reads_files
def validate(
    file: str | None,
    target: str | None,
    loss: Sequence[str],
    pred: str | None,
    by: Sequence[str],
    weight: str | None,
    format: Format | None,
    output: Path | None,
    dialect: Dialect,
) -> None:
    """Check that Polars, DuckDB and an exact reference agree.

    Checks FILE, which needs --target and --loss, or else built-in hard cases for every loss.
    The table counts the checks and lists mismatches; other formats hold every check.

    \b
    polars-const validate flights.csv --target delay --by origin --loss huber:delta=15
    """
    from polars_const.validation import check_hard_cases, cross_check

    format = choose_format(format, output)
    o.check_outputs([output], [file])
    if file is None and not (target or loss or pred or by or weight):
        with working("Checking the hard cases"):
            checks = check_hard_cases()
    elif file is None or target is None or not loss:
        raise ValueError("give FILE, --target and --loss, or nothing for the built-in cases")
    else:
        losses, outcomes = [o.parse_loss(text) for text in loss], [*filter(None, [target, pred])]
        roles = o.roles((o.target_role(losses), outcomes), (Role.NUMBER, [weight]), (Role.KEY, by))
        with opened(file, roles, dialect) as source:
            [data] = align([source.read(roles)], outcomes, dialect)
            with working("Checking"):
                checks = cross_check(data, target, losses, by=by, weight=weight, pred=pred)
    failed = checks.filter(~pl.col("ok"))
    counts = checks.group_by("loss", maintain_order=True).agg(checks=pl.len(), ok=pl.sum("ok"))
    shown = checks if format != "table" else failed if len(failed) else counts
    write(shown, format, output, shown.width)
    depth = ", ".join(f"{kind}: {count:,}" for kind, count in Counter(checks["checked"]).items())
    say(f"{checks['ok'].sum():,} of {len(checks):,} checks agree ({depth or 'there are no rows'}).")
    if len(failed):
        sys.exit(1)


@app.command(cls=o.Command)
@option("--temp", is_flag=True, help="Macros for one session, which leave the database as it is.")
@option("--remove", is_flag=True, help="The script that removes the stored macros.")
def sql(temp: bool, remove: bool) -> None:
    """Print the DuckDB macros as one SQL script.

    \b
    polars-const sql | duckdb my.db
    """
    from polars_const.macros import removal_script, script

    if temp and remove:
        raise ValueError("give --temp or --remove, not both: temporary macros go by themselves")
    sys.stdout.buffer.write(f"{removal_script() if remove else script(temp=temp)}\n".encode())


@app.command(cls=o.Command)
@o.writes_table
def losses(format: Format | None, output: Path | None) -> None:
    """List the losses, with their parameters and best constants."""
    format = choose_format(format, output)
    o.check_outputs([output], [])
    write(const.losses(), format, output)
