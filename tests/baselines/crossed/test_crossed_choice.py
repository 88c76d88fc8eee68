"""Under "auto", crossed keys give way to nested keys or the global constant where those win."""

import itertools

import numpy as np
import polars as pl
import pytest

import polars_const as const
from benchmarks import crossed as benchmark
from polars_const.baselines.crossed import crossing, selection, trials
from polars_const.baselines.nested.learner import NestedLearner

pytestmark = pytest.mark.slow

AB = const.crossed("a", "b")
TWEEDIE = const.loss("tweedie", power=1.5)
TOP = const.loss("pinball", q=0.99)


def two_keys(draw, rows, sizes, seed=0):
    """Keys a and b with standard normal effects, from whose sum `draw` makes the targets."""
    rng = np.random.default_rng(seed)
    a, b = (rng.integers(size, size=rows) for size in sizes)
    signal = rng.normal(size=sizes[0])[a] + rng.normal(size=sizes[1])[b]
    day = rng.integers(4, size=rows)
    return pl.DataFrame({"a": a, "b": b, "day": day, "y": draw(rng, signal).astype(float)})


def stars(rng, signal):
    return np.clip(np.round(3.5 + 0.4 * signal + rng.normal(size=len(signal))), 1, 5)


def zero_inflated(rng, signal):
    return rng.poisson(np.exp(1 + 0.4 * signal)) * (rng.random(len(signal)) < 0.2)


def rare_amounts(rng, signal):
    has_claim = rng.random(len(signal)) < 0.01 * np.exp(0.3 * signal)
    return has_claim * rng.gamma(1, 1000, len(signal))


KINDS = {
    "stars": (stars, 5000, (300, 200), TOP),
    "zero-inflated": (zero_inflated, 300, (20, 15), "mse"),
    "rare": (rare_amounts, 5000, (50, 30), TWEEDIE),
}


@pytest.mark.parametrize("kind", KINDS)
def test_crossing_is_not_much_worse_than_nesting_or_the_global_constant(kind):
    draw, rows, sizes, loss = KINDS[kind]
    losses = np.zeros(3)
    for seed in range(5):
        data = two_keys(draw, rows + 10_000, sizes, seed)
        train, test = data[:rows], data[rows:]
        for place, by in enumerate((AB, ["a", "b"], None)):
            scored = test.with_columns(const.fit(train, "y", loss, by=by).predict(test))
            losses[place] += scored.select(const.score("y", loss, pred="constant")).item()
    crossed, nested, overall = losses
    assert crossed <= 1.05 * min(nested, overall)


def test_a_quantile_of_a_small_table_of_nested_keys_loses_little_by_crossing():
    problems = [benchmark.real("grouseticks", seed) for seed in range(20)]
    problems = [problem.under(benchmark.UPPER_DECILE) for problem in problems]
    crossed = sum(problem.score(problem.predictions(problem.crossed)) for problem in problems)
    nested = sum(problem.score(problem.predictions(problem.nested)) for problem in problems)
    assert crossed <= 1.05 * nested


def far_apart(rows=600, seed=0):
    """The values of a lie orders of magnitude apart, so their high quantiles are better nested."""
    rng = np.random.default_rng(seed)
    a, b, c = rng.integers([[10], [3], [2]], size=(3, rows))
    y = 3.0**a * np.round(rng.uniform(0.6, 1, rows), 1)
    return pl.DataFrame({"a": a, "b": b, "c": c, "day": rng.integers(4, size=rows), "y": y})


@pytest.mark.parametrize(
    ("loss", "target", "offset"),
    [
        ("mae", pl.col("y"), None),
        ("mse", pl.col("y"), "day"),
        ("mae", pl.datetime(2024, 1, 1) + pl.duration(seconds=pl.col("y").round()), None),
        ("poisson", pl.col("y"), "day"),
        ("poisson", 0 * pl.col("y"), None),
        ("log_loss", pl.col("y") * pl.col("day") > 100, "day"),
    ],
)
@pytest.mark.parametrize("nesting", [(2, 0, 1), (1, 2, 0), ()])
def test_nested_constants_are_written_as_effects(loss, target, offset, nesting, monkeypatch):
    monkeypatch.setattr(selection.Selection, "winner", lambda self, fold: nesting)
    monkeypatch.setattr(NestedLearner, "final_prior", lambda self: 2.0)
    data = far_apart(100).with_columns(y=target)
    new = far_apart().with_columns(pl.col("a", "b", "c") + 1)
    found = const.fit(data, "y", loss, by=const.crossed("a", "b", "c"), offset=offset)
    keys = ["abc"[place] for place in nesting]
    nested = const.fit(data, "y", loss, by=keys, offset=offset, prior=2)
    ours, theirs = (base.predict(new).to_physical() for base in (found, nested))
    np.testing.assert_allclose(ours, theirs, rtol=1e-12, atol=1e-9)


