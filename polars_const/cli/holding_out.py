"""From options to the rows that constants are fitted on: folds, a file or a saved Baseline."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl
from click import IntRange, option

import polars_const as const
from polars_const.cli.options import Columns, column
from polars_const.cli.reading import Dialect, Frame, Role, opened

if TYPE_CHECKING:
    from polars_const.baselines.holdout.folds import Forward


@dataclass(frozen=True)
class Folds:
    """Folds as the library takes them, and the column that they are made from, if any."""

    folds: "int | str | Forward"
    roles: list[Columns]

    @staticmethod
    def of(
        folds: str | None,
        forward: str | None,
        blocks: int | None,
        window: int | None,
        time_format: str | None,
    ) -> "Folds":
        if forward is not None:
            if folds is not None:
                raise ValueError("give --folds or --forward, not both; --blocks counts the blocks")
            return Folds(const.forward(forward, blocks, window), [(Role.TIME, [forward])])
        if (blocks, window, time_format) != (None, None, None):
            raise ValueError("--blocks, --window and --time-format need --forward")
        if folds is None or folds.isdecimal():
            return Folds(int(folds or 5), [])
        return Folds(folds, [(Role.KEY, [folds])])


def holds_out(command: Callable[..., None]) -> Callable[..., None]:
    """The options for folds, most of which reach the command as one `split`."""

    @option("--folds", metavar="N|COLUMN", help="How many folds, or which. Default: 5.")
    @option("--seed", metavar="N", type=IntRange(0), default=0, help="The seed of the folds.")
    @column("--forward", "Score each block of this time on earlier blocks only.")
    @option("--blocks", metavar="N", type=int, help="Blocks of time. Default: one for each value.")
    @option("--window", metavar="N", type=int, help="Fit on only the last N blocks.")
    @option("--time-format", metavar="FORMAT", help="Such as %d/%m/%Y. Default: ISO, or numbers.")
    @column("--cluster", "Rows that share a value, such as a day, err together.", multiple=True)
    @wraps(command)
    def with_split(**given: Any) -> None:
        own = {name: given.pop(name) for name in ("folds", "forward", "blocks", "window")}
        # The format stays, for `reads_files` below to put in the dialect.
        command(split=Folds.of(**own, time_format=given["time_format"]), **given)

    return with_split


def saved_baseline(train: str | None) -> "const.Baseline | None":
    """The Baseline in a file, if it is a Parquet file that `Baseline.save` marked as one."""
    from polars_const.baselines.saving import METADATA

    if train is None or not (path := Path(train).expanduser()).is_file():
        return None
    try:
        is_saved = METADATA in pl.read_parquet_metadata(path)
    except pl.exceptions.PolarsError:  # rows in another format
        return None
    return const.load(path) if is_saved else None


def saved_roles(saved: "const.Baseline | None") -> list[Columns]:
    """The columns that a saved Baseline predicts from."""
    if saved is None:
        return []
    keys = [(Role.KEY if isinstance(key, str) else Role.FEATURE, [str(key)]) for key in saved.by]
    return [*keys, (Role.NUMBER, [saved.offset])]


def read_training(
    stack: ExitStack,
    pattern: str,
    needed: Mapping[str, Role],
    wanted: Mapping[str, Role],
    dialect: Dialect,
) -> Frame:
    """The `needed` columns, and any `wanted` ones: the library says if it lacks one of those."""
    source = stack.enter_context(opened(pattern, needed, dialect))
    present = {*needed, *source.columns()}
    return source.read({name: role for name, role in wanted.items() if name in present})
