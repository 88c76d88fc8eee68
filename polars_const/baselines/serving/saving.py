"""A `Baseline` as the bytes of one Parquet file. docs/reference/serving.md gives the formats."""

import hashlib
import json
import re
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from datetime import date, datetime, time
from decimal import Decimal
from io import BytesIO
from typing import Any, TypeAlias

import polars as pl
from polars.exceptions import PanicException, PolarsError

from polars_const import catalogue
from polars_const.baselines.learner import Prior
from polars_const.catalogue import Convex, Loss
from polars_const.groups.keys import key_name, key_names
from polars_const.tables.bins import FittedBins
from polars_const.tables.frames import with_key_names
from polars_const.tables.rows import FittedKey

NESTED_FORMAT = 1
CROSSED_FORMAT = 2
METADATA_KEY = "polars_const"

# The columns of each of a Baseline's tables, after its keys.
LEVEL_COLUMNS = ("rows", "weight", "constant", "score")
TERM_COLUMNS = ("term", "rows", "weight", "effect", "prior", "constant")
# Crossed keys may add these. As metadata, release 0.3.0 would pass over them and predict wrongly.
BOUND_COLUMNS = ("lowest", "highest")

_UNSIGNED = "0" * 64  # stands for the checksum while it is being computed
_UNREADABLE = (PolarsError, PanicException, KeyError, TypeError, ValueError)

# JSON holds the labels of a `cost` matrix of these types as text.
_LABEL_PARSERS: dict[object, Callable[[str], object]] = {
    pl.Date: date.fromisoformat,
    pl.Datetime: datetime.fromisoformat,
    pl.Time: time.fromisoformat,
    pl.Decimal: Decimal,
}

Metadata: TypeAlias = dict[str, Any]  # as JSON holds it


@dataclass(frozen=True, kw_only=True)
class Settings:
    """All that a `Baseline` holds besides its tables. `Baseline` explains the fields."""

    y: str
    loss: Loss
    prior: Prior
    by: tuple[FittedKey, ...]
    offset: str | None
    crossed: bool
    bounds: tuple[float, float] | None


def to_bytes(settings: Settings, tables: Sequence[pl.DataFrame]) -> bytes:
    """The content of a saved file: the tables stacked, and the settings as their metadata."""
    names = key_names(settings.by)
    numbered = []
    for level, table in enumerate(tables):
        numbered.append(table.with_columns(level=pl.lit(level, pl.Int32)))
    stacked = pl.concat(numbered, how="diagonal")
    results = TERM_COLUMNS if settings.crossed else LEVEL_COLUMNS
    stacked = stacked.select(*names, "level", *results)
    if settings.bounds is not None:
        for name, bound in zip(BOUND_COLUMNS, settings.bounds, strict=True):
            in_first_row = pl.when(level=0).then(float(bound))
            stacked = stacked.with_columns(in_first_row.alias(name))
    stacked = with_key_names(stacked, names)
    metadata = json.dumps(_metadata(settings, tables), default=str, allow_nan=False)
    file = BytesIO()
    stacked.write_parquet(file, metadata={METADATA_KEY: metadata})
    unsigned = file.getvalue()
    checksum = hashlib.sha256(unsigned).hexdigest()
    return unsigned.replace(_checksum_field(_UNSIGNED), _checksum_field(checksum))


def _metadata(settings: Settings, tables: Sequence[pl.DataFrame]) -> Metadata:
    """The settings as JSON values. JSON has no infinity, so a number that may be one is text."""
    metadata: Metadata = {"format": CROSSED_FORMAT if settings.crossed else NESTED_FORMAT}
    if settings.crossed:
        keys = key_names(settings.by)
        metadata["terms"] = []
        for table in tables:
            places = [place for place, key in enumerate(keys) if key in table]
            metadata["terms"].append(places)
    metadata["y"] = settings.y
    metadata["loss"] = settings.loss.name
    parameters = {}
    for name, value in settings.loss.items:
        parameters[name] = repr(value) if isinstance(value, float) else value
    metadata["parameters"] = parameters
    metadata["prior"] = str(settings.prior)
    metadata["by"] = [key if isinstance(key, str) else asdict(key) for key in settings.by]
    metadata["offset"] = settings.offset
    metadata["sha256"] = _UNSIGNED
    return metadata


def _checksum_field(checksum: str) -> bytes:
    """The checksum as it stands in the file's metadata, which Parquet does not compress."""
    return f'"sha256": "{checksum}"'.encode()


