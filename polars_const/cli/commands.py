"""The commands: each reads files, makes one call to the library and writes the result."""

from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Any

import polars as pl
from typer import Argument, Exit, Option, Typer

import polars_const as const
from polars_const.cli import options as o
from polars_const.cli import verdict
from polars_const.cli.output import choose_format, replacing, say, working, write
from polars_const.cli.reading import Dialect, Role, align, opened

app = Typer(
    help="The best constant per group, for any loss, and whether a model beats it.",
    epilog="Exit status: 0 for success, 1 for a failed check, 2 for bad input.",
    context_settings={"help_option_names": ["-h", "--help"]},
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)


@app.command(cls=o.Command)
@o.reads_files
def best(
    file: o.File,
    target: o.Target,
    loss: Annotated[list[str], o.LOSSES],
    by: o.By = None,
    weight: o.Weight = None,
    format: o.OutputFormat = None,
    output: o.Output = None,
    *,
    dialect: Dialect,
) -> None:
    """Print the best constant of each group, and its score.

    \b
    polars-const best flights.csv --target delay --by origin --loss mae --loss pinball:q=0.9
    """
    from polars_const.baselines import best_by

    losses, keys = [o.parse_loss(text) for text in loss], [*dict.fromkeys(by or [])]
    format = choose_format(format, output)
    o.check_outputs([output], [file])
    roles = o.roles((o.target_role(losses), [target]), (Role.NUMBER, [weight]), (Role.KEY, keys))
    with opened(file, roles, dialect) as source:
        table = best_by(source.read(roles), target, losses, by=keys, weight=weight)
    write(table.drop("weight"), format, output, len(keys))


@app.command(cls=o.Command)
@o.reads_files
def report(
    file: o.File,
    target: o.Target,
    loss: Annotated[str, Option("--loss", metavar="LOSS", help=o.LOSS_HELP)],
    pred: Annotated[
        list[str] | None, o.column("--pred", "A model's predictions. Repeat for more models.")
    ] = None,
    by: o.By = None,
    weight: o.Weight = None,
    train: Annotated[
        str | None, Option(metavar="FILE", help="Fit the constants here. Default: out of fold.")
    ] = None,
    segment: Annotated[
        list[str] | None, o.column("--segment", "Also report each value. Repeat for more keys.")
    ] = None,
    cluster: Annotated[
        str | None, o.column("--cluster", "Rows that share a value, such as a day, err together.")
    ] = None,
    folds: Annotated[str, Option(metavar="N|COLUMN", help="How many folds, or which.")] = "5",
    prior: Annotated[
        float | None, Option(help="The weight that pulls a group to its parent. Default: tuned.")
    ] = None,
    seed: Annotated[int, Option(min=0, metavar="N", help="The seed of the folds.")] = 0,
    min_skill: Annotated[
        float | None, Option(help="Exit with 1 unless each model's pooled skill reaches this.")
    ] = None,
    plot: Annotated[
        Path | None,
        Option(dir_okay=False, metavar="FILE", help="Chart the skills: .png, .svg or .pdf."),
    ] = None,
    format: o.OutputFormat = None,
    output: o.Output = None,
    *,
    dialect: Dialect,
) -> None:
    """Say whether a model beats the best constant, on held-out rows.

    Skill is 1 - score / baseline score: 0 is no better than the constant, and 1 is perfect.
    Without --pred, the constants per --by are compared with one global constant.

    \b
    polars-const report test.csv --target delay --loss mae --pred model --by route --train train.csv
    """
    chosen, models, keys, segments = o.parse_loss(loss), pred or [], by or [], segment or []
    format = choose_format(format, output)
    if not models and not keys:
        raise ValueError("there is nothing to compare with the constant: give --pred or --by")
    o.check_outputs([output, plot], [file, train])
    save_chart = None if plot is None else _chart_saver(plot)
    clusters = [] if cluster is None else [cluster]
    splits = clusters if folds.isdecimal() else [folds, *clusters]
    with ExitStack() as stack:
        role = o.target_role([chosen])
        others = [*keys, *segments, *(splits if train is None else clusters)]
        roles = o.roles((role, [target, *models]), (Role.NUMBER, [weight]), (Role.KEY, others))
        frames = [stack.enter_context(opened(file, roles, dialect)).read(roles)]
        if train is not None:
            others = keys + (splits if keys and prior is None else [])
            roles = o.roles((role, [target]), (Role.NUMBER, [weight]), (Role.KEY, others))
            frames.append(stack.enter_context(opened(train, roles, dialect)).read(roles))
        for names in ([target, *models], *([key] for key in keys)):
            frames = align(frames, names, dialect)
        table = const.report(
            frames[0],
            target,
            chosen,
            pred=models,
            by=keys,
            weight=weight,
            train=None if train is None else frames[1],
            folds=int(folds) if folds.isdecimal() else folds,
            prior="auto" if prior is None else prior,
            segments=segments,
            cluster=cluster,
            seed=seed,
        )
    shown = verdict.brief(table) if format == "table" else table
    write(shown, format, output, table.columns.index("pooled"))
    for line in verdict.summary(table, keys, has_models=bool(models)):
        say(line)
    if save_chart:
        save_chart(table)
    if min_skill is not None and (failed := verdict.below(table, min_skill)):
        say(f"Check failed: the skill of {', '.join(failed)} does not reach {min_skill:g}.")
        raise Exit(1)


def _chart_saver(path: Path) -> Callable[[pl.DataFrame], None]:
    """Made before the work starts, so that a wrong name or a missing extra fails at once."""
    kind: Any = path.suffix.lower()[1:]
    if kind not in ("png", "svg", "pdf"):
        raise ValueError(f"--plot needs a .png, .svg or .pdf file, got {path}")
    from polars_const import plot

    def save(table: pl.DataFrame) -> None:
        with replacing(path) as draft:
            plot.skill(table).save(draft, format=kind, scale_factor=2)

    return save


@app.command(cls=o.Command)
@o.reads_files
def validate(
    file: Annotated[str | None, Argument(metavar="[FILE]", help=o.FILE_HELP)] = None,
    target: Annotated[str | None, o.column("--target", "The column to predict.")] = None,
    loss: Annotated[list[str] | None, o.LOSSES] = None,
    pred: Annotated[str | None, o.column("--pred", "Also check its score and skill.")] = None,
    by: o.By = None,
    weight: o.Weight = None,
    format: o.OutputFormat = None,
    output: o.Output = None,
    *,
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
        roles = o.roles(
            (o.target_role(losses), outcomes), (Role.NUMBER, [weight]), (Role.KEY, by or [])
        )
        with opened(file, roles, dialect) as source:
            [data] = align([source.read(roles)], outcomes, dialect)
            with working("Checking"):
                checks = cross_check(data, target, losses, by=by, weight=weight, pred=pred)
    failed = checks.filter(~pl.col("ok"))
    counts = checks.group_by("loss", maintain_order=True).agg(checks=pl.len(), ok=pl.sum("ok"))
    shown = checks if format != "table" else failed if len(failed) else counts
    write(shown, format, output, shown.width)
    say(verdict.agreement(checks))
    if len(failed):
        raise Exit(1)


@app.command(cls=o.Command)
def sql() -> None:
    """Print the DuckDB macros as one SQL script.

    \b
    polars-const sql | duckdb my.db
    """
    from polars_const.macros import script

    print(script())


@app.command(cls=o.Command)
def losses(format: o.OutputFormat = None, output: o.Output = None) -> None:
    """List the losses, with their parameters and best constants."""
    format = choose_format(format, output)
    o.check_outputs([output], [])
    write(const.losses(), format, output)
