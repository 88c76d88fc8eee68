"""Who meets whom under which loss: from a report's `loss`, `q`, `pred` and `baseline`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np

from polars_const.catalogue import Loss, Params
from polars_const.catalogue.lists import Losses, listed_losses
from polars_const.judging.predictions import Argument, Forecast, Given, Predictions
from polars_const.tables.rows import Names, listed_names

# A column or several, or a mapping from a model's name to its values. Those are a column or an
# array; or, with `classes` or a list of `q`, a matrix or a list of columns.
Pred: TypeAlias = Names | Mapping[str, Any]


@dataclass(frozen=True, kw_only=True)
class Match:
    """One model against one baseline.

    Attributes:
        model: The model, or None if the constants per `by` are being judged themselves.
        rival: The baseline, or None for the constants; with no model, for the global constant.
    """

    model: Forecast | None
    rival: Forecast | None


@dataclass(frozen=True, kw_only=True)
class Contest:
    """The matches under one loss.

    Attributes:
        losses: The loss, or for sets of quantiles the loss of each level, from the lowest up.
    """

    losses: tuple[Loss, ...]
    matches: list[Match]

    @property
    def loss_name(self) -> str:
        """The loss as a report shows it, such as "mae" or "pinball:q=0.1/0.5/0.9"."""
        lowest, *higher = self.losses
        further_levels = (str(loss.params["q"]).removesuffix(".0") for loss in higher)
        return "/".join([str(lowest), *further_levels])


@dataclass(kw_only=True)
class _Entrants:
    """The models and the rivals under one loss."""

    models: list[Given] = field(default_factory=list)
    rivals: list[Given] = field(default_factory=list)


_Lineup: TypeAlias = dict[tuple[Loss, ...], _Entrants]


def contests_of(
    loss: Losses, params: Params, *, pred: Pred, baseline: Pred, predictions: Predictions
) -> list[Contest]:
    """The contests that a report's arguments ask for. `predictions` will read their forecasts."""
    losses = listed_losses(loss, params)
    q: Any = params.get("q")
    levels = [*q] if np.ndim(q) else []
    everyone = _Entrants(
        models=_listed("pred", pred, predictions, has_levels=bool(levels)),
        rivals=_listed("baseline", baseline, predictions, has_levels=bool(levels)),
    )
    lineup: _Lineup
    if not levels or not (everyone.models or everyone.rivals):
        lineup = {(one_loss,): everyone for one_loss in losses}
    elif any(model.is_wide for model in everyone.models) and len(levels) > 1:
        lineup = _as_sets(loss, params, levels=levels, everyone=everyone)
    else:
        lineup = _level_by_level(loss, params, levels=levels, everyone=everyone)
    return [_contest(own_losses, entrants, predictions) for own_losses, entrants in lineup.items()]


def _listed(
    argument: Argument, given: Pred, predictions: Predictions, *, has_levels: bool
) -> list[Given]:
    """The models of `pred`, or the rivals of `baseline`."""
    if argument == "pred" and isinstance(given, Mapping | list | tuple) and not given:
        raise ValueError("pred names no model; leave it out to judge the constants themselves")
    if not isinstance(given, Mapping):
        if not isinstance(given, list | tuple) and np.ndim(given):  # type: ignore[arg-type]
            example = '{"my model": values}'
            raise ValueError(f"{argument} must be column names; give an array as {example}")
        given = {name: name for name in listed_names(argument, given)}
    if not all(isinstance(name, str) for name in given):
        raise ValueError(f"{argument} must map each model's name to its values, got {[*given]!r}")
    return [
        predictions.take(argument, name, values, has_levels=has_levels)
        for name, values in given.items()
    ]


def _as_sets(loss: Losses, params: Params, *, levels: list[float], everyone: _Entrants) -> _Lineup:
    """Each model is a set of quantiles, with a column for each level."""
    if len(set(levels)) < len(levels):
        raise ValueError(f"the levels of a set of quantiles must differ, got q={levels}")
    rivals = everyone.rivals
    if rivals and not any(rival.is_wide for rival in rivals):
        rivals = [_joined(rivals)]
    entrants = _Entrants(
        models=[_in_rising_order(model, levels) for model in everyone.models],
        rivals=[_in_rising_order(rival, levels) for rival in rivals],
    )
    losses_by_level = [listed_losses(loss, params | {"q": level}) for level in sorted(levels)]
    lineup: _Lineup = {}
    for losses in zip(*losses_by_level, strict=True):
        if len(set(losses)) < len(levels) or losses[0].definition.power != 1:
            raise ValueError(
                f"a set of quantiles is scored by pinball or expectile, got {losses[0]}; "
                "judge one of its columns under that loss in a report of its own"
            )
        lineup[losses] = entrants
    return lineup