def test_nested_keys_take_over_where_they_win():
    data, by = far_apart(), const.crossed("b", "a")
    nested = const.out_of_fold(data, "y", TOP, by=["a", "b"])
    np.testing.assert_allclose(const.out_of_fold(data, "y", TOP, by=by), nested)
    priors = const.fit(data, "y", TOP, by=by).priors
    assert priors["a"] == priors["b:a"] < priors["b"] == np.inf


@pytest.mark.parametrize("interactions", [True, False])
@pytest.mark.parametrize("seed", range(3))
def test_a_key_that_a_sample_cannot_show_keeps_its_effects(interactions, seed, monkeypatch):
    """Each value of a has five rows, but hardly any has two in the sample."""
    monkeypatch.setattr(trials, "SAMPLE_ROWS", 100)
    rng = np.random.default_rng(seed)
    a = np.arange(20_000) // 5
    signal = rng.normal(size=4000)[a]
    data = pl.DataFrame({"a": a, "b": np.arange(20_000) % 2, "y": rng.normal(signal)})
    base = const.fit(data, "y", "mse", by=const.crossed("a", "b", interactions=interactions))
    assert np.var(base.predict(data).to_numpy() - signal) < 0.25


def test_the_global_constant_is_a_tariff_of_no_effects():
    data = two_keys(stars, 2000, (100, 50))
    base = const.fit(data, "y", TOP, by=const.crossed("a", "b", interactions=False))
    assert base.priors == {"a": np.inf, "b": np.inf}
    assert set(base.predict(data)) == {5.0}


@pytest.fixture(params=["all rows", "a sample"])
def tried_on(request, monkeypatch):
    if request.param == "a sample":
        monkeypatch.setattr(trials, "SAMPLE_ROWS", 140)
        monkeypatch.setattr(trials, "ENOUGH_EVIDENCE", 60)


