"""Our target encoder beside scikit-learn's. Run it as a module for their held-out losses."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import polars as pl
from sklearn import preprocessing
from sklearn.model_selection import KFold

from benchmarks.harness import Case, Jobs, Settings, table
from examples.datasets import flights
from polars_const.sklearn import TargetEncoder

PEER = partial(preprocessing.TargetEncoder, target_type="continuous")


def encoding(settings: Settings, groups: int, text: bool) -> Jobs:
    data = table(settings, groups)
    X, y = data.select(pl.format("key {}", "g") if text else "g"), data["y"].to_numpy()
    return Jobs(lambda: TargetEncoder().fit_transform(X, y), lambda: PEER().fit_transform(X, y))


def cases(settings: Settings) -> Iterator[Case]:
    for groups, times in [(1_000, 8), (100_000, 4)]:
        for text in (False, True):
            name = f"encoder fit_transform, {groups:,} {'text' if text else 'integer'} keys"
            prepare = partial(encoding, settings, groups, text)
            yield Case(name, prepare, "scikit-learn", must=1 / times, aim=1 / 20, allowance=0.005)


def main() -> None:
    """The loss of each plane's encoding as a prediction of the delay, over five held-out folds."""
    data = flights().drop_nulls("arr_delay")
    X, y = data.select("tailnum"), data["arr_delay"].to_numpy()
    encoders = {"scikit-learn": PEER(), "mse": TargetEncoder(), "mae": TargetEncoder("mae")}
    for name, encoder in encoders.items():
        errors = np.concatenate(
            [
                encoder.fit(X[train], y[train]).transform(X[test])[:, 0] - y[test]
                for train, test in KFold(5, shuffle=True, random_state=0).split(y)
            ]
        )
        print(f"{name}: mse {np.mean(errors**2):.2f}, mae {np.mean(abs(errors)):.3f}")


if __name__ == "__main__":
    main()
