"""Every loss and verb, weighted and not, as calls that either engine can make."""

from collections.abc import Iterator
from itertools import product

import polars_const as const
from polars_const.catalogue import DECLARATIONS, examples
from polars_const.solvers.rules import UNIT

COSTS = {actual: {label: abs(actual - label) for label in range(10)} for actual in range(10)}
PARAMETERS = {"q": 0.9, "p": 1.5, "delta": 1.0, "trim": 0.1, "power": 1.5, "costs": COSTS}


def in_catalogue(name: str) -> const.Loss:
    needed = {key: x.example for key, x in DECLARATIONS[name].parameters.items() if not x.optional}
    return const.loss(name, **{key: PARAMETERS.get(key, value) for key, value in needed.items()})


def calls() -> Iterator[tuple[str, str, str, str, dict[str, str]]]:
    """A title, the verb, the target column, the loss, and the other columns by their role."""
    for example in examples():
        loss, definition = example.name, example.definition
        labels, binary = definition.on_labels, definition.y_domain == UNIT
        target = "label" if labels else "event" if binary else "y"
        pred = {"label": "guess", "shares": "shares"}.get(definition.target, "pred")
        pred = "chance" if binary else pred
        verbs = [("best", {}), ("score", {}), ("score", {"pred": pred}), ("skill", {"pred": pred})]
        if not labels:
            verbs.append(("interval", {}))
        if definition.link:
            verbs.append(("intercept", {} if labels else {"offset": pred}))
        for (verb, inputs), weight in product(verbs, ({}, {"weight": "w"})):
            title = f"{'weighted ' * bool(weight)}{loss} {verb}{' of pred' * ('pred' in inputs)}"
            yield title, verb, target, loss, inputs | weight
