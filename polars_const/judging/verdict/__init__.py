"""What a report shows, in plain words, and whether that is good enough to ship."""

import polars as pl

from polars_const.judging.interval import CONFIDENCE
from polars_const.judging.verdict import findings
from polars_const.judging.verdict.gate import Gate
from polars_const.judging.verdict.result import Verdict
from polars_const.judging.verdict.rows import losing_segments, pooled_rows, with_interval
from polars_const.support.printable import inert

__all__ = ["Verdict", "verdict"]


def verdict(
    table: pl.DataFrame,
    min_skill: float = 0,
    confidence: float | None = CONFIDENCE,
    max_fallback: float = 0.5,
) -> Verdict:
    """Say whether each model of a `report` wins, where it loses, and whether all of them pass.

    To pass, a model must also be no worse than the constants, whatever rival is named. What cannot
    be judged fails.

    Args:
        table: A report, with its pooled rows.
        min_skill: The pooled skill that the lower end of every interval must be above.
        confidence: The level of the intervals. With None, the skill itself must reach `min_skill`.
        max_fallback: The largest share of rows that may take a parent's constant, and the largest
            that may lack the model's prediction.

    >>> import polars_const as const
    >>> test = pl.DataFrame({"y": [0, 4] * 10, "guess": [1, 4] * 10})
    >>> table = const.report(test, "y", "mae", pred="guess", train=pl.DataFrame({"y": [2]}))
    >>> print(verdict(table).findings[0])
    Under mae, 'guess' beats the global constant: skill +75.0% (95% interval +58.8% to +84.7%).
    >>> verdict(table).passed, verdict(table, min_skill=0.7).passed
    (True, False)
    """
    gate = Gate(min_skill, confidence, max_fallback)
    if not isinstance(table, pl.DataFrame) or not any(table.get_column("pooled", default=[])):
        raise ValueError("a verdict needs the frame that const.report gives, with its pooled rows")
    level = confidence or CONFIDENCE
    rows = with_interval(table, level)
    lost = losing_segments(rows, level)
    sentences = tuple(map(inert, findings.of(table, rows, lost, level)))
    failures = dict.fromkeys(inert(x) for row in pooled_rows(rows) for x in gate.failures(row))
    pooled = rows.filter("pooled").select(Verdict.COLUMNS)
    return Verdict(pooled, table[lost], sentences, tuple(failures), gate.requirement)
