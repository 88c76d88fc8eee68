"""From options to the tables that the library takes: which columns to read, and as what."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import polars as pl

import polars_const as const
from polars_const.cli.options import Options, parse_keys
from polars_const.cli.reading.dialect import Role
from polars_const.cli.reading.matching import read
from polars_const.cli.reading.source import Source


def load(
    options: Options, rest: Role | None = None, fits_on_pred: bool = False
) -> tuple[pl.LazyFrame, "pl.LazyFrame | const.Baseline | None"]:
    """The rows of FILE, and the rows or the Baseline of --train.

    Args:
        options: They name the columns to read.
        rest: The role of all other columns, if those are to be read too.
        fits_on_pred: The training rows need the predictions as well.
    """
    saved = saved_baseline(options.train)
    source = Source(options.file, roles(options, saved), options, rest=rest)
    if options.train is None or saved is not None:
        return read([source], _fitted_values(saved) if saved else {})[0], saved
    pred = options.pred if fits_on_pred else ()
    fitting = replace(options, pred=pred, baseline=(), segment=(), cutoff=None)
    asked = roles(fitting) | {k: v for k, v in source.roles.items() if k not in source.asked}
    # The library says when it cannot do without one of these.
    optional = {options.folds, options.forward, *options.cluster}
    dialect = replace(options, sheet=options.train_sheet or options.sheet)
    training = Source(options.train, asked, dialect, optional)
    if source.origins & training.origins and options.cutoff is None:
        raise ValueError(
            "--train holds the very rows that are scored. Leave it out to fit out of fold, "
            "or name another file, or another sheet with --train-sheet"
        )
    rows, train = read([source, training], {})
    return rows, train


def saved_baseline(train: str | None) -> "const.Baseline | None":
    """The Baseline in a file, if it is a Parquet file that `Baseline.save` marked as one."""
    if train is None or not (path := Path(train).expanduser()).is_file():
        return None
    try:
        is_saved = "polars_const" in pl.read_parquet_metadata(path)
    except pl.exceptions.PolarsError:  # rows in another format
        return None
    return const.load(path) if is_saved else None


def _fitted_values(saved: "const.Baseline") -> dict[str, pl.Series]:
    """The values of each of a Baseline's keys that is not binned, and its labels if it has any."""
    table, plain = saved.table, (key for key in saved.by if isinstance(key, str))
    # A key with the name of one of the table's own columns has a suffix there.
    found = {key: table[f"{key}_key" if f"{key}_key" in table else key].unique() for key in plain}
    if saved.loss.definition.on_labels:
        best = table["constant"]
        found[saved.y] = (best.map.keys().explode() if best.dtype == pl.Map else best).unique()
    return found


def roles(options: Options, saved: "const.Baseline | None" = None) -> dict[str, Role]:
    """The role of each column that the options or the Baseline name."""
    is_label = all(loss.definition.on_labels for loss in options.losses)
    outcome = Role.LABEL if is_label else Role.NUMBER
    keys = [*parse_keys([*options.by, *options.segment]), *(saved.by if saved else ())]
    folds = options.held_out
    uses: list[tuple[Role, Iterable[str | None]]] = [
        (outcome, [options.target, *options.baseline]),
        (Role.NUMBER if options.classes else outcome, options.pred),
        (Role.NUMBER, [options.weight, options.offset, saved.offset if saved else None]),
        (Role.TIME, [options.forward, options.cutoff]),
        (Role.FEATURE, [str(key) for key in keys if not isinstance(key, str)]),
        (Role.FEATURE, map(str, parse_keys(options.key))),
        (Role.KEY, [*map(str, keys), *options.cluster, folds if isinstance(folds, str) else None]),
    ]
    found: dict[str, Role] = {}
    for role, names in uses:
        found |= {name: min(role, found.get(name, role)) for name in names if name is not None}
    return found
