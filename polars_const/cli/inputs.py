"""From options to the tables that the library takes: which columns to read, and as what."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl

import polars_const as const
from polars_const.cli.options import Options
from polars_const.cli.reading.dialect import Role
from polars_const.cli.reading.matching import Known, interpret
from polars_const.cli.reading.source import Request, Source
from polars_const.cli.syntax import parse_keys
from polars_const.cli.table import Table


@dataclass(frozen=True, kw_only=True)
class Inputs:
    """The used columns of FILE, and the rows or the saved Baseline of --train."""

    rows: pl.LazyFrame
    train: "pl.LazyFrame | const.Baseline | None"


def load(options: Options, *, tries_keys: bool = False) -> Inputs:
    """Read the columns that the options name.

    Args:
        options: The command's options.
        tries_keys: Whether the command tries candidate keys. Without --key, every other column is
            then read as one; and the training rows need --pred too, as the keys correct that model.
    """
    if options.train_sheet is not None and options.train is None:
        raise ValueError("--train-sheet needs --train, to name the workbook")
    saved = saved_baseline(options.train)
    role_of_others = Role.FEATURE if tries_keys and not options.key else None
    request = Request(roles=roles(options, saved), role_of_others=role_of_others)
    source = Source(options.file, request, options)
    if options.forward is not None and source.is_empty():
        raise ValueError(f"{options.file} has no rows, so --forward has no times to go through")
    known = Known(fitted=_fitted_values(saved), positive=options.positive)
    if options.train is None or saved is not None:
        [rows] = interpret([source], known)
        return Inputs(rows=rows, train=saved)

    pred = options.pred if tries_keys else ()
    training_roles = roles(replace(options, pred=pred, baseline=(), segment=(), cutoff=None))
    others = {name: role for name, role in source.roles.items() if name not in request.roles}
    # The library says so when it cannot do without one of these.
    optional = {options.folds, options.forward, *options.cluster}
    training_request = Request(roles=training_roles | others, optional=optional)
    dialect = replace(options, sheet=options.train_sheet or options.sheet)
    training = Source(options.train, training_request, dialect)
    _check_apart(source, training, options)
    rows, train = interpret([source, training], known)
    return Inputs(rows=rows, train=train)


def _check_apart(scored: Source, training: Source, options: Options) -> None:
    """Refuse to fit on the rows that are scored. Only a backtest may, as its cutoffs guard it."""
    shared = scored.origins & training.origins
    if shared and options.cutoff is None:
        raise ValueError(
            "--train holds the very rows that are scored. Leave it out to fit out of fold, "
            "or name another file, or another sheet with --train-sheet"
        )
    for origin in shared:
        if origin.sheet is not None and options.train_sheet is None:
            raise ValueError(
                f"--train would read the backtest's own sheet, {origin.sheet!r}. "
                "Name the sheet of the history with --train-sheet"
            )


def load_to_predict(options: Options, saved: "const.Baseline") -> tuple[Table, pl.LazyFrame]:
    """Every column of FILE as it came; and its keys and offset, as the Baseline needs them."""
    request = Request(roles=roles(options, saved), carry=True)
    source = Source(options.file, request, options)
    known = Known(fitted=_fitted_values(saved), allow_misfits=True)
    [keys] = interpret([source], known)
    if not source.roles:  # a global constant has no keys, and needs only the number of rows
        keys = source.rows.select(pl.first().is_null())
    return source.carried(), keys


def saved_baseline(name: str | None) -> "const.Baseline | None":
    """The Baseline in a file, if it is a Parquet file that `Baseline.save` marked as one."""
    if name is None:
        return None
    path = Path(name).expanduser()
    if not path.is_file():
        return None
    try:
        metadata = pl.read_parquet_metadata(path.absolute())
    except pl.exceptions.PolarsError:  # rows in another format
        return None
    return const.load(path) if "polars_const" in metadata else None


def required_baseline(name: str | None) -> "const.Baseline":
    """The Baseline in a file, for a command that can take nothing else."""
    saved = saved_baseline(name)
    if saved is None:
        raise ValueError(
            f"{name} is not a saved baseline, or it is damaged. Make one with polars-const fit"
        )
    return saved


def _fitted_values(saved: "const.Baseline | None") -> dict[str, pl.Series]:
    """The values of each of a Baseline's keys that is not binned, and its labels if it has any."""
    if saved is None:
        return {}
    table = saved.table
    first_key = 1 if saved.crossed else 0  # the table of crossed keys starts with `term`
    fitted = {}
    for place, key in enumerate(saved.by, first_key):
        if isinstance(key, str):
            fitted[key] = table.to_series(place).alias("value").unique()
    if saved.loss.definition.on_labels:
        labels = table["constant"]
        if labels.dtype == pl.Map:  # from each label to its share
            labels = labels.map.keys().explode()
        fitted[saved.y] = labels.unique()
    return fitted


def roles(options: Options, saved: "const.Baseline | None" = None) -> dict[str, Role]:
    """The role of each column that the options or the Baseline name."""
    found: dict[str, Role] = {}

    def use(role: Role, names: Iterable[object]) -> None:
        for name in names:
            if name is not None:
                column = str(name)  # bins print as their column
                found[column] = min(role, found.get(column, role))

    on_labels = [loss.definition.on_labels for loss in options.losses()]
    if options.positive is not None and any(on_labels):
        raise ValueError("--positive needs a loss of numbers, such as log_loss or brier")
    outcome = Role.LABEL if all(on_labels) else Role.NUMBER
    use(outcome if options.positive is None else Role.EVENT, [options.target])
    use(Role.NUMBER if options.classes else outcome, [*options.baseline, *options.pred])
    use(Role.NUMBER, [options.weight, options.offset])
    use(Role.TIME, [options.forward, options.cutoff])
    use(Role.FEATURE, parse_keys(options.key))

    keys: list[object] = [*parse_keys(options.by), *parse_keys(options.segment)]
    if saved is not None:
        use(Role.NUMBER, [saved.offset])
        keys += saved.by
    for key in keys:
        use(Role.KEY if isinstance(key, str) else Role.FEATURE, [key])
    use(Role.KEY, options.cluster)
    folds = options.held_out()
    if isinstance(folds, str):
        use(Role.KEY, [folds])
    return found
