"""How a loss, a key with bins, and a number are written in the value of an option."""

import ast
import re
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import polars_const as const

if TYPE_CHECKING:
    from polars_const.tables.bins import Bins

Number = TypeVar("Number", int, float)
Meaning = TypeVar("Meaning")

_KINDS_OF_NUMBER: dict[object, str] = {int: "a whole number", float: "a number"}


def parse_keys(texts: Sequence[str]) -> list["str | Bins"]:
    """Column names, each of which may ask for bins: `hour:bins=10` or `hour:edges=6,12,18`."""
    distinct = dict.fromkeys(texts)
    return [_parse_key(text) for text in distinct]


def _parse_key(text: str) -> "str | Bins":
    asks_for_bins = re.fullmatch(r"(.*):(bins|edges)=(.*)", text, re.DOTALL)
    if not asks_for_bins:
        return text
    name, form, given = asks_for_bins.groups()
    try:
        bins = int(given) if form == "bins" else list(map(float, given.split(",")))
    except ValueError:
        forms = f"{name}:bins=10 or {name}:edges=6,12,18"
        raise ValueError(f"cannot read the bins {text!r}; write them like {forms}") from None
    return const.bins(name, bins)


def parse_loss(text: str, *, q: float | None = None) -> "const.Loss":
    """A loss from its printed form. `q` is a level from --quantiles, which the text must lack.

    >>> parse_loss("lp:p=inf,q=0.9").params
    {'p': inf, 'q': 0.9}
    """
    name, _, listed = text.partition(":")
    try:
        params = _parse_keywords(listed)
    except (SyntaxError, ValueError, TypeError):
        raise ValueError(f"cannot read the loss {text!r}; write it like pinball:q=0.9") from None
    if q is not None:
        if "q" in params:
            raise ValueError(f"--quantiles gives the levels, so leave q out of --loss {text}")
        params["q"] = q
    return const.loss(name.strip(), **params)


def _parse_keywords(listed: str) -> dict[str, Any]:
    """Text such as `p=inf,q=0.9`, parsed as the keywords of a Python call and never run."""
    call = ast.parse(f"loss({listed})", mode="eval").body
    if not isinstance(call, ast.Call) or call.args:
        raise SyntaxError
    params: dict[str, Any] = {}
    for keyword in call.keywords:
        if keyword.arg is None or keyword.arg in params:
            raise SyntaxError
        if isinstance(keyword.value, ast.Name):  # inf is no literal in Python
            params[keyword.arg] = float(keyword.value.id)
        else:
            params[keyword.arg] = ast.literal_eval(keyword.value)
    return params


def parse_list(values: Sequence[str]) -> list[str]:
    """The items of an option that is given once, with commas, or else once for each item."""
    if len(values) == 1:
        return values[0].split(",")
    return list(values)


def number_or_word(
    flag: str, text: str, number: Callable[[str], Number], words: Mapping[str, Meaning]
) -> Number | Meaning:
    """The value of an option that takes a number, or one of some words with their meanings."""
    if text.lower() in words:
        return words[text.lower()]
    try:
        return number(text)
    except ValueError:
        choices = " or ".join([_KINDS_OF_NUMBER[number], *words])
        raise ValueError(f"{flag} must be {choices}, got {text!r}") from None
