"""The commands that judge on held-out rows: `report` and `rank-keys`."""

import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Literal

import click
import polars as pl
from click import argument, option

import polars_const as const
from polars_const.cli import options as o
from polars_const.cli.holding_out import (
    Folds,
    holds_out,
    read_training,
    saved_baseline,
    saved_roles,
)
from polars_const.cli.kernels import loading_kernels
from polars_const.cli.output import Format, as_text, choose_format, say, write
from polars_const.cli.reading import Dialect, Frame, Role, align, opened
from polars_const.files import replacing

_plot = option("--plot", type=o.NEW_FILE, help="Chart the skills: .png, .svg or .pdf.")

_MAIN_COLUMNS = ("model", "loss", "rows", "score", "baseline_score", "skill", "skill_se")


@click.command(cls=o.Command, epilog=o.FILE_HELP)
@argument("file")
@o.target()
@o.losses()
@o.column("--pred", "A model's predictions. Repeat for more models.", multiple=True)
@option("--classes", metavar="A,B,...", multiple=True, help="The label of each --pred probability.")
@option(
    "--missing",
    type=click.Choice(["baseline", "skip"]),
    default="baseline",
    help="Where a prediction is null: score the baseline's (the default), or skip the row.",
)
@o.by
@o.weight
@o.column("--offset", "Fit the constants on top of this, such as the log of exposure.")
@o.column("--baseline", "Compare with this forecast, and not with the constant.")
@option("--train", metavar="FILE", help="Rows to fit on, or a Baseline. Default: out of fold.")
@option("--prior", type=float, help="The weight that pulls a group to its parent. Default: tuned.")
@o.column("--segment", "Also report each value or range, as in --by.", multiple=True)
@option("--min-skill", type=float, help="Exit with 1 unless each pooled skill reaches this.")
@option("--confidence", type=float, help="Such as 0.95: that interval's lower end must reach it.")
@option("--max-fallback", type=float, help="Exit with 1 if a larger share is of new groups.")
@_plot
@o.writes_table
@holds_out
@o.reads_files
def report(
    file: str,
    target: str,
    loss: Sequence[str],
    pred: Sequence[str],
    classes: Sequence[str],
    missing: Literal["baseline", "skip"],
    by: Sequence[str],
    weight: str | None,
    offset: str | None,
    baseline: str | None,
    train: str | None,
    prior: float | None,
    segment: Sequence[str],
    min_skill: float | None,
    confidence: float | None,
    max_fallback: float | None,
    split: Folds,
    seed: int,
    cluster: Sequence[str],
    plot: Path | None,
    format: Format | None,
    output: Path | None,
    dialect: Dialect,
) -> None:
    """Say whether a model beats the best constant, on held-out rows.

    Skill is 1 - score / baseline score: 0 is no better than the constant, and 1 is perfect.
    Without --pred, the constants per --by are compared with one global constant.
    Each model is scored under each loss, but quantile losses, one per --pred, pair up in order.

    \b
    polars-const report test.csv --target delay --loss mae --pred model --by route --train train.csv
    """
    from polars_const.baselines.verdict import check_gate

    losses, models = [o.parse_loss(text) for text in loss], [*pred]
    rivals = [] if baseline is None else [baseline]
    keys, segments = o.parse_keys(by), o.parse_keys(segment)
    format = choose_format(format, output)
    limits = {"min_skill": min_skill, "confidence": confidence, "max_fallback": max_fallback}
    gate = {name: limit for name, limit in limits.items() if limit is not None}
    check_gate(**gate)
    o.check_outputs([output, plot], [file, train])
    save_chart = _chart_saver(plot, "skill")
    saved = saved_baseline(train)
    if not (models or keys.keys or saved):
        raise ValueError("there is nothing to compare with the constant: give --pred or --by")

    role, clusters = o.target_role(losses), (Role.KEY, cluster)
    fitted: list[o.Columns] = [(role, [target]), (Role.NUMBER, [weight, offset]), *keys.roles]
    judged: list[o.Columns] = [
        (Role.NUMBER if classes else role, models),
        (role, rivals),
        *segments.roles,
        clusters,
    ]
    roles = o.roles(*fitted, *judged, *split.roles, *saved_roles(saved))
    with loading_kernels(), ExitStack() as stack:
        frames = [stack.enter_context(opened(file, roles, dialect)).read(roles)]
        if train is not None and saved is None:
            needed, wanted = o.roles(*fitted), o.roles(*fitted, *split.roles, clusters)
            frames.append(read_training(stack, train, needed, wanted, dialect))
        for names in ([target, *rivals, *([] if classes else models)], *([k] for k in keys.plain)):
            frames = align(frames, names, dialect)
        if saved is not None:
            for key in (key for key in saved.by if isinstance(key, str)):
                frames = align([*frames, saved.table], [key], dialect)[:1]
        table = const.report(
            frames[0],
            target,
            **_pairing(losses, models),
            **_predictions(frames[0], target, models, classes),
            by=keys.keys or None,
            weight=weight,
            offset=offset,
            train=frames[1] if len(frames) > 1 else saved,
            baseline=baseline,
            folds=split.folds,
            prior="auto" if prior is None else prior,
            segments=segments.keys,
            cluster=cluster,
            missing=missing,
            seed=seed,
        )
    write(_brief(table) if format == "table" else table, format, output, len(segments.keys))
    verdict = const.verdict(table, **gate)
    for line in (*verdict.findings, *(verdict.outcome if gate else ())):
        say(line)
    save_chart(table)
    if gate and not verdict.passed:
        sys.exit(1)


