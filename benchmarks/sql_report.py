"""const_report, const_fit and const_predict, beside queries written by hand for the same figures.

What nobody would write by hand, the automatic prior and window, is timed beside a given one.
"""

import math
from collections.abc import Iterator
from functools import partial
from itertools import product

from benchmarks.harness import ALLOWANCE, GROUP_COUNTS, Case, Jobs, Settings
from benchmarks.sql_macros import database, planning

ROWS = """SELECT g % 30 AS a, g // 30 AS b, (hash(w) % 5)::INT AS fold, y, pred,
    (hash(y) % 12)::INT AS month FROM source"""
SETUP = """
    CREATE OR REPLACE TEMP VIEW earlier AS FROM t WHERE fold < 3;
    CREATE OR REPLACE TEMP VIEW later AS FROM t WHERE fold >= 3;
    CREATE TABLE IF NOT EXISTS base AS FROM const_fit('earlier', y, 'mse', ['a', 'b'], prior := 50);
    CREATE OR REPLACE TEMP MACRO square(x) AS x * x"""
BEST = {"mse": "avg(y)", "mae": "median(y)"}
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
        {loss}(y - overall) AS global, y, unseen, pred IS NULL AS missing
      FROM (
        SELECT y, pred, g.c IS NULL AS unseen, top.c AS overall,
          coalesce((p.n * p.c + 50 * top.c) / (p.n + 50), top.c) AS above,
          coalesce((g.n * g.c + 50 * above) / (g.n + 50), above) AS constant
        FROM ({tested}) JOIN top USING (served)
        LEFT JOIN parents p USING (served, a) LEFT JOIN groups g USING (served, a, b))),
    hindsight AS (SELECT {hindsight} AS fixed FROM losses),
    scores AS MATERIALIZED (
      SELECT count(*) AS n, avg(ours) AS score, avg(theirs) AS base, avg(global) AS plain,
        min(y) < max(y) AS varied, count_if(unseen) AS unseen, count_if(missing) AS missing,
        {fixed} AS fixed
      FROM losses, hindsight),
    shown AS MATERIALIZED ({shown}),
    hurdle AS ({hurdle})
    SELECT n, score, base, 1 - score / base, score / base * sqrt(gaps * n / (n - 1)),
      unseen, missing, lower, upper,
      lower > 0 AND varied AND greatest(unseen, missing) <= n / 2
        AND coalesce((SELECT lower FROM hurdle), lower)
          > greatest(0, 1 - fixed / least(base, plain))
    FROM shown"""
# The interval against the `rival` loss of each row, whose mean is `rival_score`.
INTERVAL = """
    SELECT *, 1.959963984540054 AS z, least(n - 1, 2 / (u4 / u2 ^ 2 - 1 / n)) AS degrees,
      (4 * z ^ 6 + 63 * z ^ 4 + 360 * z ^ 2 + 945) / (10 * (z ^ 2 + 3)) AS second,
      z - (z ^ 3 + 3 * z) / (48 * (degrees - 0.5) ^ 2 + second) AS hill,
      sqrt(degrees * (exp(hill ^ 2 / (degrees - 0.5)) - 1)) AS t,
      (2 * z * z + 1) / 6 * u3 / u2 ^ 1.5 AS tail,
      1 - score / {rival_score} * exp((t + greatest(tail, 0)) * sqrt(u2)) AS lower,
      1 - score / {rival_score} / exp((t + greatest(-tail, 0)) * sqrt(u2)) AS upper
    FROM scores, (
      SELECT sum(square(a - b)) AS gaps, sum(u * u) AS u2, sum(u * u * u) AS u3,
        sum(u * u * u * u) AS u4
      FROM (
        SELECT ours / score / n AS a, {rival} / {rival_score} / n AS b,
          (a - b) / (1 - (a + b) / 2) AS u
        FROM losses, (FROM scores WHERE {needed})))"""
FIT_BY_HAND = """
    WITH top AS (SELECT {best} AS c FROM t),
    parents AS (
      SELECT a, (n * own + 50 * c) / (n + 50) AS c
      FROM (SELECT a, {best} AS own, count(*) AS n FROM t GROUP BY a), top),
    groups AS (
      SELECT a, b, (n * own + 50 * c) / (n + 50) AS c
      FROM (SELECT a, b, {best} AS own, count(*) AS n FROM t GROUP BY a, b) JOIN parents USING (a))
    SELECT sum(c) FROM (FROM top UNION ALL SELECT c FROM parents UNION ALL SELECT c FROM groups)"""
PREDICT_BY_HAND = """
    SELECT sum(y - coalesce(own.constant, parent.constant, top.constant))
    FROM t LEFT JOIN (FROM base WHERE level = 2) own USING (a, b)
      LEFT JOIN (FROM base WHERE level = 1) parent USING (a), (FROM base WHERE level = 0) top"""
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
        hindsight="max(NULL)" if trained else BEST[loss],
        fixed="NULL::DOUBLE" if trained else f"avg({row_loss}(y - fixed))",
        shown=INTERVAL.format(rival="theirs", rival_score="base", needed="true"),
        hurdle=INTERVAL.format(rival="global", rival_score="plain", needed="plain < base"),
        **parts,
    )
    source, holding = ("'later'", "train := 'earlier'") if trained else ("'t'", "folds := fold")
    return OURS.format(source=source, loss=loss, holding=holding), by_hand


def fit_query(loss: str, prior: str) -> str:
    return f"SELECT sum(constant) FROM const_fit('t', y, '{loss}', ['a', 'b'], prior := {prior})"


def forward_query(loss: str, window: str) -> str:
    return f"""SELECT skill FROM const_report('t', y, '{loss}', pred, ['a', 'b'], prior := 50,
        folds := month, forward := true, "window" := {window})"""


def jobs(settings: Settings, groups: int, ours: str, peer: str, *, same: bool = True) -> Jobs:
    """Two queries on the shared rows. If they are to be the `same`, their figures are compared."""
    con = database(settings, groups, ROWS)[False]
    con.execute(SETUP).fetchall()

    def figures(query: str) -> tuple:
        return con.execute(query).fetchall()[0]

    if same:
        for mine, theirs in zip(figures(ours), figures(peer), strict=True):
            assert math.isclose(mine, theirs, rel_tol=1e-9), (mine, theirs)
    return Jobs(partial(figures, ours), partial(figures, peer), planning=planning(con, ours))


def cases(settings: Settings) -> Iterator[Case]:
    for groups in GROUP_COUNTS:
        size = f"{groups:,} groups"
        on_rows = partial(jobs, settings, groups)
        for loss, mode in product(BEST, ("train", "folds")):
            prepare = partial(on_rows, *queries(loss, mode))
            name = f"sql report {loss}, {mode}, {size}"
            yield Case(name, prepare, "by hand", must=2, aim=1, allowance=ALLOWANCE)
        for loss, best in BEST.items():
            given = fit_query(loss, "50")
            prepare = partial(on_rows, given, FIT_BY_HAND.format(best=best))
            yield Case(f"sql fit {loss}, {size}", prepare, "by hand")
            prepare = partial(on_rows, fit_query(loss, "'auto'"), given, same=False)
            yield Case(f"sql fit {loss}, automatic prior, {size}", prepare, "a given prior")
            windows = forward_query(loss, "'auto'"), forward_query(loss, "NULL")
            name = f"sql report {loss}, automatic window, 12 blocks, {size}"
            yield Case(name, partial(on_rows, *windows, same=False), "all history", must=5, aim=2)
        served = "SELECT sum(y - constant) FROM const_predict('t', 'base', ['a', 'b'])"
        yield Case(f"sql predict, {size}", partial(on_rows, served, PREDICT_BY_HAND), "by hand")
