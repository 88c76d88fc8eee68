"""What arrival delay should you expect on each route out of New York? It depends on the loss.

Polars and DuckDB each find the best constant per route, and the exact reference checks both.
"""

import duckdb
import polars as pl
from datasets import flights
from polars.testing import assert_frame_equal

import polars_const as const
from polars_const.validation import reference

data = flights().select(
    route=pl.format("{}-{}", "origin", "dest"), delay="arr_delay", recency=pl.col("month") / 12
)

in_polars = data.group_by("route").agg(
    flights=pl.len(),
    mse=const.best("delay", "mse"),
    mae=const.best("delay", "mae"),
    pinball_90=const.best("delay", "pinball", q=0.9),
    mae_recent=const.best("delay", "mae", weight="recency"),
    least_mae=const.score("delay", "mae"),
)

con = const.register(duckdb.connect())
in_duckdb = con.sql("""
    SELECT route, count(*) AS flights,
           const_best(delay, 'mse') AS mse,
           const_best(delay, 'mae') AS mae,
           const_best(delay, 'pinball', q := 0.9) AS pinball_90,
           const_best(delay, 'mae', weight := recency) AS mae_recent,
           const_score(delay, 'mae') AS least_mae
    FROM data GROUP BY route
""").pl()

# validation.cross_check makes this comparison in one call, on a sample of the routes.
rows = []
for route, delay, recency in data.group_by("route").all().iter_rows():
    plain, weighted = {"y": delay}, {"y": delay, "weight": recency}
    rows.append({
        "route": route,
        "flights": len(delay),
        "mse": reference.evaluate("best", "mse", {}, plain),
        "mae": reference.evaluate("best", "mae", {}, plain),
        "pinball_90": reference.evaluate("best", "pinball", {"q": 0.9}, plain),
        "mae_recent": reference.evaluate("best", "mae", {}, weighted),
        "least_mae": reference.evaluate("score", "mae", {}, plain),
    })  # fmt: skip
exact = pl.DataFrame(rows).sort("route")

print(f"Arrival delay in minutes: {len(data):,} flights on {len(exact)} routes out of New York.\n")
print("  mse         the best constant under squared error (the mean)")
print("  mae         under absolute error (the median)")
print("  pinball_90  when guessing too early costs nine times as much (the 90% quantile)")
print("  mae_recent  under absolute error, with later months weighted more")
print("  least_mae   the error that the median leaves: the score for a model to beat")

plain_tables = pl.Config(
    apply_on_context_enter=True,
    tbl_hide_dataframe_shape=True,
    tbl_hide_column_data_types=True,
    float_precision=2,
    tbl_formatting="NOTHING",
    tbl_cell_numeric_alignment="RIGHT",
)
for engine, result in [("Polars", in_polars), ("DuckDB", in_duckdb)]:
    print(f"\n{engine}, the five busiest routes:")
    with plain_tables:
        print(result.sort("flights", descending=True).head(5))
    assert_frame_equal(result.sort("route"), exact, check_dtypes=False, rel_tol=1e-9, abs_tol=1e-12)

# The whole query in one call groups once for all the losses, and is the fastest way.
losses = ["mse", "mae", const.loss("pinball", q=0.9)]
baselines = const.best_by(data, "delay", losses, by="route")
print("\nconst.best_by, the two busiest routes:")
with plain_tables:
    print(baselines.sort("rows", descending=True, maintain_order=True).head(2 * len(losses)))
found = baselines.pivot("loss", index="route", values="best").rename(
    {"pinball:q=0.9": "pinball_90"}
)
assert_frame_equal(found, exact.select(found.columns), rel_tol=1e-9, abs_tol=1e-12)

print(f"\nPolars and DuckDB both match the exact reference on all {len(exact)} routes.")
