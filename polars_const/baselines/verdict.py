"""What a report shows, in plain words, and whether that is good enough to ship."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, fields
from numbers import Real

import polars as pl

from polars_const.baselines.interval import CONFIDENCE, MIN_CLUSTERS, loses, margin
from polars_const.frames import pick
from polars_const.printable import inert

MAX_NAMED = 5
MAIN_COLUMNS = ("model", "loss", "rows", "score", "baseline_score", "skill", "skill_se")


@dataclass(frozen=True, repr=False, eq=False)
class Verdict:
    """The conclusions of a report. Print it to read them; it is true if it passed.

    Attributes:
        pooled: The main columns of the report's pooled rows.
        losers: The report's rows for the segments that lose by more than noise, costliest first.
        findings: Sentences on each model, and on the rows behind the figures.
        failures: A sentence for each reason not to pass.
        requirement: What passing takes, in words.
    """

    pooled: pl.DataFrame
    losers: pl.DataFrame
    findings: tuple[str, ...]
    failures: tuple[str, ...]
    requirement: str

    @property
    def passed(self) -> bool:
        """Whether every model met the requirement."""
        return not self.failures

    @property
    def outcome(self) -> tuple[str, ...]:
        """The sentences that say whether it passed."""
        return self.failures or (f"Passed: {self.requirement}.",)

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        shown = self.pooled.with_columns(pl.col(pl.String).map_elements(inert, pl.String))
        shown = shown.with_columns(pl.col(pl.Float64).round_sig_figs(4))
        with pl.Config(
            tbl_hide_dataframe_shape=True,
            tbl_hide_column_data_types=True,
            tbl_cell_numeric_alignment="RIGHT",
            tbl_rows=-1,
            tbl_cols=-1,
            tbl_width_chars=200,
        ):
            return "\n".join([str(shown), *self.findings, *self.outcome])


@dataclass(frozen=True)
class _Pooled:
    """A model's pooled row."""

    model: str
    loss: str
    baseline: str
    rows: int
    clusters: int
    baseline_score: float | None
    skill: float | None
    global_skill: float | None
    skipped_rows: int
    fallback_rows: int
    infinite_rows: int
    missing_rows: int
    margin: float | None

    @property
    def units(self) -> str:
        return "rows" if self.clusters == self.rows else "clusters"

    @property
    def is_absent(self) -> bool:
        """With no predictions, the baseline was compared with itself."""
        return self.skill == 0 and self.missing_rows == self.rows


def verdict(
    table: pl.DataFrame,
    min_skill: float = 0,
    confidence: float | None = None,
    max_fallback: float = 0.5,
) -> Verdict:
    """Say whether each model of a `report` wins, where it loses, and whether all of them pass.

    Args:
        table: A report, with its pooled rows.
        min_skill: The pooled skill that every model must reach.
        confidence: A level such as 0.95. The lower end of that interval must then reach
            `min_skill`. Without it, the skill itself must, and the sentences use 0.95.
        max_fallback: The largest share of rows that may have taken a parent's constant. Beyond
            it, the models have been compared with a weaker baseline than was asked for.

    >>> import polars_const as const
    >>> test = pl.DataFrame({"y": [0, 4] * 10, "guess": [1, 4] * 10})
    >>> table = const.report(test, "y", "mae", pred="guess", train=pl.DataFrame({"y": [2]}))
    >>> found = verdict(table, min_skill=0.7, confidence=0.95)
    >>> print(*found.findings, *found.failures)
    Under mae, 'guess' beats the global constant: skill +75.0% +/- 12.0% at 95% confidence.
    Failed: under mae, 'guess' may have a skill as low as 63%, short of 70%.
    >>> found.passed
    False
    """
    check_gate(min_skill, confidence, max_fallback)
    if not isinstance(table, pl.DataFrame) or not any(table.get_column("pooled", default=[])):
        raise ValueError("a verdict needs the frame that const.report gives, with its pooled rows")
    level = CONFIDENCE if confidence is None else confidence
    names = [field.name for field in fields(_Pooled) if field.name != "margin"]
    needed = {name: name for name in (*names, *MAIN_COLUMNS, "pooled", "excess")}
    rows = pick(table, needed).collect()
    pooled = rows.filter("pooled")
    models = [_Pooled(*row) for row in pooled.select(*names, margin(level)).rows()]

    lost = loses(table, level).arg_true()
    losers = table[lost.gather(rows["excess"][lost].arg_sort(descending=True, nulls_last=True))]
    findings = []
    for model in models:
        findings.append(_comparison(model, level))
        if (model.global_skill or 0) < 0 < (model.skill or 0):
            findings.append(
                f"  That is a weak baseline. Against the global constant, the skill is "
                f"{model.global_skill:+.1%}."
            )
        if model.missing_rows:
            findings.append(f"  Rows without its prediction: {model.missing_rows:,}.")
        own = (losers["model"] == model.model) & (losers["loss"] == model.loss)
        count = len(rows.filter(model=model.model, loss=model.loss, pooled=False))
        findings += _losing_segments(losers.filter(own), count)
    findings += _cautions(models, rows)

    failures = [text for m in models for text in _shortfall(m, min_skill, confidence)]
    share = max(model.fallback_rows / max(model.rows, 1) for model in models)
    if share > max_fallback:
        failures.append(
            f"Failed: {share:.1%} of the rows took a parent's constant, and the limit is "
            f"{100 * max_fallback:g}%."
        )
    sure = "" if confidence is None else f" at {100 * confidence:g}% confidence"
    return Verdict(
        pooled.select(MAIN_COLUMNS),
        losers,
        tuple(map(inert, findings)),
        tuple(map(inert, failures)),
        f"every skill reaches {100 * min_skill:g}%{sure}",
    )


