"""The arguments that the commands share, and their help."""

import ast
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from polars_const import catalogue
from polars_const.cli.output import Format
from polars_const.cli.reading import find

FILE_HELP = "A CSV, TSV, JSON Lines (.jsonl) or Parquet file, or a quoted glob of them."
LOSS_HELP = "A loss and its parameters, such as mae, pinball:q=0.9 or lp:p=3,q=0.8."
LOSSES = Option("--loss", metavar="LOSS", help=f"{LOSS_HELP} Repeat for more.")


def column(flag: str, help: str) -> Any:
    """An option that names a column."""
    return Option(flag, metavar="COLUMN", help=help)


File = Annotated[str, Argument(metavar="FILE", help=FILE_HELP)]
Target = Annotated[str, column("--target", "The column to predict.")]
By = Annotated[list[str] | None, column("--by", "Fit a constant per value. Repeat for more keys.")]
Weight = Annotated[str | None, column("--weight", "Row weights, 0 or more.")]
OutputFormat = Annotated[
    Format | None, Option("--format", help="Default: by the extension of --output, or a table.")
]
Output = Annotated[
    Path | None, Option(dir_okay=False, metavar="FILE", help="Write here, not to standard output.")
]
Null = Annotated[
    list[str] | None,
    Option(metavar="TEXT", help="Text that means null, besides an empty cell. Default: NA."),
]
Skip = Annotated[
    int | None, Option(min=0, max=10**9, metavar="N", help="Lines above the header of a CSV file.")
]
DecimalComma = Annotated[bool, Option("--decimal-comma", help="Read 1,5 as one and a half.")]


def parse_loss(text: str) -> catalogue.Loss:
    """A loss from its printed form.

    >>> parse_loss("lp:p=inf,q=0.9").params
    {'p': inf, 'q': 0.9}
    """
    name, _, given = text.partition(":")
    try:
        call = ast.parse(f"loss({given})", mode="eval").body
        if not isinstance(call, ast.Call) or call.args:
            raise SyntaxError
        params = {str(keyword.arg): _literal(keyword.value) for keyword in call.keywords}
        if len(params) < len(call.keywords):
            raise SyntaxError
    except (SyntaxError, ValueError, TypeError):
        raise ValueError(f"cannot read the loss {text!r}; write it like pinball:q=0.9") from None
    return catalogue.loss(name.strip(), **params)


def _literal(node: ast.expr) -> Any:
    return float(node.id) if isinstance(node, ast.Name) else ast.literal_eval(node)


def check_outputs(outputs: list[Path | None], patterns: list[str | None]) -> None:
    """Refuse, before the work starts, a file that cannot or should not be written."""
    inputs = [file for pattern in patterns if pattern is not None for file in find(pattern)]
    for path in filter(None, outputs):
        if not path.parent.is_dir():
            raise ValueError(f"cannot write {path}: there is no folder {path.parent}")
        if path.exists() and any(map(path.samefile, inputs)):
            raise ValueError(f"cannot write {path}: it is an input file")