def _pairing(losses: list["const.Loss"], models: list[str]) -> dict[str, Any]:
    """Losses that differ only in q, one for each model, go to the library as a list of q."""
    first = losses[0]
    levels = [loss.params.get("q") for loss in losses]
    alike = all(
        x.name == first.name and x.params | {"q": 0} == first.params | {"q": 0} for x in losses
    )
    if alike and None not in levels and len(losses) == len(models) == len({*models}) > 1:
        return {"loss": first.name, **first.params, "q": levels}
    return {"loss": losses}


def _predictions(
    data: Frame, target: str, columns: list[str], classes: Sequence[str]
) -> dict[str, Any]:
    """With classes, each run of that many columns is one model."""
    if not classes:
        return {"pred": columns or None}
    spelt = classes[0].split(",") if len(classes) == 1 else classes
    if not columns or len(columns) % len(spelt):
        raise ValueError(f"--classes needs a --pred for each of its {len(spelt)} labels, in order")
    kind = data.collect_schema()[target]
    labels = pl.Series(spelt)
    if kind == pl.Boolean:
        labels = labels.str.to_lowercase().replace_strict(
            {"true": True, "false": False}, default=None
        )
    elif kind.is_numeric():
        labels = labels.cast(kind, strict=False)
    if labels.has_nulls():
        wrong = spelt[labels.is_null().arg_true()[0]]
        raise ValueError(f"the class {wrong!r} cannot be a label of {target!r}, which is {kind}")
    runs = (columns[i : i + len(spelt)] for i in range(0, len(columns), len(spelt)))
    return {"pred": {", ".join(run): run for run in runs}, "classes": labels.to_list()}


def _brief(table: pl.DataFrame) -> pl.DataFrame:
    """The columns of a report that fit on a screen."""
    keys = table.get_columns()[: table.columns.index("pooled")]
    segments = [as_text(key).set(table["pooled"], "(all)") for key in keys]
    return pl.DataFrame([*segments, *(table[name] for name in (*_MAIN_COLUMNS, "global_skill"))])


@click.command("rank-keys", cls=o.Command, epilog=o.FILE_HELP)
@argument("file")
@o.target()
@option("--loss", metavar="LOSS", required=True, help=o.LOSS_HELP)
@o.column("--key", "A candidate. Repeat for more. Default: every other column.", multiple=True)
@o.column("--pred", "Rank by what this model has missed.")
@o.column("--by", "A key to keep above each candidate. Repeat for more.", multiple=True)
@o.weight
@option("--train", metavar="FILE", help="Rows to fit on. Default: out of fold.")
@_plot
@o.writes_table
@holds_out
@o.reads_files
def rank_keys(
    file: str,
    target: str,
    loss: str,
    key: Sequence[str],
    pred: str | None,
    by: Sequence[str],
    weight: str | None,
    train: str | None,
    split: Folds,
    seed: int,
    cluster: Sequence[str],
    plot: Path | None,
    format: Format | None,
    output: Path | None,
    dialect: Dialect,
) -> None:
    """Rank columns by the held-out skill that they add.

    Numbers and times with more than 20 values are binned.

    \b
    polars-const rank-keys flights.csv --target delay --loss mae --key carrier --key hour
    """
    chosen, kept, candidates = o.parse_loss(loss), o.parse_keys(by), o.parse_keys(key)
    format = choose_format(format, output)
    o.check_outputs([output, plot], [file, train])
    save_chart = _chart_saver(plot, "keys")
    fitted: list[o.Columns] = [
        (o.target_role([chosen]), [target, pred]),
        (Role.NUMBER, [weight]),
        *kept.roles,
    ]
    others: list[o.Columns] = [*split.roles, (Role.KEY, cluster)]
    given = o.roles(*fitted, *others)
    with loading_kernels(), ExitStack() as stack:
        source = stack.enter_context(opened(file, given, dialect))
        if not key:
            rest = [name for name in source.columns() if name and name not in given]
            candidates = o.Keys([*rest], rest, [])
        fitted.append((Role.FEATURE, candidates.plain + candidates.binned))
        roles = o.roles(*fitted, *others)
        frames = [source.read(roles)]
        if train is not None:
            frames.append(read_training(stack, train, o.roles(*fitted), roles, dialect))
        for name in (target, *kept.plain, *candidates.plain):
            frames = align(frames, [name], dialect)
        table = const.rank_keys(
            frames[0],
            target,
            chosen,
            candidates.keys,
            pred=pred,
            by=kept.keys,
            weight=weight,
            train=None if train is None else frames[1],
            folds=split.folds,
            cluster=cluster,
            seed=seed,
        )
    table = table.with_columns(loss=pl.lit(str(chosen)))
    write(table, format, output)
    save_chart(table)


def _chart_saver(
    path: Path | None, chart: Literal["skill", "keys"]
) -> Callable[[pl.DataFrame], None]:
    """Made before the work starts, so that a wrong name or a missing extra fails at once."""
    if path is None:
        return lambda _: None
    kind: Any = path.suffix.lower()[1:]
    if kind not in ("png", "svg", "pdf"):
        raise ValueError(f"--plot needs a .png, .svg or .pdf file, got {path}")
    draw = {"skill": const.plot.skill, "keys": const.plot.keys}[chart]

    def save(table: pl.DataFrame) -> None:
        with replacing(path) as draft:
            draw(table).save(draft, format=kind, scale_factor=2)

    return save
