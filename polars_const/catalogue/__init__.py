"""Losses as users name them: looked up, checked and frozen."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, TypeAlias, TypeVar, Unpack, cast

import numpy as np
import polars as pl

from polars_const.catalogue.builtin import LossName, Params
from polars_const.catalogue.definition import DECLARATIONS, Definition, OfLabels, OfNumbers, Target
from polars_const.groups.columns import Array
from polars_const.solvers.convex import GoldenSection
from polars_const.solvers.rules import broken
from polars_const.support.suggestions import nearest

__all__ = ["DECLARATIONS", "Definition", "LossName", "OfLabels", "OfNumbers", "Params", "Target"]

Scores = TypeVar("Scores", float, Array, pl.Series, pl.Expr)

CONVEX = "convex"  # the name of every loss of a user's own
_BY_NAME = {name: d for d in DECLARATIONS.values() for name in (d.name, *d.aliases)}
_PARAMETERS = {name for d in DECLARATIONS.values() for name in d.parameters}
# Keywords of the calls that take a loss, which a misspelling may have meant.
_COLUMNS = "weight", "offset", "pred", "baseline", "segments", "cluster"
_ARGUMENTS = {*_COLUMNS, "train", "folds", "prior"}


@dataclass(frozen=True)
class Loss:
    """A loss with its parameters: frozen, hashable and picklable. `const.loss` makes one."""

    name: str
    items: tuple[tuple[str, Any], ...] = ()

    @property
    def params(self) -> dict[str, Any]:
        """The parameters, as `const.loss` takes them."""
        return {key: DECLARATIONS[self.name].parameters[key].thaw(x) for key, x in self.items}

    @property
    def definition(self) -> Definition:
        """Its row loss, solver, link and domains."""
        return _defined(self)

    def error(self, rule: str, value: object) -> ValueError:
        """The error for a value that breaks a rule of this loss."""
        return broken(self.name, rule, value)

    def __repr__(self) -> str:
        arguments = [repr(self.name), *(f"{name}={value!r}" for name, value in self.params.items())]
        return f"loss({', '.join(arguments)})"

    def __str__(self) -> str:
        shown = [f"{name}={value}".removesuffix(".0") for name, value in self.params.items()]
        return f"{self.name}:{','.join(shown)}" if shown else self.name


# Any text is allowed, since names have aliases and ignore letter case.
LossLike: TypeAlias = LossName | str | Loss


@lru_cache(maxsize=256)
def _defined(loss: Loss) -> Definition:
    return DECLARATIONS[loss.name].define(**loss.params)


@dataclass(frozen=True, eq=False, repr=False)
class Convex(Loss):
    """A user's own row loss, as an expression of the columns `y` and `c`.

    That of a loaded `Baseline` has no expression, since it is saved by name only.
    """

    row: pl.Expr | None = field(kw_only=True)

    # Expressions have no equality, so two of these are the same loss only if they are one object.
    __eq__, __hash__ = object.__eq__, object.__hash__

    @property
    def definition(self) -> Definition:
        solver = GoldenSection(self._row_loss)
        return OfNumbers(self._row_loss, solver, target=Target.NUMBER, link=None)

    def _row_loss(self, y: Array, c: Array) -> Array:
        if self.row is None:
            raise ValueError("convex: a saved baseline does not hold your loss; pass it again")
        rows = pl.LazyFrame({"y": np.ascontiguousarray(y), "c": np.ascontiguousarray(c)})
        losses = rows.select(self.row.cast(pl.Float64)).collect(engine="in-memory")
        return losses.to_series().to_numpy(writable=True)


def loss(name: LossLike, /, **params: Unpack[Params]) -> Loss:
    """Check a loss's name and parameters, and freeze them for use wherever a name is accepted.

    >>> print(loss("Quantile", q=0.9))
    pinball:q=0.9
    >>> loss("mae", q=0.9)
    Traceback (most recent call last):
    ValueError: mae: has no parameter q; it takes none
    """
    given = {key: value for key, value in params.items() if value is not None}
    for key in sorted(given.keys() - _PARAMETERS):  # a misspelt keyword of the caller
        hint = nearest(key, {*_PARAMETERS, *_ARGUMENTS} - {key})
        raise ValueError(f"neither this call nor any loss has a parameter {key!r}{hint}")
    if isinstance(name, Loss):
        if given:
            raise name.error("a loss object already holds its parameters", ", ".join(given))
        return name
    if not isinstance(name, str) or name.lower() not in _BY_NAME:
        by_constant = (d.name for d in DECLARATIONS.values() if d.best == name)  # such as "median"
        hint = nearest(next(by_constant, name), _BY_NAME)
        raise ValueError(f"unknown loss {name!r}; choose from {', '.join(DECLARATIONS)}{hint}")
    entry = _BY_NAME[name.lower()]
    for key in given:
        if key not in entry.parameters:
            takes = ", ".join(entry.parameters) or "none"
            raise ValueError(f"{entry.name}: has no parameter {key}; it takes {takes}")
    items = []
    for key, parameter in entry.parameters.items():
        if key in given:
            items.append((key, parameter.freeze(entry.name, key, given[key])))
        elif not parameter.optional:
            raise ValueError(f"{entry.name}: needs the parameter {key}, {parameter}")
    return Loss(entry.name, tuple(items))


def levels(name: LossLike, params: Params) -> list[Loss] | None:
    """A loss for each level of q, or None if q is not a list."""
    q: Any = params.get("q")
    if not isinstance(q, list | tuple | pl.Series) and not np.ndim(q):
        return None
    if not len(q):
        raise ValueError(f"{name}: a list of q must hold at least one level, got []")
    if any(level is None for level in q):
        raise ValueError(f"{name}: q must be in [0, 1], got None")
    return [loss(name, **(params | {"q": level})) for level in q]


def taken_by(name: LossLike, params: Params) -> Params:
    """Some parameters, without those that belong to other losses than the named one."""
    entry = _BY_NAME.get(name.lower()) if isinstance(name, str) else None
    own = entry.parameters if entry else ()
    return cast(Params, {k: v for k, v in params.items() if k in own or k not in _PARAMETERS})


def flipped(loss: Loss, x: Scores) -> Scores:
    """A mean row loss as the score that users see, or the reverse: 1 - x for `accuracy`, else x."""
    return 1 - x if loss.definition.higher_is_better else x


def convex(row_loss: Callable[[pl.Expr, pl.Expr], pl.Expr]) -> Loss:
    """Your own loss, for `best`, `score`, `skill` and the baselines.

    Args:
        row_loss: Builds the loss of one row from the target `y` and the prediction `c`.
            It must be convex in `c`.

    >>> import polars_const as const
    >>> quartic = convex(lambda y, c: (y - c) ** 4)
    >>> pl.DataFrame({"y": [0, 4]}).select(const.score("y", quartic)).item()
    16.0
    """
    row = row_loss(pl.col("y"), pl.col("c"))
    if not isinstance(row, pl.Expr) or set(row.meta.root_names()) - {"y"} != {"c"}:
        raise ValueError(f"convex: the row loss must be an expression of y and c, got {row}")
    if not row.meta.is_row_separable():
        raise ValueError(f"convex: the loss of a row must not depend on other rows, got {row}")
    return Convex(CONVEX, row=row)


def examples() -> list[Loss]:
    """Each loss of the catalogue, with the example value of each of its parameters."""
    values = ({key: x.example for key, x in d.parameters.items()} for d in DECLARATIONS.values())
    return [loss(name, **cast(Params, x)) for name, x in zip(DECLARATIONS, values, strict=True)]


def losses() -> pl.DataFrame:
    """The catalogue: a row per loss, with its aliases, parameters, best constant and link.

    >>> losses().row(3)
    ('pinball', ['quantile', 'mwae'], ['q'], 'quantile', 'identity')
    """
    text, texts = pl.String(), pl.List(pl.String)
    links = (example.definition.link for example in examples())
    each = zip(DECLARATIONS.values(), links, strict=True)
    rows = [(d.name, [*d.aliases], [*d.parameters], d.best, x and x.name) for d, x in each]
    schema = {"name": text, "aliases": texts, "parameters": texts, "best": text, "link": text}
    return pl.DataFrame(rows, schema, orient="row")
