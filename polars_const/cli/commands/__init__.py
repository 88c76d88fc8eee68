"""The commands. Each reads its files, makes one call to the library, and writes the result.

Importing a module adds its commands to `app`. The docstring of a command is its help, in which
Click takes a line of just \\b to mean that the next lines are not to be wrapped.
"""

from polars_const.cli.commands import baselines, best, macros, report, segments, validate
from polars_const.cli.program import app

__all__ = ["app", "baselines", "best", "macros", "report", "segments", "validate"]
