"""Every option of the commands, and the library's arguments that they stand for."""

import ast
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, get_args

import click
import polars as pl

import polars_const as const
from polars_const.cli.declaring import option
from polars_const.cli.output import Format
from polars_const.cli.reading.dialect import Dialect
from polars_const.cli.reading.values import read_as

if TYPE_CHECKING:
    from polars_const.splits.scheme import Folds
    from polars_const.tables.bins import Bins

NEW_FILE = click.Path(dir_okay=False, readable=False, path_type=Path)

# The options that several commands take together.
READING = "null+ decimal_comma time_format encoding skip no_quotes as_written sheet input_format"
WRITING = "format output"
HOLDING_OUT = "folds seed forward blocks window gap cluster+"


@dataclass(frozen=True)
class Options(Dialect):
    """What the user gave. An option that a command does not take has its default."""

    file: str = ""  # an argument, not an option
    target: str = option("The column to predict.", "COLUMN")
    loss: Sequence[str] = option("A loss, such as mae, pinball:q=0.9 or lp:p=3,q=0.8.", "LOSS", ())
    pred: Sequence[str] = option("A model's predictions.", "COLUMN", ())
    classes: Sequence[str] = option("The label of each --pred probability.", "A,B,...", ())
    missing: Literal["baseline", "skip"] = option(
        "Where a prediction is null: score the baseline's (the default), or skip the row.",
        default="baseline",
        type=click.Choice(["baseline", "skip"]),
    )
    by: Sequence[str] = option("A constant per value, or per range: hour:bins=10.", "COLUMN", ())
    crossed: bool = option("Cross the --by keys, rather than nest them.", default=False)
    key: Sequence[str] = option("A candidate. Default: every other column.", "COLUMN", ())
    weight: str | None = option("Row weights, 0 or more.", "COLUMN")
    offset: str | None = option("Fit on top of this, such as the log of exposure.", "COLUMN")
    prior: float | None = option("A parent's weight in a group. Default: tuned.", type=float)
    baseline: Sequence[str] = option("Compare with this forecast, not the constant.", "COLUMN", ())
    train: str | None = option("The rows to fit on, or a baseline that fit saved.", "FILE")
    train_sheet: str | None = option("The sheet of --train. Default: --sheet.", "NAME")
    folds: str | None = option("How many folds, or which. Default: 5.", "N|COLUMN")
    seed: int = option("The seed of the folds.", "N", 0, type=click.IntRange(0))
    forward: str | None = option("Score each block of this time on earlier blocks only.", "COLUMN")
    blocks: int | None = option("Blocks of time. Default: one for each value.", "N", type=int)
    window: int | None = option("Fit on only the last N blocks.", "N", type=int)
    gap: int = option("Leave out the N blocks just before each one.", "N", 0)
    cutoff: str | None = option("A backtest: fit on --train up to each row's cutoff.", "COLUMN")
    cluster: Sequence[str] = option("Rows with one value, such as a day, err alike.", "COLUMN", ())
    segment: Sequence[str] = option("Also report each value or range, as in --by.", "COLUMN", ())
    min_skill: float | None = option("Exit with 1 unless each skill is above this.", type=float)
    confidence: str | None = option("The level of the gate's interval. Default: 0.95.", "P|none")
    max_fallback: float | None = option("The largest share of unseen groups to pass.", type=float)
    summary: Path | None = option("Save the verdict as Markdown, or as .json.", type=NEW_FILE)
    plot: Path | None = option("Chart the skills: .png, .svg or .pdf.", type=NEW_FILE)
    format: Format | None = option(
        "Default: by the extension of --output, or a table.", type=click.Choice(get_args(Format))
    )
    output: Path | None = option("The file to write.", type=NEW_FILE)
    temp: bool = option("Macros for one session, which leave the database alone.", default=False)
    remove: bool = option("The script that removes the stored macros.", default=False)

    @property
    def losses(self) -> list["const.Loss"]:
        return [parse_loss(text) for text in self.loss]

    @property
    def held_out(self) -> "Folds":
        """The library's `folds`: a count, a column or blocks of time."""
        if self.forward is not None:
            if self.folds is not None:
                raise ValueError("give --folds or --forward, not both; --blocks counts the blocks")
            return const.forward(self.forward, self.blocks, self.window, self.gap, self.cutoff)
        if (self.blocks, self.window, self.gap, self.cutoff) != (None, None, 0, None):
            raise ValueError("--blocks, --window, --gap and --cutoff need --forward")
        folds = self.folds or "5"
        return int(folds) if folds.isdecimal() else folds

    @property
    def fitting(self) -> dict[str, Any]:
        """The keywords that `fit`, `report` and `rank_keys` share."""
        keys = parse_keys(self.by)
        return {
            "by": const.crossed(*keys) if self.crossed else keys or None,
            "weight": self.weight,
            "offset": self.offset,
            "folds": self.held_out,
            "cluster": self.cluster,
            "seed": self.seed,
        }

    @property
    def blending(self) -> float | Literal["auto"]:
        """The library's `prior`."""
        return "auto" if self.prior is None else self.prior

    @property
    def gate(self) -> dict[str, Any]:
        """The limits that were given for `verdict`. With none, there is no gate."""
        limits = {"min_skill": self.min_skill, "max_fallback": self.max_fallback}
        given: dict[str, Any] = {name: x for name, x in limits.items() if x is not None}
        if (level := self.confidence) is not None:
            given["confidence"] = None if level.lower() == "none" else click.FLOAT(level)
        return given

    @property
    def paired_losses(self) -> dict[str, Any]:
        """The `loss` of `report`. Losses that differ only in q, one per model, are a list of q."""
        first, *_ = losses = self.losses
        levels = [loss.params.get("q") for loss in losses]
        others = [(loss.name, loss.params | {"q": None}) for loss in losses]
        alike = others.count(others[0]) == len(others)
        if alike and None not in levels and len(losses) == len(self.pred) == len({*self.pred}) > 1:
            return {"loss": first.name, **first.params, "q": levels}
        return {"loss": losses}

    def models(self, label_type: pl.DataType) -> dict[str, Any]:
        """The `pred` and `classes` of `report`. Each run of a column per class is one model."""
        if not self.classes:
            return {"pred": [*self.pred] or None}
        spelt = self.classes[0].split(",") if len(self.classes) == 1 else self.classes
        if not self.pred or len(self.pred) % len(spelt):
            raise ValueError(f"--classes needs a --pred for each of its {len(spelt)} labels")
        labels = read_as(label_type, self.target, pl.Series(spelt), self).to_list()
        runs = ([*self.pred[i : i + len(spelt)]] for i in range(0, len(self.pred), len(spelt)))
        return {"pred": {", ".join(run): run for run in runs}, "classes": labels}


