"""Every option of the commands, and the library's arguments that the options stand for."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypedDict, get_args

import click

import polars_const as const
from polars_const.cli.declaring import option
from polars_const.cli.reading.dialect import Dialect
from polars_const.cli.syntax import number_or_word, parse_keys, parse_list, parse_loss
from polars_const.cli.writing.results import Destination, Format

if TYPE_CHECKING:
    from polars_const.splits.scheme import Folds
    from polars_const.tables.rows import By

# The options that several commands take together.
READING = tuple(declaration.name for declaration in fields(Dialect))
WRITING = ("format", "output")
CROSSING = ("crossed", "no_interactions")
HOLDING_OUT = ("folds", "seed", "forward", "blocks", "window", "gap", "cluster")

_NEW_FILE = click.Path(dir_okay=False, readable=False, path_type=Path)
_DEFAULT_FOLDS = 5


class Fitting(TypedDict):
    """The keywords that `fit`, `report` and `rank_keys` share."""

    by: "By"
    weight: str | None
    offset: str | None
    folds: "Folds"
    cluster: Sequence[str]
    seed: int


@dataclass(frozen=True, kw_only=True)
class Options(Dialect):
    """What the user gave. An option that a command does not take has its default."""

    file: str = ""

    # The target, the loss and the models.
    target: str = option("The column that is predicted.", metavar="COLUMN")
    loss: Sequence[str] = option(
        "A loss, such as mae or pinball:q=0.9. The command `losses` lists them.",
        metavar="LOSS",
        default=(),
    )
    positive: str | None = option(
        "The label that counts as 1, where the target has two, such as Yes and No.", metavar="LABEL"
    )
    weight: str | None = option("The column of row weights, which are 0 or more.", metavar="COLUMN")
    pred: Sequence[str] = option("A column of a model's predictions.", metavar="COLUMN", default=())
    baseline: Sequence[str] = option(
        "A column of a rival forecast, to compare with in place of the constant.",
        metavar="COLUMN",
        default=(),
    )
    classes: Sequence[str] = option(
        "The labels whose probabilities a model gives, with one --pred column for each label.",
        metavar="A,B,...",
        default=(),
    )
    quantiles: Sequence[str] = option(
        "The levels whose quantiles a model gives, with one --pred column for each level. "
        "Use it with --loss pinball.",
        metavar="0.1,0.9,...",
        default=(),
    )
    missing: Literal["baseline", "skip"] = option(
        "For a row with no prediction: score the baseline's prediction (the default), or skip it.",
        default="baseline",
        type=click.Choice(["baseline", "skip"]),
    )

    # The constants.
    by: Sequence[str] = option(
        "A key: each of its values gets a constant. For ranges of a number, write hour:bins=10.",
        metavar="COLUMN",
        default=(),
    )
    crossed: bool = option(
        "Cross the --by keys: add up an effect for each key, instead of nesting the keys.",
        default=False,
    )
    no_interactions: bool = option(
        "With --crossed, fit an effect for each key alone, as in a tariff's relativities.",
        default=False,
    )
    offset: str | None = option(
        "A column on the link scale to fit on top of, such as the log of exposure.",
        metavar="COLUMN",
    )
    prior: str = option(
        "The weight at which a group counts as much as its parent; 0 turns blending off. "
        "Default: auto, which chooses it by held-out loss.",
        metavar="WEIGHT|auto",
        default="auto",
    )

    # Holding rows out.
    train: str | None = option(
        "The rows to fit the constants on, or a baseline that `fit` saved.", metavar="FILE"
    )
    train_sheet: str | None = option(
        "The sheet of the --train workbook. Default: that of --sheet.", metavar="NAME"
    )
    folds: str | None = option(
        "The number of cross-validation folds, or a column that names each row's fold. Default: 5.",
        metavar="N|COLUMN",
    )
    seed: int = option(
        "The seed that deals rows into folds. Default: 0.",
        metavar="N",
        default=0,
        type=click.IntRange(0),
    )
    forward: str | None = option(
        "A column of times. Each block of time gets constants from earlier blocks only.",
        metavar="COLUMN",
    )
    blocks: int | None = option(
        "With --forward, the number of blocks. Default: one for each time.",
        metavar="N",
        type=click.INT,
    )
    window: str | None = option(
        "With --forward, how many of the latest blocks to fit on: a number, or all. "
        "Default: auto, the window that did best on earlier blocks.",
        metavar="N|all|auto",
    )
    gap: int = option(
        "With --forward, leave out the N blocks just before each one.",
        metavar="N",
        default=0,
        type=click.INT,
    )
    cutoff: str | None = option(
        "For a backtest, the column of each forecast's origin. "
        "A row's constant is fitted on --train up to that time.",
        metavar="COLUMN",
    )
    cluster: Sequence[str] = option(
        "A column whose rows err together, such as the day.", metavar="COLUMN", default=()
    )

    # Segments.
    segment: Sequence[str] = option(
        "A column to split the report by. It takes bins, as --by does.",
        metavar="COLUMN",
        default=(),
    )
    key: Sequence[str] = option(
        "A column to try. Default: every column that no other option names.",
        metavar="COLUMN",
        default=(),
    )
    depth: int = option(
        "The most keys that one segment may combine. Default: 3.",
        metavar="N",
        default=3,
        type=click.INT,
    )
    top: int = option(
        "The most segments to list. Default: 10.", metavar="N", default=10, type=click.INT
    )

    # The gate.
    min_skill: float | None = option(
        "Gate: the skill that each model must be above, such as 0.05 for 5%. Default: 0.",
        metavar="SKILL",
        type=click.FLOAT,
    )
    confidence: str | None = option(
        "Gate: the level of the skill's interval, or none to gate on the skill itself. "
        "Default: 0.95.",
        metavar="LEVEL|none",
    )
    max_fallback: float | None = option(
        "Gate: the largest share of rows that may have an unseen key, or no prediction. "
        "Default: 0.5.",
        metavar="SHARE",
        type=click.FLOAT,
    )
    max_losers: int | None = option(
        "Gate: the most segments in which a model may lose. Default: no limit.",
        metavar="N",
        type=click.IntRange(0),
    )

    # The output.
    format: Format | None = option(
        "The format of the result. Default: by the extension of --output, or else a table.",
        type=click.Choice(get_args(Format)),
    )
    output: Path | None = option("The file to write. Default: standard output.", type=_NEW_FILE)
    summary: Path | None = option(
        "Save the verdict: as JSON if the name ends in .json, and otherwise as Markdown.",
        type=_NEW_FILE,
    )
    plot: Path | None = option("Save a chart of the skills: .png, .svg or .pdf.", type=_NEW_FILE)
    name: str = option(
        "The name of the added column. Default: constant.", metavar="NAME", default="constant"
    )
    sql: str | None = option(
        "Give the DuckDB query that applies the baseline to this table or view.", metavar="SOURCE"
    )
    temp: bool = option(
        "Make the macros temporary, so that the database stays as it is.", default=False
    )
    remove: bool = option("Print the script that removes the stored macros.", default=False)

    def destination(self) -> Destination:
        """Where the result goes. Ask before the work starts, since a bad choice is refused."""
        return Destination.choose(self.format, self.output)

    def levels(self) -> list[float]:
        """The levels of --quantiles."""
        try:
            return list(map(float, parse_list(self.quantiles)))
        except ValueError:
            raise ValueError("--quantiles takes numbers, such as 0.1,0.5,0.9") from None

    def losses(self) -> list["const.Loss"]:
        """The losses. With --quantiles, there is one for each level."""
        if not self.quantiles:
            return [parse_loss(text) for text in self.loss]
        if len(self.loss) > 1:
            raise ValueError("--quantiles takes one --loss, such as pinball")
        return [parse_loss(self.loss[0], q=level) for level in self.levels()]

    def held_out(self) -> "Folds":
        """The library's `folds`: a count, a column, or blocks of time."""
        if self.forward is not None:
            if self.folds is not None:
                raise ValueError("give --folds or --forward, not both; --blocks counts the blocks")
            words: dict[str, Literal["auto"] | None] = {"all": None, "auto": "auto"}
            given = "auto" if self.window is None else self.window
            window = number_or_word("--window", given, int, words)
            return const.forward(
                self.forward, blocks=self.blocks, window=window, gap=self.gap, cutoff=self.cutoff
            )
        if self.gap or any(value is not None for value in (self.blocks, self.window, self.cutoff)):
            raise ValueError("--blocks, --window, --gap and --cutoff need --forward")
        if self.folds is None:
            return _DEFAULT_FOLDS
        return int(self.folds) if self.folds.isdecimal() else self.folds

    def keys(self) -> "By":
        """The library's `by`."""
        keys = parse_keys(self.by)
        if self.crossed:
            return const.crossed(*keys, interactions=not self.no_interactions)
        if self.no_interactions:
            raise ValueError("--no-interactions needs --crossed")
        return keys or None

    def fitting(self) -> Fitting:
        """The keywords that `fit`, `report` and `rank_keys` share."""
        return Fitting(
            by=self.keys(),
            weight=self.weight,
            offset=self.offset,
            folds=self.held_out(),
            cluster=self.cluster,
            seed=self.seed,
        )

    def prior_weight(self) -> float | Literal["auto"]:
        """The library's `prior`."""
        words: dict[str, Literal["auto"]] = {"auto": "auto"}
        return number_or_word("--prior", self.prior, float, words)

    def level(self) -> float | None:
        """The library's `confidence`. It is None for "none", and where the option is not given."""
        if self.confidence is None:
            return None
        return number_or_word("--confidence", self.confidence, float, {"none": None})

    def gate(self) -> dict[str, Any]:
        """The limits for `verdict` that were given. With none, there is no gate."""
        limits = {
            "min_skill": self.min_skill,
            "max_fallback": self.max_fallback,
            "max_losers": self.max_losers,
        }
        given = {name: limit for name, limit in limits.items() if limit is not None}
        if self.confidence is None:
            return given
        return given | {"confidence": self.level()}

    def only_pred(self) -> str | None:
        """The --pred column of a command that takes at most one."""
        return self.pred[0] if self.pred else None
