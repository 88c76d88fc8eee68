"""The `polars-const` command."""

import signal
import sys

from polars.exceptions import PolarsError

from polars_const.cli.commands import app
from polars_const.cli.output import say


def run(arguments: list[str]) -> int:
    """Run a command. The status is 0, or 1 for a failed check, or 2 for bad input."""
    try:
        app(arguments, prog_name="polars-const")
    except SystemExit as stop:
        return int(stop.code or 0)
    except (ValueError, OSError, ImportError, PolarsError) as error:
        # After a blank line, Polars goes on to describe its query plan.
        say("Error: " + str(error).partition("\n\n")[0])
        return 2
    return 0


def main() -> None:
    """The entry point of the installed program."""
    if hasattr(signal, "SIGPIPE"):  # end quietly under `| head`, and not as a failed check
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # unwind, to remove temporary files
    sys.exit(run(sys.argv[1:]))
