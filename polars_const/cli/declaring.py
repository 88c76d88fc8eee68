"""An option is declared once, as a field of a dataclass. A command names those that it takes."""

from dataclasses import field, fields
from typing import Any

import click


def option(help: str, metavar: str | None = None, default: Any = None, **settings: Any) -> Any:
    """A field that is the option of its name: `time_format` is `--time-format`.

    A default of False makes a flag, and a default of () an option that holds several values.
    """
    settings |= {"is_flag": True} if default is False else {"multiple": default == ()}
    return field(default=default, metadata={"help": help, "metavar": metavar, **settings})


class Command(click.Command):
    """A command with some of the `declared` options, named as in "file! loss!+ by+ weight".

    ! marks an option that is required, and + one that can be repeated. Any other is refused the
    second time, where Click would keep the last value.
    """

    def __init__(self, *args: Any, declared: type, takes: str, **settings: Any) -> None:
        super().__init__(*args, **settings)
        known = {each.name: each for each in fields(declared)}
        self.repeatable = {word.rstrip("!+") for word in takes.split() if "+" in word}
        for word in takes.split():
            each = known[word.rstrip("!+")]
            if not each.metadata:  # a plain field is an argument
                self.params.append(click.Argument([each.name], required="!" in word))
                continue
            own: dict[str, Any] = {"required": True} if "!" in word else {"default": each.default}
            own["help"] = each.metadata["help"] + (" Repeat for more." if "+" in word else "")
            flag = "--" + each.name.replace("_", "-")
            self.params.append(click.Option([flag], **each.metadata | own))

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        _, _, given = self.make_parser(ctx).parse_args(args=[*args])
        for parameter in given:
            if given.count(parameter) > 1 and parameter.name not in self.repeatable:
                raise ValueError(f"{parameter.opts[0]} can be given only once")
        return super().parse_args(ctx, args)
