"""The `polars-const` program.

`commands.py` has the commands, and `options.py` their options. A command gets its tables from
`inputs.py`, which uses `reading/`, makes one call to the library, and hands the result to
`writing/`. This module turns the outcome into an exit status.
"""

import gc
import os
import signal
import sys
import traceback
from contextlib import suppress
from enum import IntEnum

import click

from polars_const.cli.commands import app
from polars_const.cli.messages import say
from polars_const.cli.program import FailedCheck

# Imports make many objects and no garbage, so Python need not look for any while they run.
_OBJECTS_BETWEEN_COLLECTIONS = 1_000_000


class Status(IntEnum):
    """The exit statuses. The last two are those that a shell gives for SIGINT and SIGPIPE."""

    SUCCESS = 0
    FAILED_CHECK = 1
    ERROR = 2
    INTERRUPTED = 130
    CLOSED_PIPE = 141


def run(arguments: list[str]) -> Status:
    """Run one command line, and give its exit status. Only a failed check gives 1."""
    try:
        app.main(arguments, prog_name="polars-const", standalone_mode=False)
    except FailedCheck:
        return Status.FAILED_CHECK
    except (click.Abort, KeyboardInterrupt):
        return Status.INTERRUPTED
    except SystemExit as stop:  # Click exits with 1 when its output is closed, as under `| head`
        return Status.CLOSED_PIPE if stop.code else Status.SUCCESS
    except BaseException as error:  # a panic in Polars is no Exception
        if str(error) == "Query interrupted":  # as DuckDB reports Ctrl-C
            return Status.INTERRUPTED
        with suppress(OSError):  # standard error may be closed too
            _explain(error)
        return Status.ERROR
    return Status.SUCCESS


def _explain(error: BaseException) -> None:
    """Print the cause of an error, with a traceback only in Python's development mode."""
    if isinstance(error, click.ClickException):
        error.show()
    elif sys.flags.dev_mode:
        traceback.print_exception(error)
    else:
        is_bad_input = isinstance(error, ValueError | OSError | ImportError)
        heading = "Error" if is_bad_input else type(error).__name__
        cause, _, _query_plan = str(error).partition("\n\n")  # Polars adds its plan
        say(f"{heading}: {cause}")


def main() -> None:
    """The entry point of the installed program."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # unwind, to remove temporary files
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads spin
    if not sys.flags.dev_mode:  # Arrow reports a row that is not UTF-8 this way, and then raises
        sys.unraisablehook = lambda _: None
    status = run(sys.argv[1:])
    gc.freeze()  # or the exit would search every imported object for garbage
    sys.exit(status)