def parse_keys(texts: Sequence[str]) -> list["str | Bins"]:
    """Column names, each of which may ask for bins: `hour:bins=10` or `hour:edges=6,12,18`."""
    return [_key(text) for text in dict.fromkeys(texts)]


def _key(text: str) -> "str | Bins":
    if not (asked := re.fullmatch(r"(.*):(bins|edges)=(.*)", text, re.S)):
        return text
    name, kind, given = asked.groups()
    try:
        bins = int(given) if kind == "bins" else [float(edge) for edge in given.split(",")]
    except ValueError:
        forms = f"{name}:bins=10 or {name}:edges=6,12,18"
        raise ValueError(f"cannot read the bins {text!r}; write them like {forms}") from None
    return const.bins(name, bins)


def parse_loss(text: str) -> "const.Loss":
    """A loss from its printed form.

    >>> parse_loss("lp:p=inf,q=0.9").params
    {'p': inf, 'q': 0.9}
    """
    name, _, given = text.partition(":")
    try:
        call = ast.parse(f"loss({given})", mode="eval").body
        if not isinstance(call, ast.Call) or call.args:
            raise SyntaxError
        params = {str(keyword.arg): _literal(keyword.value) for keyword in call.keywords}
        if len(params) < len(call.keywords):
            raise SyntaxError
    except (SyntaxError, ValueError, TypeError):
        raise ValueError(f"cannot read the loss {text!r}; write it like pinball:q=0.9") from None
    return const.loss(name.strip(), **params)


def _literal(node: ast.expr) -> Any:
    return float(node.id) if isinstance(node, ast.Name) else ast.literal_eval(node)