def check_gate(
    min_skill: float = 0, confidence: float | None = None, max_fallback: float = 0
) -> None:
    """Refuse limits that mean nothing, such as a percentage in place of a share."""
    if not (isinstance(min_skill, Real) and min_skill <= 1):
        raise ValueError(f"min_skill must be at most 1, such as 0.05 for 5%, got {min_skill!r}")
    if confidence is not None and not (isinstance(confidence, Real) and 0.5 <= confidence < 1):
        raise ValueError(f"confidence must be in [0.5, 1), such as 0.95, got {confidence!r}")
    if not (isinstance(max_fallback, Real) and 0 <= max_fallback <= 1):
        raise ValueError(f"max_fallback must be a share in [0, 1], got {max_fallback!r}")


def _comparison(row: _Pooled, confidence: float) -> str:
    subject = f"Under {row.loss}, {row.model!r}"
    if row.skill is None or math.isnan(row.skill):
        cause = "a target or a prediction is NaN or infinite"
        cause = _why_null(row.rows, row.baseline_score) if row.skill is None else cause
        return f"{subject} has no skill figure against {row.baseline}: {cause}."
    if math.isinf(row.skill):
        return (
            f"{subject} loses to {row.baseline}: "
            f"its loss is infinite on {row.infinite_rows:,} of the rows."
        )
    if row.margin is None:
        cause = _why_no_interval(row)
        return f"{subject} has a skill of {row.skill:+.1%} against {row.baseline}, but {cause}."
    digits = min(6, max(1, -math.floor(math.log10(100 * row.margin)))) if row.margin else 1
    verb = "beats" if row.skill > 0 else "loses to"
    verb = verb if abs(row.skill) > row.margin else "cannot be told apart from"
    return (
        f"{subject} {verb} {row.baseline}: skill {row.skill:+.{digits}%} "
        f"+/- {row.margin:.{digits}%} at {100 * confidence:g}% confidence."
    )


def _why_null(rows: int, baseline_score: float | None) -> str:
    if not rows or baseline_score is None:
        return "no row is left to score"
    if math.isinf(baseline_score):
        return "the baseline's loss is infinite, as it rules out something that happened"
    return "the baseline makes no error"


def _why_no_interval(row: _Pooled) -> str:
    if row.clusters < MIN_CLUSTERS:
        return f"a claim takes {MIN_CLUSTERS} {row.units}, and it has {row.clusters}"
    return "its noise is unknown, as the score is no mean of rows"


def _losing_segments(losers: pl.DataFrame, count: int) -> Iterator[str]:
    if losers.is_empty():
        return
    yield f"  It loses beyond noise in {len(losers):,} of {count:,} segments, costliest first:"
    keys = losers.get_columns()[: losers.columns.index("pooled")]
    for i in range(min(len(losers), MAX_NAMED)):
        name = ", ".join(f"{key.name} = {_value(key[i])}" for key in keys)
        skill, excess, rows = (losers[column][i] for column in ("skill", "excess", "rows"))
        cost = "" if excess is None else f", excess loss {_amount(excess)}"
        yield f"    {name}: skill {skill:+.1%}{cost} on {rows:,} rows"
    if len(losers) > MAX_NAMED:
        yield f"    and {len(losers) - MAX_NAMED:,} more"


def _value(key: object) -> str:
    return "null" if key is None else repr(key) if isinstance(key, str) else str(key)


def _amount(number: float) -> str:
    return f"{number:,.0f}" if 100 <= number < 1e15 else f"{number:.3g}"


def _cautions(models: list[_Pooled], rows: pl.DataFrame) -> list[str]:
    """What a reader should know of the rows behind the figures."""
    segments = rows.filter(model=models[0].model, loss=models[0].loss, pooled=False)
    undefined = segments.filter(pl.col("skill").is_null()).select("rows", "baseline_score")
    few = segments.filter(pl.col("skill").is_not_null(), pl.col("clusters") < MIN_CLUSTERS)
    counts = {
        "Rows not scored": max(model.skipped_rows for model in models),
        "Rows of an unseen group, which took a parent's constant": max(
            model.fallback_rows for model in models
        ),
        f"Segments of fewer than {MIN_CLUSTERS} {models[0].units}, not judged": len(few),
        **Counter(f"Segments with no skill, as {_why_null(*row)}" for row in undefined.rows()),
    }
    return [f"{label}: {count:,}." for label, count in counts.items() if count]


def _shortfall(row: _Pooled, least: float, confidence: float | None) -> Iterator[str]:
    subject, goal = f"Failed: under {row.loss}, {row.model!r}", f"{100 * least:g}%"
    if row.skill is None or math.isnan(row.skill):
        yield f"{subject} has no skill figure."
    elif row.is_absent:
        yield f"{subject} has no predictions."
    elif row.skill < least:
        yield f"{subject} has a skill of {100 * row.skill:.3g}%, short of {goal}."
    elif confidence is None:
        return
    elif row.margin is None:
        yield f"{subject} has no lower bound: {_why_no_interval(row)}."
    elif (bound := row.skill - row.margin) < least:
        yield f"{subject} may have a skill as low as {100 * bound:.3g}%, short of {goal}."
