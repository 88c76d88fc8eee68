"""The files that a command can save beside its result: a chart, and the verdict."""

import json
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from polars_const.cli.writing.results import write_text
from polars_const.support.files import replacing

if TYPE_CHECKING:
    from altair import TopLevelMixin

    from polars_const import Verdict

_CHART_FORMATS: dict[str, Literal["png", "svg", "pdf"]] = {
    ".png": "png",
    ".svg": "svg",
    ".pdf": "pdf",
}
_PIXELS_PER_POINT = 2  # sharp on a high-resolution screen


def check_chart(path: Path) -> None:
    """Refuse a chart that could not be saved, for its name or for lack of the extra `plot`."""
    if path.suffix.lower() not in _CHART_FORMATS:
        raise ValueError(f"--plot needs a .png, .svg or .pdf file, got {path}")
    import_module("polars_const.plot")


def save_chart(chart: "TopLevelMixin", path: Path) -> None:
    """Save a chart in the format that the extension names."""
    format = _CHART_FORMATS[path.suffix.lower()]
    with replacing(path) as draft:
        chart.save(draft, format=format, scale_factor=_PIXELS_PER_POINT)


def save_summary(verdict: "Verdict", path: Path) -> None:
    """Save a verdict as JSON if the name ends in .json, and otherwise as Markdown."""
    if path.suffix.lower() == ".json":
        text = json.dumps(verdict.to_dict(), indent=2)
    else:
        text = verdict.to_markdown()
    write_text([text.rstrip(), "\n"], path)