def _joined(columns: Sequence[Given]) -> Given:
    """Rivals of one column each, as one set of quantiles."""
    names = ", ".join(repr(column.name) for column in columns)
    return Given(
        argument="baseline",
        name=", ".join(column.name for column in columns),
        title=f"columns {names}",
        inputs=tuple(column.inputs[0] for column in columns),
        is_wide=True,
    )


def _in_rising_order(given: Given, levels: list[float]) -> Given:
    """A set of quantiles, with its columns from the lowest level up."""
    _check_one_per_level(given, levels)
    return replace(given, inputs=tuple(given.inputs[place] for place in np.argsort(levels)))


def _check_one_per_level(given: Given, levels: list[float]) -> None:
    if len(given.inputs) != len(levels):
        raise ValueError(
            f"{given} must have a column for each of the {len(levels)} levels of q, "
            f"got {len(given.inputs)}"
        )


def _level_by_level(
    loss: Losses, params: Params, *, levels: list[float], everyone: _Entrants
) -> _Lineup:
    """Each model is one quantile, and meets only the rivals of its own level."""
    models = _paired_off(everyone.models, levels)
    # Several models may share a level, and then one rival for each level is enough.
    distinct_levels = [*dict.fromkeys(levels)]
    rival_levels = levels if len(everyone.rivals) == len(levels) else distinct_levels
    rivals = _paired_off(everyone.rivals, rival_levels)
    lineup: _Lineup = {}
    for level in distinct_levels:
        for own_loss in listed_losses(loss, params | {"q": level}):
            entrants = lineup.setdefault((own_loss,), _Entrants())
            entrants.models += models[level]
            entrants.rivals += rivals[level]
    return lineup


def _paired_off(entrants: list[Given], levels: list[float]) -> dict[float, list[Given]]:
    """For each level, the columns that predict it: one of a list, or one of each set."""
    columns_in_order = [entrants] if entrants else []
    if any(entrant.is_wide for entrant in entrants):
        columns_in_order = [_columns_of(entrant, levels) for entrant in entrants]
    elif entrants and len(entrants) != len(levels):
        argument = entrants[0].argument
        raise ValueError(
            f"a list of q pairs with {argument}, one column to a level, but there are "
            f"{len(levels)} levels and {len(entrants)} in {argument}. To judge a set of quantiles "
            f'as one model, write {argument}={{"my model": ["p10", "p50", "p90"]}}'
        )
    by_level: dict[float, list[Given]] = {level: [] for level in levels}
    for columns in columns_in_order:
        for level, column in zip(levels, columns, strict=True):
            by_level[level].append(column)
    return by_level


def _columns_of(given: Given, levels: list[float]) -> list[Given]:
    """Each level of a set of quantiles, on its own."""
    _check_one_per_level(given, levels)
    return [replace(given, inputs=(name,), is_wide=False) for name in given.inputs]


def _contest(losses: tuple[Loss, ...], entrants: _Entrants, predictions: Predictions) -> Contest:
    """Each model against each rival but itself. A model with no rival meets the constants."""
    models = [predictions.forecast(losses, model) for model in entrants.models]
    rivals = [predictions.forecast(losses, rival) for rival in entrants.rivals]
    if not models:
        matches = [Match(model=None, rival=rival) for rival in rivals]
        return Contest(losses=losses, matches=matches or [Match(model=None, rival=None)])
    matches = []
    for model in models:
        others = [rival for rival in rivals if not predictions.are_same(model.given, rival.given)]
        matches += [Match(model=model, rival=rival) for rival in others]
        if not others:
            matches.append(Match(model=model, rival=None))
    if rivals and not any(match.rival for match in matches):
        raise ValueError(
            f"{rivals[0].given} is the model itself; name another forecast, or leave baseline out"
        )
    return Contest(losses=losses, matches=matches)
