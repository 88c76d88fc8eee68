"""What the tests that run on both engines share."""

import math
import os
from types import SimpleNamespace

import polars as pl
import pytest

import polars_const as const
from polars_const import catalogue
from polars_const.validation import engines, reference
from polars_const.validation.agreement import agree
from polars_const.validation.check import checks

COSTS = catalogue.DECLARATIONS["cost"].parameters["costs"].example
NAN, INF = math.nan, math.inf
COLUMNS = ("weight", "pred", "baseline", "offset")
SHARES = pl.Map(pl.String, pl.Float64)

CATALOGUE = catalogue.examples()


def of_shares(loss):
    return isinstance(reference.definition(loss.name, loss.params), reference.OfShares)


def admits(loss, y):
    return not loss.definition.y_domain.excludes(y)


def each(losses):
    return pytest.mark.parametrize("loss", losses, ids=lambda loss: str(loss).split(":costs")[0])


def named(*names):
    """The entries of CATALOGUE with these names."""
    return [next(loss for loss in CATALOGUE if loss.name == name) for name in names]


def close(expected, rel=1e-12):
    """Like approx, but with no absolute tolerance for a tiny value to hide in."""
    if isinstance(expected, list):
        return [close(item, rel) for item in expected]
    if expected is None or isinstance(expected, str):
        return expected
    return pytest.approx(expected, rel=rel, abs=0, nan_ok=True)


def stack(*groups):
    """One frame from groups given as frames, or as dicts of columns."""
    frames = [pl.DataFrame(group, strict=False) for group in groups]
    numbered = [frame.with_columns(group=pl.lit(i)) for i, frame in enumerate(frames)]
    return pl.concat(numbered, how="vertical_relaxed")


def assert_agree(rows, verb, loss, got, want):
    groups = rows["group"].unique().sort()
    results = zip(groups, got, want, agree(rows, verb, loss, got, want), strict=True)
    wrong = [f"group {group!r}: {a!r}, not {b!r}" for group, a, b, ok in results if not ok]
    assert not wrong, "\n".join([f"{verb} of {loss} on {rows.columns}", *wrong])


class Engine:
    def __init__(self, run, error, only=None):
        self._run = run
        self._only = only  # the names of the checks that it can answer, if not all
        self.error = error  # what bad input raises

    def groups(self, verb, loss, rows, **params):
        """A verb's result for each group of the rows; `loss` is a name or a Loss."""
        if not isinstance(loss, str):
            loss, params = loss.name, loss.params
        return self._run(rows, verb, loss, params)

    def __call__(self, verb, loss, y, **keywords):
        """A verb's result for one group, whose columns are lists or series."""
        columns = {name: keywords.pop(name) for name in COLUMNS if name in keywords}
        return self.groups(verb, loss, stack({"y": y, **columns}), **keywords)[0]

    def checks(self, rows, loss):
        return [check for check in checks(rows, loss) if not self._only or check[0] in self._only]

    def check(self, loss, rows):
        """Assert that every verb agrees with the reference on every group."""
        for _, verb, used in self.checks(rows, loss):
            got, want = self.groups(verb, loss, used), REFERENCE.groups(verb, loss, used)
            assert_agree(used, verb, loss, got, want)


_answers = {}


def _reference(rows, *call):
    """Each engine asks the same questions, and the reference is slow."""
    key = repr((rows.schema, rows.rows(), call))
    if key not in _answers:
        _answers[key] = engines.on_reference(rows, *call)
    return _answers[key]


def _columns(rows):
    return {name: name for name in ("weight", "offset") if name in rows.columns}


def _best_by(rows, loss, params):
    table = const.best_by(rows, "y", const.loss(loss, **params), by="group", **_columns(rows))
    return table["best"], table["score"]


def _fit(rows, loss, params):
    table = const.fit(rows, "y", loss, by="group", prior=0, **_columns(rows), **params).table
    return table["constant"], table["score"]


class WholeQuery(Engine):
    """A query that gives constants and scores together, so that a check of both runs it once."""

    def __init__(self, query, only):
        super().__init__(self._answer, ValueError, only)
        self._query = query
        self._last = None

    def _answer(self, rows, verb, loss, params):
        call = os.environ.get("PYTEST_CURRENT_TEST"), rows.schema, loss, params
        if self._last is None or self._last.call != call or not self._last.rows.equals(rows):
            constants, scores = self._query(rows, loss, params)
            self._last = SimpleNamespace(call=call, rows=rows, constants=constants, scores=scores)
        return (self._last.scores if verb == "score" else self._last.constants).to_list()


REFERENCE = Engine(_reference, None)
WHOLE_QUERIES = {
    "best_by": WholeQuery(_best_by, ["best", "score"]),
    "fit": WholeQuery(_fit, ["best", "score", "intercept(offset)", "score(offset)"]),
}


def sample(loss, rng, size):
    """Random rows in the domain of a loss: many ties, and whole weights, some of them zero."""
    if loss.definition.on_labels:
        y, pred = (rng.choice(list(COSTS), size).tolist() for _ in range(2))
        if of_shares(loss):
            shares = rng.dirichlet([2, 2, 2], size).tolist()
            pred = pl.Series([dict(zip(COSTS, row, strict=True)) for row in shares], dtype=SHARES)
    elif not admits(loss, 2):
        y, pred = rng.choice([0, 0, 1, 1, 0.25], size), rng.uniform(0.05, 0.95, size)
    else:
        y, pred = rng.choice(rng.lognormal(1, 1.5, size), size), rng.lognormal(1, 1, size)
        if admits(loss, -3):
            y -= 3
        elif admits(loss, 0):
            y *= rng.random(size) < 0.7
    weight = [rng.integers(1, 4), *rng.integers(0, 4, size - 1)]
    return pl.DataFrame({"y": y, "weight": weight, "pred": pred, "offset": rng.normal(size=size)})