def from_bytes(content: bytes, origin: str) -> tuple[Settings, tuple[pl.DataFrame, ...]]:
    """The settings and the tables in a saved file, which an error calls `origin`."""
    if not _is_intact(content):  # before Polars parses anything, since damage can crash it
        raise ValueError(f"{origin} is a damaged baseline: it has changed since it was saved")
    try:
        metadata = json.loads(pl.read_parquet_metadata(content)[METADATA_KEY])
        version = metadata["format"]
    except _UNREADABLE:
        raise ValueError(f"{origin} is not a saved baseline") from None
    if version not in (NESTED_FORMAT, CROSSED_FORMAT):
        raise ValueError(
            f"{origin} is a baseline of format {version!r}, and this release reads formats "
            f"{NESTED_FORMAT} and {CROSSED_FORMAT}; upgrade polars_const"
        )
    try:
        stacked = pl.read_parquet(content)
        bounds = None
        if version == CROSSED_FORMAT and tuple(stacked.columns[-2:]) == BOUND_COLUMNS:
            bounds = stacked.filter(level=0).select(BOUND_COLUMNS).row(0)
            stacked = stacked.drop(BOUND_COLUMNS)
        tables = _tables(stacked, metadata)
        return _settings(metadata, tables[0]["constant"].dtype, bounds), tables
    except _UNREADABLE as error:
        raise ValueError(f"{origin} is a damaged baseline: {error}") from None


def _is_intact(content: bytes) -> bool:
    """Whether a file matches its checksum, or has none, as the files of release 0.2.0 do."""
    checksums = re.findall(_checksum_field("([0-9a-f]{64})"), content)
    if not checksums:
        return True
    checksum: str = checksums[-1].decode()
    unsigned = content.replace(_checksum_field(checksum), _checksum_field(_UNSIGNED))
    return hashlib.sha256(unsigned).hexdigest() == checksum


def _tables(stacked: pl.DataFrame, metadata: Metadata) -> tuple[pl.DataFrame, ...]:
    """The rows of a file, as a table for each level or term."""
    key_count = len(metadata["by"])
    results: Sequence[str]
    if metadata["format"] == CROSSED_FORMAT:
        results = TERM_COLUMNS
        places_by_level = metadata["terms"]
    else:
        results = LEVEL_COLUMNS
        places_by_level = [range(depth) for depth in range(key_count + 1)]
    if stacked.columns[key_count:] != ["level", *results]:
        raise ValueError(f"its columns are {stacked.columns}")
    stacked.columns = [*map(key_name, range(key_count)), "level", *results]
    tables = []
    for level, places in enumerate(places_by_level):
        keys = [key_name(place) for place in places]
        table = stacked.filter(level=level).select(*keys, *results)
        if keys and table.select(keys).is_duplicated().any():
            raise ValueError("it holds a group twice")
        tables.append(table)
    if len(tables[0]) != 1:
        raise ValueError("it has no global constant")
    return tuple(tables)


def _settings(
    metadata: Metadata, constant_type: pl.DataType, bounds: tuple[float, float] | None
) -> Settings:
    prior: Prior = "auto" if metadata["prior"] == "auto" else float(metadata["prior"])
    by = tuple(_key(saved) for saved in metadata["by"])
    is_crossed = metadata["format"] == CROSSED_FORMAT
    return Settings(
        y=metadata["y"],
        loss=_loss(metadata, constant_type),
        prior=prior,
        by=by,
        offset=metadata["offset"],
        crossed=is_crossed,
        bounds=bounds,
    )


def _key(saved: str | Metadata) -> FittedKey:
    if isinstance(saved, str):
        return saved
    return FittedBins(
        column=saved["column"],
        kind=saved["kind"],
        edges=tuple(map(float, saved["edges"])),  # `to_sql` writes them, so text must not pass
        labels=tuple(saved["labels"]),
    )


def _loss(metadata: Metadata, constant_type: pl.DataType) -> Loss:
    name = metadata["loss"]
    if name == catalogue.CONVEX:
        return Convex(name, row=None)
    params: Any = {}
    for parameter, value in metadata["parameters"].items():
        if isinstance(value, str):
            params[parameter] = float(value)
        else:
            params[parameter] = _cost_matrix(value, constant_type)
    return catalogue.loss(name, **params)


def _cost_matrix(rows: list[Any], label_type: pl.DataType) -> dict[Any, dict[Any, float]]:
    """A matrix from its saved pairs: each actual label, with pairs of a prediction and its cost."""
    parse = _LABEL_PARSERS.get(label_type.base_type(), lambda label: label)
    matrix = {}
    for actual, costs in rows:
        matrix[parse(actual)] = {parse(predicted): cost for predicted, cost in costs}
    return matrix