@pytest.mark.parametrize("folds", ["day", "half", const.forward("day")], ids=str)
def test_no_target_moves_its_own_choice(folds, tried_on):
    """One fold's targets become noise, which the other folds then answer with another choice."""
    data = far_apart().with_columns(half=pl.col("day") // 2)
    own = data["day"] >= 2 if folds == "half" else data["day"] == 2
    noise = pl.Series(np.random.default_rng(1).normal(0, 1e5, len(data)))
    spoilt = data.with_columns(y=noise.zip_with(own, data["y"]))
    before, after = (const.out_of_fold(x, "y", TOP, by=AB, folds=folds) for x in (data, spoilt))
    assert after.filter(own).equals(before.filter(own))
    assert not after.equals(before)


def balanced(seed):
    """Three keys with equally many values and rows, under noise that makes the choice close."""
    rng = np.random.default_rng(seed)
    cells = [*itertools.product(range(4), repeat=3)] * 5
    data = pl.DataFrame(cells, ["a", "b", "c"], orient="row")
    y = rng.poisson(np.exp(rng.normal(0, 0.6, (4, 4))[data["a"], data["b"]]))
    return data.with_columns(y=y, day=rng.integers(4, size=len(data)))


@pytest.mark.parametrize("folds", [5, "day", const.forward("day")], ids=str)
def test_no_order_or_name_moves_a_fit(folds, tried_on):
    data = balanced(2)
    found = const.fit(data, "y", "mae", by=const.crossed("a", "b", "c"), folds=folds).predict(data)
    renamed = data.rename({"a": "z"})
    shuffled = renamed.sample(fraction=1, shuffle=True, seed=0)
    other = const.fit(shuffled, "y", "mae", by=const.crossed("c", "z", "b"), folds=folds)
    np.testing.assert_allclose(other.predict(renamed), found, atol=1e-6)


@pytest.mark.parametrize("folds", ["day", const.forward("day")], ids=str)
def test_no_order_or_name_moves_a_constant_out_of_fold(folds, tried_on):
    data = balanced(0)
    found = const.out_of_fold(data, "y", "mae", by=const.crossed("a", "b", "c"), folds=folds)
    turned = data.rename({"a": "z"}).reverse()
    other = const.out_of_fold(turned, "y", "mae", by=const.crossed("c", "z", "b"), folds=folds)
    np.testing.assert_allclose(other.reverse(), found, atol=1e-6)


@pytest.mark.parametrize("seed", range(3))
def test_a_report_judges_against_what_fit_gives(seed, tried_on):
    train = balanced(seed).with_columns(y=pl.when(pl.int_range(320) % 31 > 0).then("y"))
    test = balanced(seed + 10).with_columns(pl.col("c") - 1)
    by = const.crossed("a", "b", "c")
    test = test.with_columns(const.fit(train, "y", "mae", by=by).predict(test))
    table = const.report(test, "y", "mae", pred="constant", by=by, train=train)
    assert table["skill"].item() == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize(
    ("folds", "fits"),
    [(5, 5 + 10), (2, 2 + 10), (const.forward("day", window=None), 3 + 5)],
    ids=str,
)
def test_folds_with_the_same_sources_share_a_fit(folds, fits, monkeypatch):
    """The fits are those that predict, and those that only choose."""
    masks = []
    fit = crossing.Crossing.fit

    def counted_fit(self, is_source):
        masks.append(is_source.tobytes())
        return fit(self, is_source)

    monkeypatch.setattr(crossing.Crossing, "fit", counted_fit)
    const.out_of_fold(far_apart(), "y", "mse", by=AB, folds=folds)
    assert len(masks) == len(set(masks)) == fits


@pytest.mark.parametrize("folds", [5, "day", const.forward("day"), "train"], ids=str)
@pytest.mark.parametrize("kind", ["events", "stars"])
def test_one_fixed_number_never_passes(kind, folds):
    row = pl.int_range(200)
    events = pl.select(a=row % 4, b=row % 5, day=row // 50, y=(row % 7 == 0) * 1.0, fixed=0.0)
    ratings = two_keys(stars, 1000, (60, 40)).with_columns(fixed=5.0)
    data, loss = (events, "mae") if kind == "events" else (ratings, TOP)
    half = len(data) // 2
    options = {"train": data[:half]} if folds == "train" else {"folds": folds}
    scored = data[half:] if folds == "train" else data
    table = const.report(scored, "y", loss, pred="fixed", by=AB, **options)
    assert not const.verdict(table).passed


@pytest.mark.parametrize("seed", [38, 46])
def test_a_quantile_of_targets_that_nearly_all_tie_is_fitted(seed):
    data = benchmark.two_keys(seed, rows=600, sizes=(50, 30), loss=TOP, draw=rare_amounts).train
    base = const.fit(data, "y", "pinball", q=0.9, by=AB)
    assert base.predict(data).to_list() == [0] * len(data)


def test_a_backtest_of_few_series_has_evidence_enough_for_nested_keys():
    """Twelve series of unlike sizes drift, each with its own pattern over the week."""
    rng = np.random.default_rng(0)
    day = np.arange(400)
    level = rng.normal(4.5, 0.8, (12, 1)) + rng.normal(0, 0.025, (12, 400)).cumsum(axis=1)
    mean = np.exp(level + rng.normal(0, 0.15, (12, 7))[:, day % 7])
    history = pl.DataFrame(
        {
            "a": np.arange(12).repeat(400),
            "day": np.tile(day, 12),
            "y": (mean * rng.normal(1, 0.1, mean.shape)).ravel(),
            "w": (1 / mean.mean(axis=1)).repeat(400),
        }
    ).with_columns(b=pl.col("day") % 7)
    backtest = history.filter(pl.col("day") >= 301).with_columns(cutoff=pl.col("day") // 7 * 7 - 1)
    options = {"train": history, "weight": "w", "folds": const.forward("day", cutoff="cutoff")}
    crossed, nested = (
        const.report(backtest, "y", "mae", by=by, **options)["score"].item()
        for by in (AB, ["a", "b"])
    )
    assert crossed <= 1.05 * nested
