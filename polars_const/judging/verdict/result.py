"""A verdict as a value, and as text, Markdown or plain data to hand on."""

import math
import re
from dataclasses import dataclass
from typing import Any, ClassVar

import polars as pl

from polars_const.support.printable import inert

# What Markdown, HTML or a notebook's maths would obey. An underscore inside a word is harmless.
_MARKUP = re.compile(r"[\\`*\[\]<>&|~$@#]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.")
# The columns that are shown before the interval: names, and figures with their formats.
_NAMES = "model", "loss", "baseline"
_FIGURES = {"rows": ",", "score": ".4g", "baseline_score": ".4g", "skill": "+.1%"}


@dataclass(frozen=True, repr=False, eq=False)
class Verdict:
    """The conclusions of a report. Print it to read them; it is true if it passed.

    Attributes:
        pooled: The main columns of the report's pooled rows, with the interval at its level.
        losers: The report's rows for the segments that lose by more than noise, costliest first.
        findings: Sentences on each model, and on the rows behind the figures.
        failures: A sentence for each reason not to pass.
        requirement: What passing takes, in words.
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

    @property
    def passed(self) -> bool:
        """Whether every model met the requirement."""
        return not self.failures

    @property
    def outcome(self) -> tuple[str, ...]:
        """The sentences that say whether it passed."""
        return self.failures or (f"Passed: {self.requirement}.",)

    def to_markdown(self) -> str:
        """The outcome, a table and the findings, to paste into a pull request."""
        cells = [[*map(_escaped, row)] for row in self._cells()]
        table = [cells[0], ["---"] * 3 + ["---:"] * 5, *cells[1:]]
        indented = ((x[: len(x) - len(x.lstrip(" "))], x.lstrip(" ")) for x in self.findings)
        outcome = (f"**{_escaped(sentence)}**" for sentence in self.outcome)
        rows = "\n".join(f"| {' | '.join(row)} |" for row in table)
        bullets = "\n".join(f"{indent}- {_escaped(sentence)}" for indent, sentence in indented)
        return "\n\n".join([*outcome, rows, bullets]) + "\n"

    def to_dict(self) -> dict[str, Any]:
        """`passed` and the attributes, as plain JSON values. An infinity or NaN is None."""
        return {
            "passed": self.passed,
            "requirement": self.requirement,
            "failures": [*self.failures],
            "findings": [*self.findings],
            "pooled": _plain_rows(self.pooled),
            "losers": _plain_rows(self.losers),
        }

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        cells = self._cells()
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        table = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)
        return "\n".join([*table, "", *self.findings, *self.outcome])

    _repr_markdown_ = to_markdown  # for notebooks

    def _cells(self) -> list[list[str]]:
        """The header and the rows of the table that is shown: three names, then five figures."""
        cells = [[*_NAMES, *_FIGURES, "interval"]]
        for row in self.pooled.fill_nan(None).to_dicts():
            figures = ("" if row[x] is None else format(row[x], _FIGURES[x]) for x in _FIGURES)
            ends = (f"{row[x]:+.1%}" for x in ("skill_lower", "skill_upper") if row[x] is not None)
            cells.append([*(inert(row[x]) for x in _NAMES), *figures, " to ".join(ends)])
        return cells


def _escaped(text: str) -> str:
    """Text that stays text in Markdown: its markup becomes numeric character references."""
    return _MARKUP.sub(lambda found: f"&#{ord(found[0])};", text)


def _plain_rows(table: pl.DataFrame) -> list[dict[str, object]]:
    return [{name: _plain(value) for name, value in row.items()} for row in table.to_dicts()]


def _plain(value: object) -> object:
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if isinstance(value, int | str | None) else str(value)
