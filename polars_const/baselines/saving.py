"""A baseline as one Parquet file. docs/baselines.md describes the format."""

import json
import os
import secrets
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from polars_const import catalogue
from polars_const.baselines.inputs.bins import Ranges
from polars_const.baselines.inputs.rows import FittedKey
from polars_const.catalogue import Convex, Loss
from polars_const.frames import with_key_names
from polars_const.groups.keys import key_name, key_names

FORMAT = 1
METADATA = "polars_const"
RESULTS = ("rows", "weight", "constant", "score")


class Settings(NamedTuple):
    y: str
    loss: Loss
    prior: float
    by: tuple[FittedKey, ...]
    offset: str | None


def write(path: str | os.PathLike[str], settings: Settings, levels: Sequence[pl.DataFrame]) -> None:
    """All or nothing: a failed write leaves an earlier file as it was."""
    y, loss, prior, by, offset = settings
    names = key_names(by)
    numbered = (x.with_columns(level=pl.lit(depth, pl.Int32)) for depth, x in enumerate(levels))
    table = pl.concat(numbered, how="diagonal").select(*names, "level", *RESULTS)
    described = {
        "format": FORMAT,
        "y": y,
        "loss": loss.name,
        "parameters": dict(loss.items),
        "prior": repr(prior),  # JSON has no infinity
        "by": [key if isinstance(key, str) else asdict(key) for key in by],
        "offset": offset,
    }
    text = json.dumps(_finite(described), default=str, allow_nan=False)
    target = Path(path).expanduser().resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: there is no folder {target.parent}")
    draft = target.with_name(f".{secrets.token_hex(8)}.part")
    try:
        with draft.open("xb") as file:
            with_key_names(table, names).write_parquet(file, metadata={METADATA: text})
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def _finite(described: dict[str, Any]) -> dict[str, Any]:
    shown = {k: repr(v) if isinstance(v, float) else v for k, v in described["parameters"].items()}
    return described | {"parameters": shown}


def read(path: str | os.PathLike[str]) -> tuple[Settings, tuple[pl.DataFrame, ...]]:
    content = Path(path).expanduser().read_bytes()
    try:
        described = json.loads(pl.read_parquet_metadata(content)[METADATA])
        version = described["format"]
    except (pl.exceptions.PolarsError, KeyError, TypeError, ValueError):
        raise ValueError(f"{path} is not a saved baseline") from None
    if version != FORMAT:
        raise ValueError(
            f"{path} is a baseline of format {version!r}, and this release reads format {FORMAT}; "
            "upgrade polars_const"
        )
    try:
        settings = _settings(described)
        return settings, _levels(pl.read_parquet(content), len(settings.by))
    except (pl.exceptions.PolarsError, KeyError, TypeError, ValueError) as error:
        raise ValueError(f"{path} is a damaged baseline: {error}") from None


def _settings(described: dict[str, Any]) -> Settings:
    params: Any = {
        name: float(value) if isinstance(value, str) else {k: dict(row) for k, row in value}
        for name, value in described["parameters"].items()
    }
    name = described["loss"]
    loss = Convex(name, row=None) if name == catalogue.CONVEX else catalogue.loss(name, **params)
    by = tuple(
        key
        if isinstance(key, str)
        else Ranges(key["column"], key["kind"], tuple(key["edges"]), tuple(key["labels"]))
        for key in described["by"]
    )
    return Settings(described["y"], loss, float(described["prior"]), by, described["offset"])


def _levels(table: pl.DataFrame, depth: int) -> tuple[pl.DataFrame, ...]:
    keys = [key_name(index) for index in range(depth)]
    if table.columns[depth:] != ["level", *RESULTS]:
        raise ValueError(f"its columns are {table.columns}")
    table.columns = [*keys, "level", *RESULTS]
    levels = tuple(table.filter(level=d).select(*keys[:d], *RESULTS) for d in range(depth + 1))
    if len(levels[0]) != 1:
        raise ValueError("it has no global constant")
    return levels
