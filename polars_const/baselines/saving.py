"""A baseline as one Parquet file. docs/reference/baselines.md gives the formats."""

import hashlib
import json
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import asdict
from datetime import date, datetime, time
from decimal import Decimal
from io import BytesIO
from pathlib import Path
from typing import Any, TypeAlias

import polars as pl
from polars.exceptions import PanicException, PolarsError

from polars_const import catalogue
from polars_const.baselines.learner import Prior
from polars_const.catalogue import Convex, Loss
from polars_const.groups.keys import key_name, key_names
from polars_const.support.files import replacing
from polars_const.tables.bins import FittedBins
from polars_const.tables.frames import with_key_names
from polars_const.tables.rows import FittedKey

NESTED, CROSSED = 1, 2  # the formats
METADATA = "polars_const"
RESULTS = ("rows", "weight", "constant", "score")
TERM_RESULTS = ("term", "rows", "weight", "effect", "prior", "constant")
UNSIGNED = "0" * 64  # stands for the checksum while it is being computed
_UNREADABLE = PolarsError, PanicException, KeyError, TypeError, ValueError

# JSON holds the labels of a `cost` matrix of these types as text.
_FROM_TEXT: dict[object, Callable[[str], object]] = {
    pl.Date: date.fromisoformat,
    pl.Datetime: datetime.fromisoformat,
    pl.Time: time.fromisoformat,
    pl.Decimal: Decimal,
}


# All that a `Baseline` holds besides its tables: its y, loss, prior, by and offset.
Settings: TypeAlias = tuple[str, Loss, Prior, tuple[FittedKey, ...], str | None]


def write(path: str | os.PathLike[str], settings: Settings, levels: Sequence[pl.DataFrame]) -> None:
    """All or nothing: a failed write leaves an earlier file as it was."""
    y, loss, prior, by, offset = settings
    names = key_names(by)
    numbered = (x.with_columns(level=pl.lit(depth, pl.Int32)) for depth, x in enumerate(levels))
    results = levels[0].columns
    table = pl.concat(numbered, how="diagonal").select(*names, "level", *results)
    terms = [[i for i, key in enumerate(names) if key in x.columns] for x in levels]
    described = {
        **({"format": CROSSED, "terms": terms} if "term" in results else {"format": NESTED}),
        "y": y,
        "loss": loss.name,
        # JSON has no infinity, so numbers are text.
        "parameters": {k: repr(v) if isinstance(v, float) else v for k, v in loss.items},
        "prior": str(prior),
        "by": [key if isinstance(key, str) else asdict(key) for key in by],
        "offset": offset,
        "sha256": UNSIGNED,
    }
    target, file = Path(path).expanduser(), BytesIO()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: there is no folder {target.parent}")
    metadata = {METADATA: json.dumps(described, default=str, allow_nan=False)}
    with_key_names(table, names).write_parquet(file, metadata=metadata)
    checksum = hashlib.sha256(content := file.getvalue()).hexdigest()
    with replacing(target) as draft:
        draft.write_bytes(content.replace(_field(UNSIGNED), _field(checksum)))


def _field(checksum: str) -> bytes:
    """The checksum as it stands in the file's metadata, which Parquet does not compress."""
    return f'"sha256": "{checksum}"'.encode()


def read(path: str | os.PathLike[str]) -> tuple[Settings, tuple[pl.DataFrame, ...]]:
    """A saved baseline's settings, and the table of each level."""
    content = Path(path).expanduser().read_bytes()
    # Before Polars parses anything, as damage can crash it. Files of 0.2.0 have no checksum.
    if found := re.findall(_field("([0-9a-f]{64})"), content):
        unsigned = content.replace(_field(checksum := found[-1].decode()), _field(UNSIGNED))
        if hashlib.sha256(unsigned).hexdigest() != checksum:
            raise ValueError(f"{path} is a damaged baseline: it has changed since it was saved")
    try:
        described = json.loads(pl.read_parquet_metadata(content)[METADATA])
        version = described["format"]
    except _UNREADABLE:
        raise ValueError(f"{path} is not a saved baseline") from None
    if version not in (NESTED, CROSSED):
        way_on = f"this release reads formats {NESTED} and {CROSSED}; upgrade polars_const"
        raise ValueError(f"{path} is a baseline of format {version!r}, and {way_on}")
    try:
        levels = _levels(pl.read_parquet(content), described)
        return _settings(described, levels[0]["constant"].dtype), levels
    except _UNREADABLE as error:
        raise ValueError(f"{path} is a damaged baseline: {error}") from None


def _settings(described: dict[str, Any], constant: pl.DataType) -> Settings:
    def matrix(rows: Any) -> dict[Any, dict[Any, float]]:
        label = _FROM_TEXT.get(constant.base_type(), lambda label: label)
        return {label(actual): {label(k): cost for k, cost in row} for actual, row in rows}

    def bins(key: Any) -> FittedBins:
        return FittedBins(key["column"], key["kind"], tuple(key["edges"]), tuple(key["labels"]))

    params: Any = {
        name: float(value) if isinstance(value, str) else matrix(value)
        for name, value in described["parameters"].items()
    }
    name = described["loss"]
    loss = Convex(name, row=None) if name == catalogue.CONVEX else catalogue.loss(name, **params)
    by = tuple(key if isinstance(key, str) else bins(key) for key in described["by"])
    prior: Prior = "auto" if described["prior"] == "auto" else float(described["prior"])
    return described["y"], loss, prior, by, described["offset"]


def _levels(table: pl.DataFrame, described: dict[str, Any]) -> tuple[pl.DataFrame, ...]:
    depth, crossed = len(described["by"]), described["format"] == CROSSED
    terms = described["terms"] if crossed else [range(d) for d in range(depth + 1)]
    results = TERM_RESULTS if crossed else RESULTS
    if table.columns[depth:] != ["level", *results]:
        raise ValueError(f"its columns are {table.columns}")
    table.columns = [*map(key_name, range(depth)), "level", *results]
    each = (table.filter(level=d).select(*map(key_name, x), *results) for d, x in enumerate(terms))
    levels = tuple(each)
    if len(levels[0]) != 1:
        raise ValueError("it has no global constant")
    if any(level.drop(results).is_duplicated().any() for level in levels[1:]):
        raise ValueError("it holds a group twice")
    return levels
