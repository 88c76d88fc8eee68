"""Keys that cross, so that each has an effect of its own."""

from dataclasses import dataclass

from polars_const.tables.bins import Bins

MAX_CROSSED = 6  # their 15 pairs each cost a pass over the groups in every round of the fit


@dataclass(frozen=True, repr=False)
class Crossed:
    """Keys of which none is taken to lie within another. `const.crossed` makes them."""

    keys: tuple[str | Bins | int, ...]

    def __repr__(self) -> str:
        return f"crossed({', '.join(map(repr, self.keys))})"


def crossed(*keys: str | Bins | int) -> Crossed:
    """Keys that cross, for `by`: user and film, store and weekday, or the factors of a tariff.

    A row's constant is an intercept plus an effect for each key, each pair of keys and the whole
    combination, on the scale of the loss's link. Each effect is blended toward 0.

    Args:
        keys: From 2 to 6 columns or `const.bins`, in any order. An estimator also takes positions.

    >>> import polars as pl, polars_const as const
    >>> seen = pl.DataFrame({"user": [*"aab"], "film": [*"xyx"], "stars": [4, 5, 2]})
    >>> base = const.fit(seen, "stars", "mse", by=crossed("user", "film"), prior=1e-6)
    >>> base.predict(pl.DataFrame({"user": ["b"], "film": ["y"]})).round(3).item()
    3.0
    """
    named = all(isinstance(key, str | Bins | int) for key in keys)
    if not (named and 2 <= len(set(keys)) == len(keys) <= MAX_CROSSED):
        rule = f"crossed takes 2 to {MAX_CROSSED} different column names or bins"
        raise ValueError(f"{rule}, each as an argument of its own, got {keys!r}")
    return Crossed(keys)
