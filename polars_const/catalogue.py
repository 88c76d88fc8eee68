"""Each loss, declared once: its names, parameters, domains, row loss, solver and link."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from decimal import Decimal
from numbers import Real
from typing import Any, Literal

import polars as pl


@dataclass(frozen=True)
class Domain:
    """An interval of valid values; `ends` says which ends belong to it, as in "[)"."""

    low: float = -math.inf
    high: float = math.inf
    ends: str = "[]"
    without_zero: bool = False

    def excludes(self, x: Any) -> Any:
        """Whether a number, or each number of an array, is outside. NaN is not."""
        below = x < self.low if self.ends[0] == "[" else x <= self.low
        above = x > self.high if self.ends[1] == "]" else x >= self.high
        return below | above | ((x == 0) & self.without_zero)

    def __str__(self) -> str:
        if self.without_zero:
            return "nonzero"
        if self.high < math.inf:
            return f"in {self.ends[0]}{self.low:g}, {self.high:g}{self.ends[1]}"
        bound = f"{'>=' if self.ends[0] == '[' else '>'} {self.low:g}"
        return bound if self.ends[1] == "]" else f"finite and {bound}"


ANY, UNIT = Domain(), Domain(0, 1)
NONNEGATIVE, POSITIVE, ABOVE_MINUS_ONE = Domain(0), Domain(0, ends="(]"), Domain(-1, ends="(]")
AMOUNT = Domain(0, ends="[)")
PARAMETERS = {
    "q": Domain(0, 1, "()"),
    "p": Domain(1),
    "delta": Domain(0, ends="()"),
    "trim": Domain(0, 0.5, "[)"),
    "power": Domain(1, ends="[)"),
}

# Shares of a group's weight that differ by no more than this are equal.
TIE = 1e-14

# Labels of these types are compared by their text.
TEXT = pl.String, pl.Enum, pl.Categorical


@dataclass(frozen=True)
class Definition:
    """What the verbs need to know of a loss.

    Attributes:
        best: The best constant, in words.
        solver: The family that finds it.
        row: The name of the row loss in `solvers.formulas` or `solvers.labels`.
        target: "real" for a loss of y - c alone, which also takes temporal targets; "number" for
            other numeric losses; "label" or "shares" where the best constant is one.
        combine: How row losses make a score.
        special: The fields that some parameter values change.
    """

    name: str
    best: str
    solver: str
    row: str
    aliases: tuple[str, ...] = ()
    parameters: tuple[str, ...] = ()
    optional: tuple[str, ...] = ()
    target: Literal["real", "number", "label", "shares"] = "real"
    combine: Literal["mean", "root", "max", "norm", "complement"] = "mean"
    link: str | None = "identity"
    y_domain: Domain = ANY
    c_domain: Domain = ANY
    special: Callable[..., dict[str, Any]] | None = None

    @property
    def on_labels(self) -> bool:
        """Whether y is a label, and not a number."""
        return self.target in ("label", "shares")


def _lp_ends(p: float, q: float | None = None) -> dict[str, Any]:
    if p == 1:
        return {"solver": "quantile", "combine": "mean"}
    return {"solver": "range", "combine": "max"} if p == math.inf else {}


def _tweedie_zeros(power: float) -> dict[str, Any]:
    return {"y_domain": POSITIVE} if power >= 2 else {}


def _deviance(name: str, y_domain: Domain, **more: Any) -> Definition:
    plain = Definition(name, "mean", "mean", name, target="number", link="log", **more)
    return replace(plain, y_domain=y_domain, c_domain=NONNEGATIVE)


def _binary(name: str, row: str, link: str | None) -> Definition:
    plain = Definition(name, "share of positives", "mean", row, target="number", link=link)
    return replace(plain, y_domain=UNIT, c_domain=UNIT)


# fmt: off
DEFINITIONS = {d.name: d for d in (
    Definition("mse", "mean", "mean", "squared", aliases=("squared_error", "l2")),
    Definition("rmse", "mean", "mean", "squared", combine="root"),
    Definition("mae", "median", "quantile", "tilted", aliases=("absolute_error", "l1")),
    Definition("pinball", "quantile", "quantile", "tilted", aliases=("quantile", "mwae"),
               parameters=("q",)),
    Definition("max_error", "midrange", "range", "tilted", combine="max"),
    Definition("lp", "by search", "smooth", "tilted", parameters=("p", "q"), optional=("q",),
               combine="norm", special=_lp_ends),
    Definition("expectile", "expectile", "smooth", "expectile", parameters=("q",)),
    Definition("huber", "by search", "smooth", "huber", parameters=("delta",)),
    Definition("pseudo_huber", "by search", "smooth", "pseudo_huber", parameters=("delta",)),
    Definition("fair", "by search", "smooth", "fair", parameters=("delta",)),
    Definition("log_cosh", "by search", "smooth", "log_cosh"),
    Definition("trimmed", "trimmed mean", "trimmed", "squared", parameters=("trim",)),
    Definition("winsorized", "winsorized mean", "winsorized", "squared", parameters=("trim",)),
    Definition("mape", "median weighted by 1/|y|", "relative", "relative", target="number",
               y_domain=Domain(without_zero=True)),
    Definition("msle", "mean on the log1p scale", "log_mean", "squared_log", target="number",
               link=None, y_domain=ABOVE_MINUS_ONE, c_domain=ABOVE_MINUS_ONE),
    _deviance("poisson", NONNEGATIVE),
    _deviance("gamma", POSITIVE),
    _deviance("tweedie", NONNEGATIVE, parameters=("power",), special=_tweedie_zeros),
    _binary("log_loss", "log_loss", "logit"),
    _binary("brier", "squared", None),
    _binary("exponential", "exponential", "half_logit"),
    Definition("zero_one", "mode", "mode", "mismatch", target="label", link=None),
    Definition("accuracy", "mode", "mode", "mismatch", target="label", link=None,
               combine="complement"),
    Definition("cross_entropy", "class shares", "shares", "surprise", target="shares",
               link="centred_log"),
    Definition("gini", "class shares", "shares", "squared_miss", target="shares", link=None),
    Definition("cost", "cheapest label", "cost", "cost", parameters=("costs",), target="label",
               link=None),
)}
# fmt: on
_BY_NAME = {name: d for d in DEFINITIONS.values() for name in (d.name, *d.aliases)}


@dataclass(frozen=True)
class Loss:
    """A loss with its parameters: frozen, hashable and picklable. `const.loss` makes one."""

    name: str
    items: tuple[tuple[str, Any], ...] = ()

    @property
    def params(self) -> dict[str, Any]:
        """The parameters, as `const.loss` takes them."""
        return {
            name: {actual: dict(row) for actual, row in value} if name == "costs" else value
            for name, value in self.items
        }

    @property
    def definition(self) -> Definition:
        """The declaration, with what these parameter values change in it."""
        plain = DEFINITIONS[self.name]
        return replace(plain, **plain.special(**self.params)) if plain.special else plain

    def error(self, rule: str, value: object) -> ValueError:
        """The error for a value that breaks a rule of this loss."""
        return ValueError(f"{self.name}: {rule}, got {value}")

    def __str__(self) -> str:
        shown = ",".join(
            f"{name}={value}".removesuffix(".0") for name, value in self.params.items()
        )
        return f"{self.name}:{shown}" if shown else self.name


@dataclass(frozen=True, eq=False)
class Convex(Loss):
    """A user's own row loss, as an expression of the columns `y` and `c`."""

    row: pl.Expr = field(kw_only=True)

    # Expressions have no equality, so two of these are the same loss only if they are one object.
    __eq__, __hash__ = object.__eq__, object.__hash__

    @property
    def definition(self) -> Definition:
        return Definition(self.name, "by search", "convex", "convex", target="number", link=None)


