"""`validate`: check the two engines against each other, and against the exact reference."""

from collections import Counter

import polars as pl

from polars_const.cli import inputs
from polars_const.cli.declaring import Usage
from polars_const.cli.messages import say, working
from polars_const.cli.options import WRITING, Options
from polars_const.cli.program import FailedCheck, command

_VALIDATE = Usage(
    optional=["file", "target", "loss", "pred", "by", "weight", "positive", *WRITING],
    only_once=["pred"],
    helps={"by": "A key: each of its values is checked as a group."},
)


@command(_VALIDATE)
def validate(options: Options) -> None:
    """Check that Polars, DuckDB and an exact reference agree.

    With FILE, --target and --loss, it checks your data. With none of them, it checks built-in hard
    cases for every loss. The table counts the checks, or lists the mismatches if there are any.
    The other formats hold every check.

    \b
    polars-const validate flights.csv --target delay --by origin --loss huber:delta=15
    """
    destination = options.destination()
    checks = _checks(options)
    mismatches = checks.filter(~pl.col("ok"))
    if destination.format != "table":
        shown = checks
    elif len(mismatches):
        shown = mismatches
    else:
        by_loss = checks.group_by("loss", maintain_order=True)
        shown = by_loss.agg(checks=pl.len(), ok=pl.sum("ok"))
    destination.write(shown, exact_columns=shown.width)

    counts = Counter(checks["checked"])
    against = ", ".join(f"{kind}: {count:,}" for kind, count in counts.items())
    agreeing = len(checks) - len(mismatches)
    say(f"{agreeing:,} of {len(checks):,} checks agree ({against or 'there are no rows'}).")
    if len(mismatches):
        raise FailedCheck


def _checks(options: Options) -> pl.DataFrame:
    from polars_const.validation import check_hard_cases, cross_check

    if not (options.file or options.loss or inputs.roles(options)):
        with working("Checking the hard cases"):
            return check_hard_cases()
    if not (options.file and options.target and options.loss):
        raise ValueError("give FILE, --target and --loss, or nothing for the built-in cases")
    rows = inputs.load(options).rows
    losses = options.losses()
    pred = options.only_pred()
    with working("Checking"):
        return cross_check(
            rows, options.target, losses, by=options.by, weight=options.weight, pred=pred
        )
