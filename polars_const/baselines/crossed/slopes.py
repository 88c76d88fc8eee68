"""How hard the rows of each group pull on its prediction: all that crossed effects need of a loss.

A row's pull is minus the first derivative of its loss, and its curvature is the second. A group's
move is how far its prediction lies from `start`, the best intercept of all rows. Moves are on the
link scale, in units of `Slopes.scale`.
"""

import numpy as np

from polars_const.catalogue import Loss, formulas
from polars_const.groups.columns import Array, looked_up, pieces
from polars_const.groups.runs import Runs
from polars_const.per_group import numeric
from polars_const.solvers.links import Identity, Log, Logit
from polars_const.solvers.means import Mean
from polars_const.support.jit import frozen, kernel

MAX_POWER = 4  # under a higher norm, a few extreme rows would set every effect


class Slopes:
    """The slopes of a loss on one run of `rows`, whose `c` is any offset. Row i is in `group[i]`.

    Attributes:
        rows: How many rows the loss sees, which is fewer than all if it trims.
        linked: Whether the loss has a log or logit link.
        events: How many of the rows inform the fit: under a log link those with a target above 0,
            under a logit those of the rarer class, and otherwise all.
        scale: A large move on the link scale: 1, or with no link the typical distance from `start`.
        smoothed: Whether the best constant is no mean. Such a loss may have kinks, which Newton's
            method cannot cross, so its slopes are averaged over `width` on either side.
    """

    def __init__(self, loss: Loss, rows: Runs, group: Array, start: float) -> None:
        self._loss, self._definition = loss, numeric.defined(loss)
        solver, offset = self._definition.solver, start if rows.c is None else start + rows.c[:]
        self._offset = np.broadcast_to(offset, len(group))
        if solver.trims:  # the loss is mse, on some of the rows
            rows = solver.seen(rows.having(c=np.arange(len(group)))).in_runs()
            assert rows.c is not None
            group, self._offset = group[rows.c[:]], self._offset[rows.c[:]]
        if self._definition.row is formulas.relative:  # mape is mae, weighted by 1 / |y|
            rows = rows.having(w=(1 if rows.w is None else rows.w) / np.abs(rows.y))
            self._definition = numeric.defined(Loss("mae"))
        self._group, self._rows, self.rows = group, rows, len(group)
        self.smoothed = not (isinstance(solver, Mean) or solver.trims)
        self.linked, self.scale, self.width = self._definition.link != Identity(), 1.0, 1.0
        ends = (0, 1) if isinstance(self._definition.link, Logit) else (0,) * self.linked
        self.events = min((np.count_nonzero(rows.y != end) for end in ends), default=self.rows)
        if not self.linked:
            sizes = np.abs(residuals := rows.y - self._offset)
            cap = np.quantile(sizes[sizes > 0], 0.9) if self.smoothed and sizes.any() else np.inf
            self.scale = float(np.average(np.minimum(sizes, cap), weights=rows.w)) or 1.0
            self._rows, self._cap = rows.having(y=residuals / self.scale), cap / self.scale

    def narrow(self, moves: Array, error: float, least_share: float) -> None:
        """Narrow the smoothing `width` toward `error`, how far the `moves` may be off by chance.

        Finer detail of the loss would only fit noise. Where many targets tie, the error shrinks
        along with the width, so the width stays above `least_share` of the typical residual.
        """
        rows, move = self._rows, looked_up(moves, self._group)
        [typical] = rows.mean(lambda y, c: np.minimum(np.abs(y - c), self._cap), rows.y, move)
        self.width = max(least_share * typical, min(error, self.width), self.width / 3)

    def shift(self, moves: Array) -> float:
        """The move to add to all groups, so that the intercept is the best for the loss itself.

        It is 0 unless the loss is a norm above MAX_POWER, as which the effects were fitted.
        """
        if self._definition.power <= MAX_POWER:
            return 0.0
        return float(numeric.intercept(self._loss, self._rows.having(c=moves[self._group]))[0])

    def add_up(self, moves: Array, sums: Array) -> None:
        """Write into `sums` a column for each group: four sums over its rows, given its move.

        With p a row's weighted pull and h its weighted curvature, they are of p, h, p² and p² h.
        """
        sums[:], move = 0, looked_up(moves, self._group)
        for rows in pieces(0, self.rows, 1 << 14):
            w = frozen(None if self._rows.w is None else self._rows.w[rows])
            _add_rows(frozen(self._group[rows]), w, *self._of_rows(rows, move[rows]), sums)

    def _of_rows(self, rows: slice, move: Array) -> tuple[Array, Array]:
        """Each of these rows' pull at its move, and its curvature, made never to be negative."""
        link, y, h = self._definition.link, self._rows.y[rows], self.width
        raw = move + self._offset[rows] if self.linked else move
        if isinstance(link, Log):
            expected = np.exp((2 - link.power) * raw)
            pull = (y if link.power == 1 else y * np.exp((1 - link.power) * raw)) - expected
            return pull, expected + min(link.power - 1, 1) * pull
        if isinstance(link, Logit):  # log loss, as the exponential one would overfit rare events
            chance = link.inverse(raw)
            return y - chance, link.scale * chance * (1 - chance)
        if not self.smoothed:
            return y - raw, np.ones(len(y))
        r = np.clip(y - raw, -1e6 * h, 1e6 * h)  # beyond that, the differences would be rounding
        row, power = self._definition.row, min(self._definition.power, MAX_POWER)
        unit = row(np.array([self.scale, -self.scale]), np.zeros(2)).max()
        below, at, above = (
            (row((r + side) * self.scale, np.zeros(1)) / unit) ** power for side in (h, 0, -h)
        )
        pull = (below - above) / (2 * h)
        # Far from a kink there is no curvature, and a step would have no bound.
        return pull, np.maximum((below + above - 2 * at) / h**2, np.abs(pull) / (np.abs(r) + h) / 4)


@kernel
def _add_rows(group: Array, w: Array, pull: Array, curvature: Array, sums: Array) -> None:
    for i in range(len(group)):
        weight = w[i] if len(w) else 1.0
        first, second = weight * pull[i], weight * curvature[i]
        terms = first, second, first**2, first**2 * second
        for j in range(4):
            sums[j, group[i]] += terms[j]