def loss(name: str | Loss, /, **params: Any) -> Loss:
    """Check a loss's name and parameters, and freeze them for use wherever a name is accepted.

    >>> print(loss("Quantile", q=0.9))
    pinball:q=0.9
    >>> loss("mae", q=0.9)
    Traceback (most recent call last):
    ValueError: mae: has no parameter q; it takes none
    """
    params = {key: value for key, value in params.items() if value is not None}
    if isinstance(name, Loss):
        if params:
            raise name.error("a loss object already holds its parameters", ", ".join(params))
        return name
    if not isinstance(name, str) or name.lower() not in _BY_NAME:
        raise ValueError(f"unknown loss {name!r}; choose from {', '.join(DEFINITIONS)}")
    definition = _BY_NAME[name.lower()]
    bare = Loss(definition.name)
    for key in params:
        if key not in definition.parameters:
            takes = ", ".join(definition.parameters) or "none"
            raise ValueError(f"{bare.name}: has no parameter {key}; it takes {takes}")
    for key in definition.parameters:
        if key not in params and key not in definition.optional:
            wanted = PARAMETERS.get(key, "as costs[actual][predicted]")
            raise ValueError(f"{bare.name}: needs the parameter {key}, {wanted}")
    given = (key for key in definition.parameters if key in params)
    return replace(bare, items=tuple((key, _frozen(bare, key, params[key])) for key in given))


def _frozen(loss: Loss, key: str, value: Any) -> Any:
    if key != "costs":
        return _number(loss, key, value, PARAMETERS[key])
    rule = "costs must be a complete matrix, costs[actual][predicted]"
    if not isinstance(value, Mapping) or not value:
        raise loss.error(rule, repr(value))
    for actual, row in value.items():
        if not isinstance(row, Mapping) or row.keys() != value.keys():
            raise loss.error(rule, f"{row!r} for {actual!r}")
    return tuple(
        (actual, tuple((label, _number(loss, key, row[label], AMOUNT)) for label in value))
        for actual, row in value.items()
    )


def _number(loss: Loss, key: str, value: Any, domain: Domain) -> float:
    if not isinstance(value, Real | Decimal) or math.isnan(value) or domain.excludes(value):
        raise loss.error(f"{key} must be {domain}", repr(value))
    return float(value)


def convex(row_loss: Callable[[pl.Expr, pl.Expr], pl.Expr]) -> Loss:
    """Your own loss, for `best`, `score` and `skill`.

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
    return Convex("convex", row=row)


def losses() -> pl.DataFrame:
    """The catalogue: a row per loss, with its aliases, parameters, best constant and link.

    >>> losses().row(3)
    ('pinball', ['quantile', 'mwae'], ['q'], 'quantile', 'identity')
    """
    text, texts = pl.String(), pl.List(pl.String)
    return pl.DataFrame(
        [(d.name, [*d.aliases], [*d.parameters], d.best, d.link) for d in DEFINITIONS.values()],
        schema={"name": text, "aliases": texts, "parameters": texts, "best": text, "link": text},
        orient="row",
    )
