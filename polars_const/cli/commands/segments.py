"""`rank-keys` and `find-segments`: which columns matter, and where a model is off."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import polars as pl

import polars_const as const
from polars_const.cli import inputs
from polars_const.cli.declaring import Usage
from polars_const.cli.messages import say
from polars_const.cli.options import HOLDING_OUT, WRITING, Options
from polars_const.cli.program import command
from polars_const.cli.syntax import parse_keys
from polars_const.cli.writing.attachments import save_chart

if TYPE_CHECKING:
    from polars_const.tables.bins import Bins

_SHARED = ("key", "pred", "weight", "positive")
_CONSTANTS = ("by", "offset", "train", "train_sheet", *HOLDING_OUT)
_RANK_KEYS = Usage(
    required=["file", "target", "loss"],
    optional=[*_SHARED, *_CONSTANTS, "plot", *WRITING],
    only_once=["loss", "pred"],
    helps={
        "by": "A key that the constants have already. Each candidate is tried below it.",
        "train": "The rows to fit the constants on.",
    },
)
_FIND_SEGMENTS = Usage(
    required=["file", "target", "loss"],
    optional=[*_SHARED, "cluster", "depth", "top", *WRITING],
    only_once=["loss", "pred"],
)


@command(_RANK_KEYS)
def rank_keys(options: Options) -> None:
    """Rank columns by the held-out skill that they add.

    Each value of a column gets a constant.
    With --pred, the constants correct that model, so the ranking shows what the model has missed.
    Numbers and times with more than 20 values are binned.

    \b
    polars-const rank-keys flights.csv --target delay --loss mae --key carrier --key hour
    """
    destination = options.destination()
    [loss] = options.losses()
    fitting = options.fitting()
    tables = inputs.load(options, tries_keys=True)
    keys = _candidates(options, tables.rows)
    pred = options.only_pred()
    ranking = const.rank_keys(
        tables.rows, options.target, loss, keys, pred=pred, train=tables.train, **fitting
    )
    ranking = ranking.with_columns(loss=pl.lit(str(loss)))
    destination.write(ranking)
    if options.plot:
        save_chart(const.plot.keys(ranking), options.plot)


@command(_FIND_SEGMENTS)
def find_segments(options: Options) -> None:
    """Find the segments where a model is off, and by how much.

    Each segment comes with a SQL condition that selects its rows, the best correction for them,
    and the share of the model's loss that the correction removes. Without --pred, the model is the
    global constant.

    \b
    polars-const find-segments test.csv --target price --loss mae --pred model --key agent
    """
    destination = options.destination()
    [loss] = options.losses()
    rows = inputs.load(options, tries_keys=True).rows
    keys = _candidates(options, rows)
    segments = const.find_segments(
        rows,
        options.target,
        loss,
        keys,
        pred=options.only_pred(),
        weight=options.weight,
        cluster=options.cluster,
        depth=options.depth,
        top=options.top,
    )
    destination.write(segments)
    if segments.is_empty():
        say("No segment is off by more than chance allows.")


def _candidates(options: Options, rows: pl.LazyFrame) -> Sequence["str | Bins"]:
    """The keys to try: those of --key, or else every column that no other option names."""
    if options.key:
        return parse_keys(options.key)
    named = inputs.roles(options)
    return [name for name in rows.collect_schema() if name not in named]
