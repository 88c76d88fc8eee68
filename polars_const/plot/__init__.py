"""Charts of a report, a ranking, a loss and a leaf table: Altair charts, to show, change or save.

The user's labels enter a chart as values only: Vega would parse dots and brackets in a field name.
"""

try:
    import altair  # noqa: F401
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        f'plots need {error.name}: run pip install ".[plot]" in the project folder', name=error.name
    ) from None

from polars_const.plot.curves import loss_curve
from polars_const.plot.skills import keys, skill
from polars_const.plot.trees import leaves

__all__ = ["keys", "leaves", "loss_curve", "skill"]
