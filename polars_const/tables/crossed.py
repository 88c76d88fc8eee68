"""Keys that cross, so that each has an effect of its own."""

from dataclasses import dataclass
from functools import partial
from typing import Any

from polars_const.tables.bins import Bins

# Every term costs a pass over the groups in each round of the fit, and six keys have 15 pairs.
MAX_INTERACTING_KEYS = 6
MAX_TARIFF_KEYS = 32  # as many as a nested `by` takes


@dataclass(frozen=True, repr=False)
class Crossed:
    """Keys of which none is taken to lie within another. `const.crossed` makes them."""

    keys: tuple[str | Bins | int, ...]
    interactions: bool = True  # a pickle of 0.3.0 has no such field, and so takes this default

    def __repr__(self) -> str:
        arguments = [repr(key) for key in self.keys]
        if not self.interactions:
            arguments.append("interactions=False")
        return f"crossed({', '.join(arguments)})"

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle as a call of `polars_const.crossed`, which later releases will still have."""
        return partial(crossed, interactions=self.interactions), self.keys


def crossed(*keys: str | Bins | int, interactions: bool = True) -> Crossed:
    """Keys that cross, for `by`: user and film, store and weekday, or the factors of a tariff.

    A row's constant is an intercept plus an effect for each key, each pair of keys and the whole
    combination, on the scale of the loss's link. Each effect is shrunk toward 0. Under
    `prior="auto"`, nested keys or the global constant take over where they predict better.

    Args:
        keys: From 2 to 6 columns or `const.bins`, in any order. An estimator also takes positions.
        interactions: With False, only single keys have effects, and there may be up to 32 keys.
            Under a log link, the exponentials of those effects are a tariff's relativities.

    >>> import polars as pl, polars_const as const
    >>> seen = pl.DataFrame({"user": [*"aabc"], "film": [*"xyxx"], "stars": [4, 5, 2, 1]})
    >>> base = const.fit(seen, "stars", "mse", by=crossed("user", "film"), prior=1e-6)
    >>> base.predict(pl.DataFrame({"user": ["b"], "film": ["y"]})).round(3).item()
    3.0
    """
    if not isinstance(interactions, bool):
        raise ValueError(f"interactions must be True or False, got {interactions!r}")
    if not all(isinstance(key, str | Bins | int) for key in keys):
        rule = "crossed takes each column name or bins as an argument of its own"
        raise ValueError(f"{rule}, got {keys!r}")
    most_keys = MAX_INTERACTING_KEYS if interactions else MAX_TARIFF_KEYS
    if len(set(keys)) < len(keys) or not 2 <= len(keys) <= most_keys:
        rule = f"crossed takes 2 to {MAX_INTERACTING_KEYS} different keys"
        raise ValueError(f"{rule}, or 2 to {MAX_TARIFF_KEYS} with interactions=False, got {keys!r}")
    return Crossed(keys, interactions)


# A pickle names a function by its module. With this, it holds only the public name.
crossed.__module__ = "polars_const"
__test__ = {"crossed": crossed}  # or doctest would take the function for another module's
