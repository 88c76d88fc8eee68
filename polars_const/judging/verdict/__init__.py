"""What a report shows, in plain words, and whether that is good enough to ship."""

from collections.abc import Iterable

import polars as pl

from polars_const.judging.interval import CONFIDENCE
from polars_const.judging.verdict.advice import advice_on
from polars_const.judging.verdict.findings import findings_of
from polars_const.judging.verdict.gate import Gate
from polars_const.judging.verdict.result import Verdict
from polars_const.judging.verdict.rows import pooled_rows, with_intervals
from polars_const.judging.verdict.segments import Segments, with_losers
from polars_const.support.printable import inert

__all__ = ["Verdict", "verdict"]


def verdict(
    table: pl.DataFrame,
    min_skill: float = 0,
    confidence: float | None = CONFIDENCE,
    max_fallback: float = 0.5,
    max_losers: int | None = None,
) -> Verdict:
    """Say whether each model of a `report` wins, where it loses, and whether all of them pass.

    Whatever rival is named, a model must also beat the better of the constants per `by` and the
    global constant. One fixed number never passes, and neither does what cannot be judged.

    Args:
        table: A report, with its pooled rows.
        min_skill: The pooled skill that the lower end of every interval must be above.
        confidence: The level of the intervals. With None, the skill itself must reach `min_skill`.
        max_fallback: The largest share of rows that may take a parent's constant, and the largest
            that may lack the model's prediction.
        max_losers: The most segments in which a model may lose by more than noise. With None,
            such segments are named, but fail no model.

    >>> import polars_const as const
    >>> test = pl.DataFrame({"y": [0, 4] * 10, "guess": [1, 4] * 10})
    >>> table = const.report(test, "y", "mae", pred="guess", train=pl.DataFrame({"y": [2]}))
    >>> print(verdict(table).findings[0])
    Under mae, 'guess' beats the global constant: skill +75.0% (95% interval +58.8% to +84.7%).
    >>> verdict(table).passed, verdict(table, min_skill=0.7).passed
    (True, False)
    """
    gate = Gate(
        min_skill=min_skill, confidence=confidence, max_fallback=max_fallback, max_losers=max_losers
    )
    if not isinstance(table, pl.DataFrame) or not any(table.get_column("pooled", default=[])):
        raise ValueError("a verdict needs the frame that const.report gives, with its pooled rows")
    if max_losers is not None and table.columns[0] == "pooled":
        raise ValueError("max_losers counts segments, so give segments to const.report")

    level = confidence or CONFIDENCE
    rows = with_losers(with_intervals(table, level), level)
    matches = [(row, Segments.of(table, rows, row.match)) for row in pooled_rows(rows)]
    failures = [failure for row, segments in matches for failure in gate.failures(row, segments)]
    losing_places = rows.filter("loses").sort("excess", descending=True, nulls_last=True)["place"]
    return Verdict(
        pooled=rows.filter("pooled").select(Verdict.COLUMNS),
        losers=table[losing_places],
        findings=tuple(map(inert, findings_of(matches, level))),
        failures=_each_once(failures),
        requirement=gate.requirement,
        advice=() if failures else _each_once(advice_on(matches, gate)),
    )


def _each_once(sentences: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(map(inert, sentences)))
