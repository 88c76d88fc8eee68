"""Losses as users name them: looked up, checked and frozen."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import Any, TypeAlias, TypeVar, Unpack, cast

import numpy as np
import polars as pl

from polars_const.catalogue.builtin import LossName, Params
from polars_const.catalogue.definition import (
    DECLARATIONS,
    Declaration,
    Definition,
    OfLabels,
    OfNumbers,
    Target,
)
from polars_const.groups.columns import Array
from polars_const.solvers.convex import GoldenSection
from polars_const.solvers.rules import broken
from polars_const.support.suggestions import nearest

__all__ = ["DECLARATIONS", "Definition", "LossName", "OfLabels", "OfNumbers", "Params", "Target"]

Scores = TypeVar("Scores", float, Array, pl.Series, pl.Expr)

CONVEX = "convex"  # the name of every loss of a user's own

_BY_NAME = {name: entry for entry in DECLARATIONS.values() for name in (entry.name, *entry.aliases)}
_PARAMETERS = {name for entry in DECLARATIONS.values() for name in entry.parameters}
# The other keywords of the calls that take a loss, which a misspelt parameter may have meant.
_OTHER_KEYWORDS = {
    "weight", "offset", "pred", "baseline", "segments", "cluster", "train", "folds", "prior",
    "confidence",
}  # fmt: skip
# Measures that people look for by name, and that are `mae` on another scale.
_RECIPES = {
    "wape": "it is mae divided by the mean of |y|, so use mae, which has the same skill",
    "mase": "it is mae with each series weighted by 1 over its naive error, so use mae and weight",
}


@dataclass(frozen=True)
class Loss:
    """A loss with its parameters: frozen, hashable and picklable. `const.loss` makes one."""

    # Pickles of releases 0.2.0 and 0.3.0 name this class and these two fields.
    name: str
    items: tuple[tuple[str, Any], ...] = ()

    @property
    def params(self) -> dict[str, Any]:
        """The parameters, as `const.loss` takes them."""
        params = {}
        for key, value in self.items:
            parameter = DECLARATIONS[self.name].parameters[key]
            params[key] = parameter.thaw(value)
        return params

    @property
    def definition(self) -> Definition:
        """The loss's row loss, solver, slope, link and domains."""
        return _defined(self)

    def error(self, rule: str, value: object) -> ValueError:
        """The error for a value that breaks a rule of this loss."""
        return broken(self.name, rule, value)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle as a call of `polars_const.loss`, which later releases will still have."""
        return partial(loss, **self.params), (self.name,)

    def __repr__(self) -> str:
        keywords = [f"{name}={value!r}" for name, value in self.params.items()]
        return f"loss({', '.join([repr(self.name), *keywords])})"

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

    The loss of a loaded `Baseline` has no expression, since it is saved by name only.
    """

    row: pl.Expr | None = field(kw_only=True)

    # Expressions have no equality, so two of these are the same loss only if they are one object.
    __eq__ = object.__eq__
    __hash__ = object.__hash__

    @property
    def definition(self) -> Definition:
        solver = GoldenSection(self._row_loss)
        return OfNumbers(
            row=self._row_loss, solver=solver, slope=None, target=Target.NUMBER, link=None
        )

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle as a call of `polars_const.convex`, which later releases will still have."""
        if self.row is None:  # make any such loss, and then take its expression away
            return convex, (pl.col("c"),), {"row": None}
        return convex, (self.row,)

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
    if unknown := sorted(given.keys() - _PARAMETERS):  # a misspelt keyword of the caller
        key = unknown[0]
        hint = nearest(key, (_PARAMETERS | _OTHER_KEYWORDS) - {key})
        raise ValueError(f"neither this call nor any loss has a parameter {key!r}{hint}")
    if isinstance(name, Loss):
        if given:
            raise name.error("a loss object already holds its parameters", ", ".join(given))
        return name
    entry = _look_up(name)
    return Loss(name=entry.name, items=_frozen_parameters(entry, given))


def _look_up(name: object) -> Declaration:
    """The entry of the catalogue that has this name or alias."""
    lowered = name.lower() if isinstance(name, str) else None
    if lowered in _BY_NAME:
        return _BY_NAME[lowered]
    if lowered in _RECIPES:
        recipe = _RECIPES[lowered]
        raise ValueError(f"unknown loss {name!r}: {recipe}. docs/guides/forecast.md has the recipe")
    # Someone who asks for "median" means the loss whose best constant that is.
    by_constant = (entry.name for entry in DECLARATIONS.values() if entry.best == name)
    hint = nearest(next(by_constant, name), _BY_NAME)
    raise ValueError(f"unknown loss {name!r}; choose from {', '.join(DECLARATIONS)}{hint}")


def _frozen_parameters(entry: Declaration, given: dict[str, object]) -> tuple[tuple[str, Any], ...]:
    """The name and the checked value of each given parameter, in the order of the declaration."""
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
    return tuple(items)


def levels(name: LossLike, params: Params) -> list[Loss] | None:
    """A loss for each level of q, or None if q is not a list."""
    q: Any = params.get("q")
    is_list = isinstance(q, list | tuple | pl.Series) or np.ndim(q) > 0
    if not is_list:
        return None
    if not len(q):
        raise ValueError(f"{name}: a list of q must hold at least one level, got []")
    if any(level is None for level in q):
        raise ValueError(f"{name}: q must be in [0, 1], got None")
    return [loss(name, **(params | {"q": level})) for level in q]


def taken_by(name: LossLike, params: Params) -> Params:
    """Some parameters, without those that belong only to other losses than the named one."""
    foreign = set(_PARAMETERS)
    if isinstance(name, str) and name.lower() in _BY_NAME:
        foreign -= _BY_NAME[name.lower()].parameters.keys()
    return cast(Params, {key: value for key, value in params.items() if key not in foreign})


def flipped(loss: Loss, x: Scores) -> Scores:
    """A mean row loss as the score that users see, or the reverse: 1 - x for `accuracy`, else x."""
    return 1 - x if loss.definition.higher_is_better else x


def convex(row_loss: Callable[[pl.Expr, pl.Expr], pl.Expr] | pl.Expr) -> Loss:
    """Your own loss, for `best`, `score`, `skill` and the baselines.

    Args:
        row_loss: A function that builds the loss of one row from the target `y` and the prediction
            `c`, or that loss as an expression of two columns of those names. It must be convex
            in `c`.

    >>> import polars_const as const
    >>> quartic = convex(lambda y, c: (y - c) ** 4)
    >>> pl.DataFrame({"y": [0, 4]}).select(const.score("y", quartic)).item()
    16.0
    """
    row = row_loss if isinstance(row_loss, pl.Expr) else row_loss(pl.col("y"), pl.col("c"))
    if not isinstance(row, pl.Expr) or set(row.meta.root_names()) - {"y"} != {"c"}:
        raise ValueError(f"convex: the row loss must be an expression of y and c, got {row}")
    if not row.meta.is_row_separable():
        raise ValueError(f"convex: the loss of a row must not depend on other rows, got {row}")
    return Convex(CONVEX, row=row)


# A pickle names a function by its module. With these, it holds only the public names.
loss.__module__ = "polars_const"
convex.__module__ = "polars_const"
__test__ = {"loss": loss, "convex": convex}  # or doctest would take them for another module's


def examples() -> list[Loss]:
    """Each loss of the catalogue, with the example value of each of its parameters."""
    found = []
    for entry in DECLARATIONS.values():
        params = {key: parameter.example for key, parameter in entry.parameters.items()}
        found.append(loss(entry.name, **cast(Params, params)))
    return found


def losses() -> pl.DataFrame:
    """The catalogue: a row per loss, with its aliases, parameters, best constant and link.

    >>> losses().row(3)
    ('pinball', ['quantile', 'mwae'], ['q'], 'quantile', 'identity')
    """
    rows = []
    for example in examples():
        entry = DECLARATIONS[example.name]
        link = example.definition.link
        row = {
            "name": entry.name,
            "aliases": list(entry.aliases),
            "parameters": list(entry.parameters),
            "best": entry.best,
            "link": None if link is None else link.name,
        }
        rows.append(row)
    return pl.DataFrame(rows)
