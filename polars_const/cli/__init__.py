"""The `polars-const` command."""

import gc
import os
import signal
import sys

import click

from polars_const.cli.commands import app
from polars_const.cli.output import say


def run(arguments: list[str]) -> int:
    """Run a command. The status is 0, or 1 for a failed check, or 2 for bad input."""
    try:
        app.main(arguments, prog_name="polars-const", standalone_mode=False)
    except click.ClickException as error:
        error.show()
        return 2
    except click.Abort:
        return 130
    except SystemExit as stop:
        return int(stop.code or 0)
    except Exception as error:  # left alone, Python would exit with 1, the status of a failed check
        if str(error) == "Query interrupted":  # as DuckDB reports Ctrl-C
            return 130
        if sys.flags.dev_mode:
            raise
        is_ours = isinstance(error, ValueError | OSError | ImportError)
        # After a blank line, Polars goes on to describe its query plan.
        say(f"{'Error' if is_ours else type(error).__name__}: " + str(error).partition("\n\n")[0])
        return 2
    return 0


def main() -> None:
    """The entry point of the installed program."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # unwind, to remove temporary files
    gc.set_threshold(1_000_000)  # imports make many objects, and no garbage
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads spin
    if not sys.flags.dev_mode:  # Arrow reports a row that is not UTF-8 this way, and then raises
        sys.unraisablehook = lambda _: None
    status = run(sys.argv[1:])
    gc.freeze()  # or the exit would search every imported object for garbage
    sys.exit(status)
