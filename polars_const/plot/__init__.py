"""Charts of a report, a ranking, a loss and a leaf table: Altair charts, to show, change or save.

The user's labels enter a chart as values only: Vega would parse dots and brackets in a field name.
"""

from polars_const.support.extras import needing

with needing("plot"):
    from polars_const.plot.curves import loss_curve
    from polars_const.plot.rankings import keys
    from polars_const.plot.skills import skill
    from polars_const.plot.trees import leaves

__all__ = ["keys", "leaves", "loss_curve", "skill"]
