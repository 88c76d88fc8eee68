"""`best` and `losses`: the best constant of each group, and the losses that it can be best for."""

import polars_const as const
from polars_const.cli import inputs
from polars_const.cli.declaring import Usage
from polars_const.cli.options import WRITING, Options
from polars_const.cli.program import command
from polars_const.cli.syntax import parse_keys

_BEST = Usage(
    required=["file", "target", "loss"],
    optional=["by", "weight", "positive", "confidence", *WRITING],
    helps={"confidence": "Add a confidence interval for each constant, at a level such as 0.95."},
)


@command(_BEST)
def best(options: Options) -> None:
    """Print the best constant of each group, and its score.

    \b
    polars-const best flights.csv --target delay --by origin --loss mae --loss pinball:q=0.9
    """
    destination = options.destination()
    keys = parse_keys(options.by)
    confidence = options.level()
    rows = inputs.load(options).rows
    table = const.best_by(
        rows,
        options.target,
        options.losses(),
        by=keys,
        weight=options.weight,
        confidence=confidence,
    )
    destination.write(table, exact_columns=len(keys))


@command(Usage(optional=WRITING), reads_rows=False)
def losses(options: Options) -> None:
    """List the losses, with their parameters and best constants."""
    options.destination().write(const.losses())
