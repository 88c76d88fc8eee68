"""The group of commands, and what all commands share."""

from collections.abc import Callable
from dataclasses import replace
from functools import wraps
from pathlib import Path
from typing import Any

import click

from polars_const.cli.declaring import Command, Usage
from polars_const.cli.options import READING, Options
from polars_const.cli.reading import files
from polars_const.cli.writing.attachments import check_chart

_ABOUT_FILES = (
    "FILE is CSV, TSV, JSON, Parquet, Arrow or xlsx. It may also be a folder or a quoted glob of "
    "such files, or - for standard input."
)
_ABOUT_STATUS = "The exit status is 0 for success, 1 for a failed check and 2 for an error."

app = click.Group(
    help="Find the best constant per group, for any loss, and whether a model beats it.",
    epilog=_ABOUT_STATUS,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)

Body = Callable[[Options], None]


class FailedCheck(Exception):
    """A command ran to its end, and the gate or the validation that it was asked for failed."""


def command(usage: Usage, *, reads_rows: bool = True) -> Callable[[Body], click.Command]:
    """Add a function to the program as a command. Its docstring is its help.

    Args:
        usage: The options that it takes.
        reads_rows: Whether its FILE holds rows, so that it also takes the options for reading.
    """
    epilog = None
    if reads_rows:
        usage = replace(usage, optional=[*usage.optional, *READING])
        epilog = f"{_ABOUT_FILES} {_ABOUT_STATUS}"

    def add(body: Body) -> click.Command:
        @wraps(body)
        def call(**given: Any) -> None:
            options = Options(**given)
            _check_outputs(options)
            body(options)

        return app.command(cls=Command, declared=Options, usage=usage, epilog=epilog)(call)

    return add


def _check_outputs(options: Options) -> None:
    """Refuse, before the work starts, a file that cannot or should not be written."""
    inputs: list[Path] = []
    for pattern in (options.file, options.train):
        if pattern and pattern != files.STANDARD_INPUT:
            inputs += files.find(pattern)
    outputs = {"--output": options.output, "--summary": options.summary, "--plot": options.plot}
    writers: dict[Path, str] = {}
    for flag, path in outputs.items():
        if path is None or path.is_char_device() or path.is_fifo():
            continue
        if not path.parent.is_dir():
            raise ValueError(f"cannot write {path}: there is no folder {path.parent}")
        if path.exists() and any(map(path.samefile, inputs)):
            raise ValueError(f"cannot write {path}: it is an input file")
        first_writer = writers.setdefault(path.resolve(), flag)
        if first_writer != flag:
            raise ValueError(f"{first_writer} and {flag} both name {path}. Give each its own file")
    if options.plot:
        check_chart(options.plot)
