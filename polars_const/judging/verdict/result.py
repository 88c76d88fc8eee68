"""A verdict as a value, and as text, Markdown or plain data to hand on."""

import math
import re
from dataclasses import dataclass
from typing import Any, ClassVar

import polars as pl

from polars_const.judging.verdict.words import signed
from polars_const.support.printable import inert

# What Markdown, HTML or a notebook's maths would obey.
_MARKUP = re.compile(
    r"""
    [\\`*\[\]<>&|~$@\#]
    | (?<![^\W_])_ | _(?![^\W_])  # an underscore, unless it is inside a word
    | :(?=//) | (?<=www)\.        # the start of a link
    """,
    re.VERBOSE,
)
# What would make a list, a rule or a block of code out of a list item's text.
_LIST_MARKUP = re.compile(r"^[-+= 0-9]")
# GitHub finds addresses and mentions in the decoded text, so an invisible mark must part them.
_WORD_JOINER = "&#8288;"
_MAX_INDENT = 4  # the spaces before the findings that name a segment

# The columns that are shown before the interval: names, and figures with their formats.
_NAMES = "model", "loss", "baseline"
_FIGURES = {"rows": ",", "score": ".4g", "baseline_score": ".4g", "skill": "+.1%"}


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Verdict:
    """The conclusions of a report. Print it to read them; it is true if it passed.

    Attributes:
        pooled: The main columns of the report's pooled rows, with the interval at its level.
        losers: The report's rows for the segments that lose by more than noise, costliest first.
        findings: Sentences on each model, and on the rows behind the figures.
        failures: A sentence for each reason not to pass.
        requirement: What passing takes, in words.
        advice: If it passed, a sentence for each call that would be a harder test.
    """

    COLUMNS: ClassVar = (
        *("model", "loss", "rows", "score", "baseline_score", "skill", "skill_se"),
        *("skill_lower", "skill_upper", "baseline"),
    )

    pooled: pl.DataFrame
    losers: pl.DataFrame
    findings: tuple[str, ...]
    failures: tuple[str, ...]
    requirement: str
    advice: tuple[str, ...] = ()

    @property
    def passed(self) -> bool:
        """Whether every model met the requirement."""
        return not self.failures

    @property
    def outcome(self) -> tuple[str, ...]:
        """The sentences that say whether it passed."""
        return self.failures or (f"Passed: {self.requirement}.",)

    def to_markdown(self) -> str:
        """The outcome, a table, the findings and any advice, to paste into a pull request."""
        outcome = [f"**{_escaped(sentence)}**" for sentence in self.outcome]
        header, *body = ([_escaped(cell) for cell in row] for row in self._cells())
        alignment = ["---"] * len(_NAMES) + ["---:"] * (len(header) - len(_NAMES))
        table = "\n".join(f"| {' | '.join(row)} |" for row in (header, alignment, *body))
        bullets = "\n".join(map(_list_item, (*self.findings, *self.advice)))
        return "\n\n".join([*outcome, table, bullets]) + "\n"

    def to_dict(self) -> dict[str, Any]:
        """`passed` and the attributes, as plain JSON values. An infinity or NaN is None."""
        return {
            "passed": self.passed,
            "requirement": self.requirement,
            "failures": [*self.failures],
            "findings": [*self.findings],
            "advice": [*self.advice],
            "pooled": _plain_rows(self.pooled),
            "losers": _plain_rows(self.losers),
        }

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        cells = self._cells()
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        table = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]
        advice = [f"  {sentence}" for sentence in self.advice]
        return "\n".join([*table, "", *self.findings, *self.outcome, *advice])

    _repr_markdown_ = to_markdown  # for notebooks

    def _cells(self) -> list[list[str]]:
        """The header and the rows of the table that is shown."""
        header = [*_NAMES, *_FIGURES, "interval"]
        return [header, *map(_shown, self.pooled.fill_nan(None).to_dicts())]


def _shown(row: dict[str, Any]) -> list[str]:
    """The cells of one pooled row."""
    cells = [inert(row[name]) for name in _NAMES]
    for name, style in _FIGURES.items():
        cells.append("" if row[name] is None else format(row[name], style))
    ends = [row["skill_lower"], row["skill_upper"]]
    interval = " to ".join(signed(end) for end in ends if end is not None)
    return [*cells, interval]


def _list_item(sentence: str) -> str:
    """A sentence as an item of a Markdown list, nested as deep as it is indented."""
    spaces = len(sentence) - len(sentence.lstrip(" "))
    indent = min(spaces, _MAX_INDENT)
    text = _LIST_MARKUP.sub(_reference, _escaped(sentence[indent:]))
    return f"{' ' * indent}- {text}"


def _escaped(text: str) -> str:
    """Text that stays text in Markdown: its markup becomes numeric character references."""
    return _MARKUP.sub(_reference, text)


def _reference(found: re.Match[str]) -> str:
    character = found[0]
    reference = f"&#{ord(character)};"
    return reference + _WORD_JOINER if character == "@" else reference


def _plain_rows(table: pl.DataFrame) -> list[dict[str, object]]:
    return [{name: _plain(value) for name, value in row.items()} for row in table.to_dicts()]


def _plain(value: object) -> object:
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, list):
        return [_plain(item) for item in value]
    return value if isinstance(value, int | str | None) else str(value)
