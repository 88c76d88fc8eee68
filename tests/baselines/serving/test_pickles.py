"""Pickles are stored data: those of earlier releases open, and new ones hold public names only."""

import copy
import gzip
import pickle
import pickletools
import subprocess
import sys
from pathlib import Path

import joblib
import polars as pl
import pytest
from sklearn.base import clone

import polars_const as const
from polars_const import sklearn

PICKLES = Path(__file__).parents[2] / "fixtures" / "pickles"


@pytest.fixture(params=["0.2.0", "0.3.0"])
def path(request):
    return PICKLES / f"{request.param}.pickle.gz"


@pytest.fixture
def stored(path):
    return pickle.loads(gzip.decompress(path.read_bytes()))


def assert_predicts_as_it_did(stored):
    new = pl.DataFrame(stored["new"])
    for name, model in stored["models"].items():
        values = model.transform(new).ravel() if name == "encoder" else model.predict(new)
        assert pl.Series(values).to_list() == stored["predictions"][name], name


def test_an_old_pickle_predicts_as_it_did(stored, path):
    assert_predicts_as_it_did(stored)
    assert_predicts_as_it_did(joblib.load(path))


def test_an_old_pickle_opens_where_nothing_is_imported_yet():
    # Each of these is then the first name of the package that its process sees.
    for module, name in [("holdout.folds", "Forward"), ("inputs.bins", "FittedBins")]:
        reference = f"cpolars_const.baselines.{module}\n{name}\n.".encode()
        program = f"import pickle; assert pickle.loads({reference}).__name__ == {name!r}"
        subprocess.run([sys.executable, "-c", program], check=True)


def test_an_old_estimator_keeps_its_arguments_and_can_be_fitted_again(stored):
    models = stored["models"]
    assert models["forward"].folds == const.forward("week", window=None)
    assert models["encoder"].folds == const.forward("week", window=2)
    assert models["regressor"].by == ["shop", const.bins("age", 3)]
    assert models["regressor"].loss == const.loss("pinball", q=0.9)
    if "crossed" in models:
        assert models["crossed"].by == const.crossed("shop", const.bins("age", 3))
    again = clone(models["regressor"]).fit(pl.DataFrame(stored["train"]), stored["y"])
    assert again.baseline_.by == models["regressor"].baseline_.by


def test_a_new_pickle_holds_only_public_names(stored):
    stored["tariff"] = const.crossed("a", 1, interactions=False)
    stored["backtest"] = const.forward("day", cutoff="origin")
    content = pickle.dumps(stored, protocol=3)  # this protocol writes each name in one piece
    names = {name for code, name, _ in pickletools.genops(content) if code.name == "GLOBAL"}
    public = {f"polars_const {name}" for name in const.__all__}
    public |= {f"polars_const.sklearn {name}" for name in sklearn.__all__}
    ours = {name for name in names if name.startswith("polars_const")}
    assert "polars_const load" in ours
    assert ours <= public
    again = pickle.loads(content)
    assert_predicts_as_it_did(again)
    assert (again["tariff"], again["backtest"]) == (stored["tariff"], stored["backtest"])


def test_a_pickled_baseline_keeps_its_own_convex_loss(stored):
    base = copy.deepcopy(stored["models"]["convex"])
    assert pl.DataFrame({"y": [0, 4]}).select(const.score("y", base.loss)).item() == 16


@pytest.mark.parametrize(
    "values",
    [
        pl.Series([None, None]),
        pl.Series([0.1, 0.5], dtype=pl.Float16),
        pl.Series([[1, 2], [3, 4]], dtype=pl.Array(pl.Int8, 2)),
        pl.Series([{"a": 1}, {"a": None}]),
        pl.Series([1, 2]).cast(pl.Time),
        pl.Series([1, 2]).cast(pl.Duration("ns")),
        pl.Series(["b", "a"], dtype=pl.Categorical(pl.Categories.random())),
    ],
    ids=lambda values: str(values.dtype)[:12],
)
def test_a_pickled_baseline_keeps_keys_of_rare_types(values):
    rows = pl.DataFrame({"k": values, "y": [1, 3]})
    base = const.fit(rows, "y", "mse", by="k", prior=0)
    assert pickle.loads(pickle.dumps(base)).predict(rows).equals(base.predict(rows))
