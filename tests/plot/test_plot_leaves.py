"""The chart of leaves tells those that are really off from those within noise."""

import io
import math

import polars as pl

import polars_const as const


def test_leaves_that_are_off_come_first_and_open_intervals_are_drawn_to_the_edge():
    table = pl.DataFrame(
        {
            "leaf": [0, 1, 2, 3],
            "regret": [9.0, 1.0, 5.0, 2.0],
            "best_lower": [-math.inf, 1.5, None, 1.8],
            "best_upper": [4.0, 2.5, None, math.inf],
        }
    ).with_columns(tree=0, rule=pl.lit("x > 0"), rows=1, weight=1.0, stored=1.0, best=2.0)
    chart = const.plot.leaves(table)
    assert chart.data["regret", "finding", "best_lower", "best_upper"].rows() == [
        (2, "off by more than noise", 1.8, 4),
        (1, "off by more than noise", 1.5, 2.5),
        (9, "within noise", 1, 4),
        (5, "no interval", None, None),
    ]
    chart.save(svg := io.StringIO(), format="svg")
    assert "2 of 3 leaves store a value outside the 95% interval" in svg.getvalue()
