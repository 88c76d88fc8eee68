"""As p grows, the best constant under the lp loss moves from the median to the midrange.

A larger p gives the worst errors more say. Flight delays have a long right tail, so the constant
passes the mean at p = 2 and ends up hours late.
"""

import math

import polars as pl
from datasets import flights

import polars_const as const

POWERS = [1, 1.25, 1.5, 2, 3, 5, 10, 30, 150, math.inf]
KNOWN_AS = {1: "median", 2: "mean", math.inf: "midrange"}

data = flights()
constants = [const.best("arr_delay", "lp", p=p).alias(f"{p:g}") for p in POWERS]
airports = data.group_by("origin").agg(constants).sort("origin")
table = airports.transpose(include_header=True, header_name="p", column_names="origin")
names = [KNOWN_AS.get(p, "") for p in POWERS]
table = table.with_columns(pl.Series("known as", names))

print(f"The best constant arrival delay in minutes, by airport, from {len(data):,} flights:")
with pl.Config(
    tbl_hide_dataframe_shape=True,
    tbl_hide_column_data_types=True,
    float_precision=1,
    tbl_formatting="NOTHING",
    tbl_cell_numeric_alignment="RIGHT",
):
    print(table)
