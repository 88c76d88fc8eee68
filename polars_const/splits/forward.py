"""The argument `folds=const.forward(...)`: folds that go forward in time."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any, Literal, TypeAlias

# Under most losses, each block or cutoff costs one more fit of a good part of the rows.
MAX_BLOCKS = 400
# Means and quantiles of nested keys are not fitted afresh for each cutoff, so they take more.
MAX_CUTOFFS = 5000

Window: TypeAlias = int | Literal["auto"] | None


@dataclass(frozen=True)
class Forward:
    """Folds that go forward in time. `const.forward` makes them, and explains the fields."""

    time: str
    blocks: int | None
    window: Window
    gap: int = 0  # a pickle of 0.2.0 has neither of these fields, and so takes their defaults
    cutoff: str | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle as a call of `polars_const.forward`, which later releases will still have."""
        return forward, (self.time, self.blocks, self.window, self.gap, self.cutoff)


def forward(
    time: str,
    blocks: int | None = None,
    window: Window = "auto",
    gap: int = 0,
    cutoff: str | None = None,
) -> Forward:
    """Folds for a forecast: each block of time gets constants fitted on earlier blocks only.

    Args:
        time: A column of numbers, dates or times, or an Enum. Each value is a block, up to 400.
        blocks: Make this many blocks instead, of about equal rows. A value is never split.
        window: How many of the latest blocks to fit on, or None for all history. With "auto",
            each block takes the window (1, 2, 4 and so on, or all) that did best before it.
        gap: Leave out this many blocks just before each one, whose outcomes are not yet known.
        cutoff: For a backtest, the column of each forecast's origin. A row's constant is then
            fitted on the rows of `train` whose time is at or before its cutoff, and a window
            counts the distinct times of `train`.

    >>> import polars as pl, polars_const as const
    >>> data = pl.DataFrame({"year": [1, 1, 2, 3], "sales": [1, 3, 8, 20]})
    >>> const.out_of_fold(data, "sales", "mse", folds=forward("year", window=None)).to_list()
    [None, None, 2.0, 4.0]
    >>> const.out_of_fold(data, "sales", "mse", folds=forward("year", window=1)).to_list()
    [None, None, 2.0, 8.0]
    """
    if not (isinstance(time, str) and isinstance(cutoff, str | None)):
        raise ValueError(f"forward takes the names of columns, got {time!r} and {cutoff!r}")
    if blocks is not None:
        blocks = _count("blocks", blocks, least=2)
    if window is not None and window != "auto":
        if not (isinstance(window, Integral) and window >= 1):
            raise ValueError(f'window must be a count from 1, None or "auto", got {window!r}')
        window = int(window)
    gap = _count("gap", gap or 0, least=0)
    if cutoff is not None and (blocks or gap):
        raise ValueError("the cutoffs say what is fitted on, so leave out blocks and gap")
    return Forward(time=time, blocks=blocks, window=window, gap=gap, cutoff=cutoff)


# A pickle names a function by its module. With this, it holds only the public name.
forward.__module__ = "polars_const"
__test__ = {"forward": forward}  # or doctest would take the function for another module's


def _count(name: str, value: object, *, least: int) -> int:
    """An argument that counts blocks, as Python's own integer."""
    if isinstance(value, Integral) and least <= int(value) <= MAX_BLOCKS:
        return int(value)
    raise ValueError(f"{name} must be a count from {least} to {MAX_BLOCKS}, got {value!r}")
