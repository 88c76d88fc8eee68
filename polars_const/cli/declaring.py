"""An option is declared once, as a field of a dataclass. A command names those that it takes."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import Field, dataclass, field, fields
from typing import Any

import click


def option(
    help: str,
    *,
    metavar: str | None = None,
    default: object = None,
    type: "click.ParamType[Any] | None" = None,
) -> Any:
    """A field that is the option of its name: `time_format` is `--time-format`.

    A default of False makes a flag, and a default of () an option that can be repeated.
    A field that is declared without this function is an argument, such as FILE.
    """
    return field(default=default, metadata={"help": help, "metavar": metavar, "type": type})


@dataclass(frozen=True, kw_only=True)
class Usage:
    """The options of one command, by the names of their fields.

    Attributes:
        required: Those that must be given.
        optional: Those that may be given.
        only_once: Those that other commands can repeat, but this one cannot.
        helps: Help texts that fit this command better than the declared ones.
    """

    required: Sequence[str] = ()
    optional: Sequence[str] = ()
    only_once: Collection[str] = ()
    helps: Mapping[str, str] = field(default_factory=dict)


class Command(click.Command):
    """A command that takes some of the fields of the dataclass `declared` as its options."""

    def __init__(self, *arguments: Any, declared: type, usage: Usage, **settings: Any) -> None:
        super().__init__(*arguments, **settings)
        self._usage = usage
        declarations = {declaration.name: declaration for declaration in fields(declared)}
        for name in (*usage.required, *usage.optional):
            self.params.append(self._parameter(declarations[name]))

    def _parameter(self, declaration: Field[object]) -> click.Parameter:
        name = declaration.name
        is_required = name in self._usage.required
        if not declaration.metadata:
            return click.Argument([name], required=is_required)
        settings = dict(declaration.metadata)
        settings["help"] = self._usage.helps.get(name, settings["help"])
        if declaration.default is False:
            settings["is_flag"] = True
        if declaration.default == ():
            settings["multiple"] = True
            if name not in self._usage.only_once:
                settings["help"] += " Repeat for more."
        if not is_required:
            settings["default"] = declaration.default
        flag = "--" + name.replace("_", "-")
        return click.Option([flag], required=is_required, **settings)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Refuse a second value for an option that takes one. Click would keep the last."""
        parser = self.make_parser(ctx)
        _, _, given = parser.parse_args(args=list(args))
        for parameter in given:
            can_repeat = parameter.multiple and parameter.name not in self._usage.only_once
            if given.count(parameter) > 1 and not can_repeat:
                raise ValueError(f"{parameter.opts[0]} can be given only once")
        return super().parse_args(ctx, args)
