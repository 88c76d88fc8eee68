"""What a declaration says of a loss, and how it enters the catalogue."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from decimal import Decimal
from enum import StrEnum, auto
from numbers import Real
from typing import Any, ClassVar, TypeAlias, TypeVar

from polars_const.catalogue.slopes import Slope
from polars_const.solvers.label_solvers import LabelSolver
from polars_const.solvers.links import CentredLog, Identity, NumberLink
from polars_const.solvers.rules import AMOUNT, ANY, Domain, broken
from polars_const.solvers.solver import RowLoss, Solver


class Target(StrEnum):
    """What y and the best constant are."""

    REAL = auto()  # numbers or times, under a loss of y - c alone
    NUMBER = auto()
    LABEL = auto()
    SHARES = auto()  # y is a label, and the constant holds a share for each label


@dataclass(frozen=True, kw_only=True)
class OfNumbers:
    """A loss of numbers, with its parameters filled in.

    Attributes:
        row: Each row's loss, from its target y and its prediction c.
        solver: Finds the best constant.
        slope: The derivatives of the row loss. It is None where the best constant rests on the
            extreme rows alone, and for a user's own loss. If the solver `trims`, it is the slope
            on the rows that remain.
        power: The score is this norm of the row losses: 1 for their mean, inf for the largest.
        degree: If given, scaling y and c by s scales the score by s to this power.
        link: The scale on which an intercept is added to an offset, or None if there is none.
        y_domain: The valid targets.
        c_domain: The valid predictions.
    """

    row: RowLoss
    solver: Solver
    slope: Slope | None
    power: float = 1
    degree: int | None = None
    target: Target = Target.REAL
    link: NumberLink | None = Identity()  # noqa: RUF009
    y_domain: Domain = ANY
    c_domain: Domain = ANY

    on_labels: ClassVar[bool] = False
    higher_is_better: ClassVar[bool] = False


@dataclass(frozen=True, kw_only=True)
class OfLabels:
    """A loss of labels. Where `higher_is_better`, the score is 1 minus the mean row loss."""

    solver: LabelSolver
    target: Target = Target.LABEL
    link: CentredLog | None = None
    higher_is_better: bool = False

    on_labels: ClassVar[bool] = True
    slope: ClassVar[None] = None
    power: ClassVar[float] = 1
    y_domain: ClassVar[Domain] = ANY
    c_domain: ClassVar[Domain] = ANY


Definition: TypeAlias = OfNumbers | OfLabels


@dataclass(frozen=True)
class Number:
    """A parameter that is a number."""

    domain: Domain
    example: float
    optional: bool = False

    def __str__(self) -> str:
        return str(self.domain)

    def freeze(self, loss: str, name: str, value: Any) -> float:
        """Check a user's value for the parameter `name` of a loss, and give it as a float."""
        is_number = isinstance(value, Real | Decimal) and not math.isnan(value)
        if not is_number or self.domain.excludes(value):
            raise broken(loss, f"{name} must be {self.domain}", repr(value))
        return float(value)

    def thaw(self, value: float) -> float:
        """A frozen value, in the form that users give it."""
        return value


FrozenMatrix: TypeAlias = tuple[tuple[Any, tuple[tuple[Any, float], ...]], ...]


@dataclass(frozen=True)
class Matrix:
    """A parameter that gives an amount for each actual and predicted label."""

    example: Mapping[str, Mapping[str, float]]
    optional: bool = False

    def __str__(self) -> str:
        return "as costs[actual][predicted]"

    def freeze(self, loss: str, name: str, value: Any) -> FrozenMatrix:
        """Check a user's value for the parameter `name` of a loss, and give it as tuples."""
        rule = f"{name} must be a complete matrix, {name}[actual][predicted]"
        if not isinstance(value, Mapping) or not value:
            raise broken(loss, rule, repr(value))
        for actual, row in value.items():
            if not isinstance(row, Mapping) or row.keys() != value.keys():
                raise broken(loss, rule, f"{row!r} for {actual!r}")
        amount = Number(AMOUNT, example=1)
        frozen_rows = []
        for actual, row in value.items():
            entries = [(label, amount.freeze(loss, name, row[label])) for label in value]
            frozen_rows.append((actual, tuple(entries)))
        return tuple(frozen_rows)

    def thaw(self, value: FrozenMatrix) -> dict[Any, dict[Any, float]]:
        """A frozen matrix, in the form that users give it."""
        return {actual: dict(row) for actual, row in value}


Parameter: TypeAlias = Number | Matrix


@dataclass(frozen=True, kw_only=True)
class Declaration:
    """An entry of the catalogue.

    Attributes:
        best: The loss's best constant in words, such as "median".
        define: Gives the loss's definition, from its parameters as keywords.
    """

    name: str
    best: str
    aliases: tuple[str, ...]
    parameters: Mapping[str, Parameter]
    define: Callable[..., Definition]


DECLARATIONS: dict[str, Declaration] = {}  # by name; importing builtin.py fills it
Define = TypeVar("Define", bound=Callable[..., Definition])


def declare(
    *, best: str, aliases: tuple[str, ...] = (), **parameters: Parameter
) -> Callable[[Define], Define]:
    """Enter a loss in the catalogue, under the name of its function."""

    def enter(define: Define) -> Define:
        name = define.__name__
        DECLARATIONS[name] = Declaration(
            name=name, best=best, aliases=aliases, parameters=parameters, define=define
        )
        return define

    return enter
