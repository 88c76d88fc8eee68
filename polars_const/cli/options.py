"""The arguments that the commands share, and their help."""

import ast
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, fields
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, get_args

import click
from click import option

import polars_const as const
from polars_const.cli.output import Format
from polars_const.cli.reading import Dialect, InputFormat, Role, find

if TYPE_CHECKING:
    from polars_const.baselines.inputs.bins import Bins

Columns = tuple[Role, Iterable[str | None]]

Function = TypeVar("Function", bound=Callable[..., None])

FILE_HELP = (
    "FILE is CSV, TSV, JSON Lines, Parquet, Arrow or xlsx; a folder or quoted glob of them; "
    "or - for standard input."
)
LOSS_HELP = "A loss and its parameters, such as mae, pinball:q=0.9 or lp:p=3,q=0.8."
NEW_FILE = click.Path(dir_okay=False, readable=False, path_type=Path)


class Command(click.Command):
    """Refuses a second value for an option that takes one, where Click would keep the last."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        _, _, given = self.make_parser(ctx).parse_args(args=[*args])
        for parameter in given:
            if given.count(parameter) > 1 and not parameter.multiple:
                raise ValueError(f"{parameter.opts[0]} can be given only once")
        return super().parse_args(ctx, args)


def column(
    flag: str, help: str, multiple: bool = False, required: bool = False
) -> Callable[[Function], Function]:
    """An option that names a column."""
    return option(flag, metavar="COLUMN", help=help, multiple=multiple, required=required)


def target(required: bool = True) -> Callable[[Function], Function]:
    return column("--target", "The column to predict.", required=required)


def losses(required: bool = True) -> Callable[[Function], Function]:
    help = f"{LOSS_HELP} Repeat for more."
    return option("--loss", metavar="LOSS", help=help, multiple=True, required=required)


def by(command: Function) -> Function:
    help = "Fit a constant per value, or per range: hour:bins=10. Repeat for more keys."
    return column("--by", help, multiple=True)(command)


def weight(command: Function) -> Function:
    return column("--weight", "Row weights, 0 or more.")(command)


def writes_table(command: Function) -> Function:
    """The options `format` and `output`."""
    kinds, default = click.Choice(get_args(Format)), "by the extension of --output, or a table"
    command = option("--output", type=NEW_FILE, help="Write here, not to standard output.")(command)
    return option("--format", type=kinds, help=f"Default: {default}.")(command)


def reads_files(command: Callable[..., None]) -> Callable[..., None]:
    """The options for reading, which reach the command as one `dialect`."""

    @option("--null", metavar="TEXT", multiple=True, help="Text for null. Default: NA in numbers.")
    @option("--decimal-comma", is_flag=True, help="Read 1,5 as 1.5.")
    @option("--encoding", metavar="NAME", default="utf-8", help="Such as cp1252 or utf-16.")
    @option("--skip", metavar="N", type=click.IntRange(0), help="The lines above the header.")
    @option("--no-quotes", is_flag=True, help='Read " as plain text.')
    @option("--as-written", is_flag=True, help="Go on past doubtful text, such as a row of totals.")
    @option("--sheet", metavar="NAME", help="The sheet of a workbook.")
    @option(
        "--input-format",
        type=click.Choice(get_args(InputFormat)),
        help="Default: by the extension of FILE, or csv.",
    )
    @wraps(command)
    def with_dialect(**given: Any) -> None:
        own = {
            field.name: given.pop(field.name) for field in fields(Dialect) if field.name in given
        }
        command(dialect=Dialect(**own), **given)

    return with_dialect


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


def parse_keys(texts: Iterable[str]) -> Keys:
    """Column names, each of which may ask for bins: `hour:bins=10` or `hour:edges=6,12,18`."""
    found = Keys([], [], [])
    for text in dict.fromkeys(texts):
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
