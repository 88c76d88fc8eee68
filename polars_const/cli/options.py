"""The arguments that the commands share, and their help."""

import ast
import codecs
import inspect
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option
from typer.core import TyperCommand

import polars_const as const
from polars_const.cli.output import Format
from polars_const.cli.reading import Dialect, InputFormat, Role, find

if TYPE_CHECKING:
    from polars_const.baselines.binning import Bins

Columns = tuple[Role, Iterable[str | None]]

FILE_HELP = (
    "A CSV, TSV, JSON Lines, Parquet, Arrow or xlsx file; a folder or quoted glob of them; "
    "or - for standard input."
)
LOSS_HELP = "A loss and its parameters, such as mae, pinball:q=0.9 or lp:p=3,q=0.8."
LOSSES = Option("--loss", metavar="LOSS", help=f"{LOSS_HELP} Repeat for more.")


def column(flag: str, help: str) -> Any:
    """An option that names a column."""
    return Option(flag, metavar="COLUMN", help=help)


File = Annotated[str, Argument(metavar="FILE", help=FILE_HELP)]
Target = Annotated[str, column("--target", "The column to predict.")]
By = Annotated[
    list[str] | None,
    column("--by", "Fit a constant per value, or per range: hour:bins=10. Repeat for more keys."),
]
Weight = Annotated[str | None, column("--weight", "Row weights, 0 or more.")]
OutputFormat = Annotated[
    Format | None, Option("--format", help="Default: by the extension of --output, or a table.")
]
Output = Annotated[
    Path | None, Option(dir_okay=False, metavar="FILE", help="Write here, not to standard output.")
]


class Command(TyperCommand):
    """Refuses a second value for an option that takes one, where Typer would keep the last."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _, _, given = self.make_parser(ctx).parse_args(args=[*args])
        for option in given:
            if given.count(option) > 1 and not option.multiple:
                raise ValueError(f"{option.opts[0]} can be given only once")
        return super().parse_args(ctx, args)


def _dialect(
    null: Annotated[
        list[str] | None,
        Option(metavar="TEXT", help="Text that means null in any column. Default: NA in numbers."),
    ] = None,
    decimal_comma: Annotated[bool, Option("--decimal-comma", help="Read 1,5 as 1.5.")] = False,
    encoding: Annotated[str, Option(metavar="NAME", help="Such as cp1252 or utf-16.")] = "utf-8",
    skip: Annotated[
        int | None, Option(min=0, max=10**9, metavar="N", help="The lines above the header.")
    ] = None,
    no_quotes: Annotated[bool, Option("--no-quotes", help='Read " as plain text.')] = False,
    as_written: Annotated[
        bool, Option("--as-written", help="Go on past doubtful text, such as a row of totals.")
    ] = False,
    sheet: Annotated[str | None, Option(metavar="NAME", help="The sheet of a workbook.")] = None,
    input_format: Annotated[
        InputFormat | None, Option(help="Default: by the extension of FILE, or csv.")
    ] = None,
) -> Dialect:
    try:
        encoding = codecs.lookup(encoding).name
    except LookupError:
        raise ValueError(f"unknown --encoding {encoding!r}; try cp1252 or utf-16") from None
    return Dialect(input_format, encoding, sheet, skip, null, decimal_comma, no_quotes, as_written)


def reads_files(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the options for reading, and hand them to it as one `dialect`."""
    shared = inspect.signature(_dialect).parameters
    own = [p for p in inspect.signature(command).parameters.values() if p.name != "dialect"]

    @wraps(command)
    def with_options(**given: Any) -> None:
        dialect = _dialect(**{name: given.pop(name) for name in shared})
        command(dialect=dialect, **given)

    with_options.__signature__ = inspect.Signature([*own, *shared.values()])  # type: ignore[attr-defined]
    with_options.__annotations__ = command.__annotations__ | _dialect.__annotations__
    return with_options


def roles(*groups: Columns) -> dict[str, Role]:
    """One role for each named column.

    >>> roles((Role.KEY, ["g", "y"]), (Role.NUMBER, ["y", None]))
    {'y': <Role.NUMBER: 1>, 'g': <Role.KEY: 5>}
    """
    found: dict[str, Role] = {}
    for role, names in sorted(groups, key=lambda group: group[0].value):
        for name in names:
            if name is not None:
                found.setdefault(name, role)
    return found


def target_role(losses: Iterable["const.Loss"]) -> Role:
    return Role.LABEL if all(loss.definition.on_labels for loss in losses) else Role.NUMBER


@dataclass(frozen=True)
class Keys:
    """Keys as the library takes them, and the columns that they are made from."""

    keys: list["str | Bins"]
    plain: list[str]
    binned: list[str]

    @property
    def roles(self) -> list[Columns]:
        return [(Role.KEY, self.plain), (Role.FEATURE, self.binned)]


def parse_keys(texts: Iterable[str] | None) -> Keys:
    """Column names, each of which may ask for bins: `hour:bins=10` or `hour:edges=6,12,18`."""
    found = Keys([], [], [])
    for text in dict.fromkeys(texts or []):
        if not (asked := re.fullmatch(r"(.*):(bins|edges)=(.*)", text, re.S)):
            found.keys.append(text)
            found.plain.append(text)
            continue
        name, kind, given = asked.groups()
        try:
            bins = int(given) if kind == "bins" else [float(edge) for edge in given.split(",")]
        except ValueError:
            forms = f"{name}:bins=10 or {name}:edges=6,12,18"
            raise ValueError(f"cannot read the bins {text!r}; write them like {forms}") from None
        found.keys.append(const.bins(name, bins))
        found.binned.append(name)
    return found


def parse_loss(text: str) -> "const.Loss":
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
    return const.loss(name.strip(), **params)


def _literal(node: ast.expr) -> Any:
    return float(node.id) if isinstance(node, ast.Name) else ast.literal_eval(node)


def check_outputs(outputs: list[Path | None], patterns: list[str | None]) -> None:
    """Refuse, before the work starts, a file that cannot or should not be written."""
    inputs = [file for pattern in patterns if pattern and pattern != "-" for file in find(pattern)]
    for path in filter(None, outputs):
        if not path.parent.is_dir():
            raise ValueError(f"cannot write {path}: there is no folder {path.parent}")
        if path.exists() and any(map(path.samefile, inputs)):
            raise ValueError(f"cannot write {path}: it is an input file")
