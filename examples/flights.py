"""What arrival delay should you expect on each route out of New York? It depends on the loss.

Polars and DuckDB each find the best constant per route, and the exact reference checks both.
"""

import duckdb
import polars as pl
from datasets import flights
from polars.testing import assert_frame_equal

import polars_const as const
from polars_const.validation import reference

LEGEND = """\
  mse         the best constant under squared error (the mean)
  mae         under absolute error (the median)
  pinball_90  when guessing too early costs nine times as much (the 90% quantile)
  mae_recent  under absolute error, with later months weighted more
  least_mae   the error that the median leaves: the score for a model to beat"""

pl.Config(
    tbl_hide_dataframe_shape=True,
    tbl_hide_column_data_types=True,
    float_precision=2,
    tbl_formatting="NOTHING",
    tbl_cell_numeric_alignment="RIGHT",
)

data = flights().select(
    route=pl.format("{}-{}", "origin", "dest"),
    delay="arr_delay",
    recency=pl.col("month") / 12,
)
route_count = data["route"].n_unique()
print(f"Arrival delay in minutes: {len(data):,} flights on {route_count} routes out of New York.\n")
print(LEGEND)

in_polars = data.group_by("route").agg(
    flights=pl.len(),
    mse=const.best("delay", "mse"),
    mae=const.best("delay", "mae"),
    pinball_90=const.best("delay", "pinball", q=0.9),
    mae_recent=const.best("delay", "mae", weight="recency"),
    least_mae=const.score("delay", "mae"),
)
print("\nPolars, the five busiest routes:")
print(in_polars.sort("flights", descending=True).head(5))

connection = const.register(duckdb.connect())
in_duckdb = connection.sql("""
    SELECT route, count(*) AS flights,
           const_best(delay, 'mse') AS mse,
           const_best(delay, 'mae') AS mae,
           const_best(delay, 'pinball', q := 0.9) AS pinball_90,
           const_best(delay, 'mae', weight := recency) AS mae_recent,
           const_score(delay, 'mae') AS least_mae
    FROM data GROUP BY route
""").pl()
print("\nDuckDB, the five busiest routes:")
print(in_duckdb.sort("flights", descending=True).head(5))

# The whole query in one call groups once for all the losses, and is the fastest way.
losses = ["mse", "mae", const.loss("pinball", q=0.9)]
baselines = const.best_by(data, "delay", losses, by="route")
busiest_first = baselines.sort("rows", descending=True, maintain_order=True)
print("\nconst.best_by, the two busiest routes:")
print(busiest_first.head(2 * len(losses)))


def exact_figures(route, delays, recencies):
    """The same figures for one route, from the slow and exact reference."""
    unweighted = {"y": delays}
    weighted = {"y": delays, "weight": recencies}
    return {
        "route": route,
        "flights": len(delays),
        "mse": reference.evaluate("best", "mse", {}, unweighted),
        "mae": reference.evaluate("best", "mae", {}, unweighted),
        "pinball_90": reference.evaluate("best", "pinball", {"q": 0.9}, unweighted),
        "mae_recent": reference.evaluate("best", "mae", {}, weighted),
        "least_mae": reference.evaluate("score", "mae", {}, unweighted),
    }


# validation.cross_check makes this comparison in one call, on a sample of the routes.
routes = data.group_by("route").agg(delays="delay", recencies="recency").sort("route")
exact = pl.DataFrame([exact_figures(**route) for route in routes.iter_rows(named=True)])
in_best_by = baselines.pivot("loss", index="route", values="best")
in_best_by = in_best_by.rename({"pinball:q=0.9": "pinball_90"})
for result in (in_polars, in_duckdb, in_best_by):
    expected = exact.select(result.columns)
    actual = result.sort("route")
    assert_frame_equal(actual, expected, check_dtypes=False, rel_tol=1e-9, abs_tol=1e-12)
print(f"\nPolars and DuckDB both match the exact reference on all {route_count} routes.")
