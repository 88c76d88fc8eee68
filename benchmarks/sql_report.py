"""const_report with a numeric prior, beside a query written by hand for the same figures."""

import math
from collections.abc import Iterator
from functools import partial
from itertools import product

from benchmarks.harness import ALLOWANCE, GROUP_COUNTS, Case, Jobs, Settings
from benchmarks.sql_macros import database, planning

ROWS = "SELECT g % 30 AS a, g // 30 AS b, (hash(w) % 5)::INT AS fold, y, pred FROM source"
VIEWS = """CREATE OR REPLACE TEMP VIEW earlier AS FROM t WHERE fold < 3;
    CREATE OR REPLACE TEMP VIEW later AS FROM t WHERE fold >= 3"""
OURS = """SELECT "rows", score, baseline_score, skill, skill_se, fallback_rows, missing_rows,
      skill_lower, skill_upper, passed
    FROM const_report({source}, y, '{loss}', pred, ['a', 'b'], prior := 50, {holding})"""

# It knows its keys, and that they are never null. It checks nothing.
BY_HAND = """
    WITH examples AS NOT MATERIALIZED ({examples}),
    top AS (SELECT served, {best} AS c FROM examples GROUP BY ALL),
    parents AS (SELECT served, a, {best} AS c, {size} AS n FROM examples GROUP BY ALL),
    groups AS (SELECT served, a, b, {best} AS c, {size} AS n FROM examples GROUP BY ALL),
    losses AS MATERIALIZED (
      SELECT {loss}(y - coalesce(pred, constant)) AS ours, {loss}(y - constant) AS theirs,
        {loss}(y - overall) AS plain, y, unseen, pred IS NULL AS missing
      FROM (
        SELECT y, pred, g.c IS NULL AS unseen, top.c AS overall,
          coalesce((p.n * p.c + 50 * top.c) / (p.n + 50), top.c) AS above,
          coalesce((g.n * g.c + 50 * above) / (g.n + 50), above) AS constant
        FROM ({tested}) JOIN top USING (served)
        LEFT JOIN parents p USING (served, a) LEFT JOIN groups g USING (served, a, b))),
    hindsight AS (SELECT {hindsight} AS fixed FROM losses),
    scores AS MATERIALIZED (
      SELECT count(*) AS n, avg(ours) AS score, avg(theirs) AS base, avg(plain) AS plain,
        min(y) < max(y) AS varied, count_if(unseen) AS unseen, count_if(missing) AS missing,
        {fixed} AS fixed
      FROM losses, hindsight),
    moves AS (
      SELECT sum(square(a - b)) AS gaps, sum(u * u) AS u2, sum(u * u * u) AS u3,
        sum(u * u * u * u) AS u4
      FROM (
        SELECT ours / score / n AS a, theirs / base / n AS b, (a - b) / (1 - (a + b) / 2) AS u
        FROM losses, scores)),
    noise AS (
      SELECT *, 1.959963984540054 AS z, least(n - 1, 2 / (u4 / u2 ^ 2 - 1 / n)) AS degrees,
        (4 * z ^ 6 + 63 * z ^ 4 + 360 * z ^ 2 + 945) / (10 * (z ^ 2 + 3)) AS second,
        z - (z ^ 3 + 3 * z) / (48 * (degrees - 0.5) ^ 2 + second) AS hill,
        sqrt(degrees * (exp(hill ^ 2 / (degrees - 0.5)) - 1)) AS t,
        (2 * z * z + 1) / 6 * u3 / u2 ^ 1.5 AS tail
      FROM scores, moves)
    SELECT n, score, base, 1 - score / base, score / base * sqrt(gaps * n / (n - 1)),
      unseen, missing, 1 - score / base * exp((t + greatest(tail, 0)) * sqrt(u2)) AS lower,
      1 - score / base / exp((t + greatest(-tail, 0)) * sqrt(u2)),
      lower > greatest(0, 1 - fixed / base) AND score <= plain AND varied
        AND greatest(unseen, missing) <= n / 2
    FROM noise"""
OTHER_FOLDS = "SELECT * FROM {} JOIN range(5) AS folds(served) ON fold <> served"
CELLS = "(SELECT a, b, fold, sum(y) AS y, count(*) AS n FROM {} GROUP BY ALL)"


def queries(loss: str, mode: str) -> tuple[str, str]:
    trained = mode == "train"
    rows = "earlier" if trained else "t"
    if loss == "mse":
        rows, parts = CELLS.format(rows), {"best": "sum(y) / sum(n)", "size": "sum(n)"}
    else:
        parts = {"best": "median(y)", "size": "count(*)"}
    row_loss = "square" if loss == "mse" else "abs"
    by_hand = BY_HAND.format(
        examples=f"SELECT *, 0 AS served FROM {rows}" if trained else OTHER_FOLDS.format(rows),
        tested="SELECT *, 0 AS served FROM later" if trained else "SELECT *, fold AS served FROM t",
        loss=row_loss,
        hindsight="max(NULL)" if trained else "avg(y)" if loss == "mse" else "median(y)",
        fixed="NULL::DOUBLE" if trained else f"avg({row_loss}(y - fixed))",
        **parts,
    )
    source, holding = ("'later'", "train := 'earlier'") if trained else ("'t'", "folds := fold")
    return OURS.format(source=source, loss=loss, holding=holding), by_hand


def jobs(settings: Settings, groups: int, loss: str, mode: str) -> Jobs:
    con = database(settings, groups, ROWS)[False]
    con.execute(f"{VIEWS}; CREATE OR REPLACE TEMP MACRO square(x) AS x * x").fetchall()
    ours, by_hand = queries(loss, mode)
    runs = [partial(lambda query: con.execute(query).fetchall(), x) for x in (ours, by_hand)]
    for mine, theirs in zip(*(run()[0] for run in runs), strict=True):
        assert math.isclose(mine, theirs, rel_tol=1e-9), (mine, theirs)
    return Jobs(*runs, planning=planning(con, ours))


def cases(settings: Settings) -> Iterator[Case]:
    for groups, loss, mode in product(GROUP_COUNTS, ("mse", "mae"), ("train", "folds")):
        name = f"sql report {loss}, {mode}, {groups:,} groups"
        prepare = partial(jobs, settings, groups, loss, mode)
        yield Case(name, prepare, "by hand", 2, 1, allowance=ALLOWANCE)
