"""Crossed keys: their effects against direct solutions, and what must not move them."""

import math
from datetime import date, datetime, timedelta
from itertools import combinations
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from samples import LINKED
from scipy.optimize import minimize
from sklearn.base import clone

import polars_const as const
from polars_const.baselines.crossed import effects
from polars_const.sklearn import BaselineClassifier, BaselineRegressor, TargetEncoder

AB, ABC = const.crossed("a", "b"), const.crossed("a", "b", "c")
FIXTURE = Path(__file__).parents[2] / "fixtures" / "baseline_format_2.parquet"


def table(rows=400, seed=0, sizes=(6, 5, 3)):
    """Keys with effects of their own, a little from one pair, and a target of each kind."""
    rng = np.random.default_rng(seed)
    a, b, c = (rng.integers(size, size=rows) for size in sizes)
    signal = np.sin(a * 1.7) + np.cos(b * 2.3) / 2 + np.sin(a * b) / 4
    offset = rng.normal(0, 0.5, rows)
    return pl.DataFrame(
        {"a": a, "b": b, "c": c, "signal": signal, "offset": offset}
        | {
            "y": signal + rng.normal(size=rows),
            "count": rng.poisson(np.exp(signal + offset)),
            "event": rng.random(rows) < 1 / (1 + np.exp(-signal - offset)),
            "w": rng.uniform(0.2, 3, rows),
            "day": rng.integers(4, size=rows),
        }
    )


def design(train, rows):
    """An intercept, and a column for each level in `train` of each term of a, b and c."""
    columns = [np.ones((len(rows), 1))]
    for keys in (x for size in (1, 2, 3) for x in combinations("abc", size)):
        levels = train.select(keys).unique(maintain_order=True).to_numpy()
        columns.append((rows.select(keys).to_numpy()[:, None] == levels).all(axis=2))
    return np.hstack(columns)


@pytest.mark.parametrize("prior", [0.01, 3, 1000])
def test_mse_is_the_ridge_solution(prior):
    train, new = table(200), table(seed=1, sizes=(7, 6, 4))
    x, w = design(train, train), train["w"].to_numpy()
    penalty = np.diag([0] + [prior] * (x.shape[1] - 1))
    ridge = np.linalg.solve(x.T * w @ x + penalty, x.T * w @ train["y"].to_numpy())
    base = const.fit(train, "y", "mse", by=ABC, weight="w", prior=prior)
    np.testing.assert_allclose(base.predict(new), design(train, new) @ ridge, atol=1e-6)
    assert base.prior == prior
    assert set(base.priors.values()) == {prior}


@pytest.mark.parametrize("loss", ["poisson", "log_loss"])
def test_a_mean_under_a_link_is_the_penalised_glm(loss):
    """The penalty is the prior times the curvature of a unit of weight at the global constant."""
    train, new, prior = table(200), table(seed=1, sizes=(7, 6, 4)), 2.5
    name = "count" if loss == "poisson" else "event"
    x, (y, w, offset) = design(train, train), train.select(name, "w", "offset").to_numpy().T
    options = {"weight": "w", "offset": "offset", "prior": prior}
    flat = const.fit(train, name, loss, **options).predict(train).to_numpy()
    if loss == "poisson":  # exposure counts as weight
        unit, cumulant, mean = w @ flat / (w @ np.exp(offset)), np.exp, np.exp
    else:
        unit = w @ (flat * (1 - flat)) / w.sum()
        cumulant, mean = lambda raw: np.logaddexp(0, raw), lambda raw: 1 / (1 + np.exp(-raw))
    penalty = prior * unit * (np.arange(x.shape[1]) > 0)

    def objective(beta):
        raw = x @ beta + offset
        value = w @ (cumulant(raw) - y * raw) + penalty @ beta**2 / 2
        return value, x.T @ (w * (mean(raw) - y)) + penalty * beta

    glm = minimize(objective, np.zeros(x.shape[1]), jac=True, tol=1e-10).x
    found = const.fit(train, name, loss, by=ABC, **options).predict(new, raw=True)
    np.testing.assert_allclose(found, design(train, new) @ glm + new["offset"], atol=1e-6)


def test_auto_finds_each_terms_ratio_of_noise_to_signal():
    rng, rows = np.random.default_rng(0), 20_000
    a, b, c = rng.integers([[400], [300], [50]], size=(3, rows))
    y = rng.normal(0, 1, 400)[a] + rng.normal(0, 0.25, 300)[b] + rng.normal(size=rows)
    data = pl.DataFrame({"a": a, "b": b, "c": c, "y": y})
    base = const.fit(data, "y", "mse", by=ABC)
    assert base.prior == "auto"
    assert [base.priors[key] for key in "ab"] == pytest.approx([1, 16], rel=0.25)
    assert base.priors["c"] > 500
    assert "a:b:c" not in base.priors  # nearly all of its levels are single rows


def test_every_linked_loss_gains_on_keys_that_cross(linked):
    data = table(1500, sizes=(40, 30, 1))
    noise = np.random.default_rng(1).uniform(-0.3, 0.3, len(data))
    data = data.with_columns(y=1 / (1 + (-pl.col("signal") - noise).exp()))
    train, test = data.head(1000), data.tail(500)
    floor = const.report(test, "y", linked, pred="y", train=train, weight="w")["score"].item()
    nested, crossed = (
        const.report(test, "y", linked, by=by, train=train, weight="w")["score"].item() - floor
        for by in (["a", "b"], AB)
    )
    assert crossed < 0.9 * nested


def test_no_target_moves_its_own_value_and_no_order_moves_any(linked, sample):
    data = sample(linked).with_columns(o=pl.col("w").fill_null(0) / 10)
    options = {"weight": "w", "offset": "o", "folds": "fold"}
    found = const.out_of_fold(data, "y", linked, by=AB, **options)
    own = data["fold"] == 1
    moved = data.with_columns(y=pl.when(own).then(pl.col("y") / 3).otherwise("y"))
    after = const.out_of_fold(moved, "y", linked, by=AB, **options)
    assert after.filter(own).equals(found.filter(own))
    assert not after.equals(found)
    turned = const.out_of_fold(data.reverse(), "y", linked, by=const.crossed("b", "a"), **options)
    np.testing.assert_allclose(turned.reverse(), found, atol=1e-4)


@pytest.mark.parametrize("loss", ["mse", "mae"])
@pytest.mark.parametrize("window", [None, 1])
def test_forward_is_a_fit_on_the_earlier_blocks(loss, window):
    data, folds = table(), const.forward("day", window=window)
    found = const.out_of_fold(data, "y", loss, by=ABC, folds=folds)
    assert found.is_null().equals(data["day"] == 0, check_names=False)
    for day in (1, 3):
        base = const.fit(data.filter(data["day"] < day), "y", loss, by=ABC, folds=folds)
        today = data["day"] == day
        np.testing.assert_allclose(found.filter(today), base.predict(data.filter(today)), atol=1e-9)


@pytest.mark.parametrize("prior", ["auto", 3])
@pytest.mark.parametrize("loss", ["mse", "mae"])
def test_a_backtest_fits_each_row_on_the_history_up_to_its_cutoff(loss, prior, monkeypatch):
    # `fit` and a backtest try nested keys on different folds, so a close call can go either way.
    # Here nested keys never win, which leaves the crossed fits and their priors to compare.
    monkeypatch.setattr("polars_const.baselines.crossed.selection.LEAST_GAIN", np.inf)
    history = table()
    options = {"by": AB, "prior": prior}
    cv = pl.concat(history.filter(pl.col("day") > day).with_columns(cutoff=day) for day in (0, 2))
    cv = cv.with_columns(
        by_hand=pl.concat(
            const.fit(history.filter(pl.col("day") <= day), "y", loss, **options).predict(rows)
            for (day,), rows in cv.group_by("cutoff", maintain_order=True)
        )
    )
    folds = const.forward("day", cutoff="cutoff")
    found = const.report(cv, "y", loss, pred="by_hand", train=history, folds=folds, **options)
    assert found["skill"].item() == pytest.approx(0, abs=1e-9)


def test_a_gap_keeps_the_latest_block_out_of_the_fit():
    data = table()
    found = const.out_of_fold(data, "y", "mse", by=AB, folds=const.forward("day", gap=1))
    base, last = const.fit(data.filter(pl.col("day") < 2), "y", "mse", by=AB), data["day"] == 3
    np.testing.assert_allclose(found.filter(last), base.predict(data.filter(last)), atol=1e-9)


def test_the_gate_suggests_crossing_only_for_several_nested_keys():
    train, test = table(200, sizes=(40, 40, 1)), table(seed=1, sizes=(40, 40, 1))

    def said(by):
        report = const.report(test, "y", "mse", pred="signal", by=by, train=train)
        return str(const.verdict(report, max_fallback=0))

    assert "cross them" in said(["a", "b"])
    assert "beats the crossed constant per a, b" in said(AB)
    test = test.with_columns(pl.col("a", "b") + 20)
    for by in ("a", AB):
        assert "match, use broader ones" in said(by)


def test_the_estimators_cross_names_or_positions():
    data = table()
    X, by = data.select("c", "a", "b"), const.crossed(1, -1)
    expected = const.fit(data, "y", "mae", by=AB).predict(data)
    regressor = clone(BaselineRegressor("mae", by=by)).fit(X.to_numpy(), data["y"])
    np.testing.assert_allclose(regressor.predict(X.to_numpy()), expected)
    encoder = TargetEncoder("mae", by=AB)
    held_out = const.out_of_fold(data, "y", "mae", by=AB)
    np.testing.assert_allclose(encoder.fit_transform(X, data["y"]).ravel(), held_out)
    np.testing.assert_allclose(encoder.transform(X).ravel(), expected)
    chance = const.fit(data, "event", "log_loss", by=AB).predict(data).to_numpy()
    classifier = BaselineClassifier(by=by).fit(X, np.where(data["event"], "yes", "no"))
    np.testing.assert_allclose(classifier.predict_proba(X), np.column_stack([1 - chance, chance]))
    assert (classifier.predict(X) == np.where(chance > 0.5, "yes", "no")).all()
    with pytest.raises(ValueError, match="for two classes"):
        BaselineClassifier(by=by).fit(X, data["day"])


def test_a_report_is_the_same_from_rows_scans_and_a_baseline(assert_close):
    train, test = table(), table(seed=1, sizes=(8, 7, 3))
    by, options = const.crossed("a", "b"), {"offset": "offset", "pred": "w", "segments": "c"}
    found = const.report(test, "count", "poisson", by=by, train=train, **options)
    base = const.fit(train.lazy(), "count", "poisson", by=by, offset="offset")
    assert_close(const.report(test.lazy(), "count", "poisson", train=base, **options), found)
    one_unseen = test.filter((pl.col("a") >= 6) | (pl.col("b") >= 5))
    assert found["fallback_rows"][0] == len(one_unseen) > 0
    assert found["prior"].is_null().all()
    assert const.report(test, "y", "mse", by=by, prior=7)["prior"].item() == 7


def test_the_table_is_a_tariff():
    data = table().with_columns(pl.col("a").cast(pl.String).replace("0", None))
    by = const.crossed("a", const.bins("w", [1]))
    base = const.fit(data, "count", "poisson", by=by)
    tariff = base.table
    assert tariff.columns == ["term", "a", "w", "rows", "weight", "effect"]
    sizes = tariff.group_by("term", maintain_order=True).agg(pl.len(), pl.sum("rows"))
    assert sizes.rows() == [("intercept", 1, 400), ("a", 6, 400), ("w", 2, 400), ("a:w", 12, 400)]
    low = tariff.filter(pl.col("a").is_null(), pl.col("w").ne_missing("(1, inf)"))
    new = pl.DataFrame({"a": [None, "unseen"], "w": 0.5})
    sums = [
        low["effect"].sum(),
        low.filter(pl.col("term").is_in(["intercept", "w"]))["effect"].sum(),
    ]
    assert base.predict(new).to_list() == pytest.approx(np.exp(sums))


def test_a_term_that_repeats_another_is_left_out():
    data = table().with_columns(c=pl.col("a") // 2)
    assert [*const.fit(data, "y", "mse", by=ABC, prior=1).priors] == ["a", "b", "c", "a:b", "b:c"]


@pytest.mark.parametrize("loss", ["mse", "mae"])
@pytest.mark.parametrize(("factor", "shift"), [(1e-200, 0), (1e200, 0), (1, 1e9)])
def test_the_units_of_targets_and_weights_do_not_matter(loss, factor, shift):
    data = table()
    moved = data.with_columns(pl.col("y") * factor + shift, pl.col("w") * factor)
    plain, found = (const.out_of_fold(x, "y", loss, by=AB, weight="w") for x in (data, moved))
    np.testing.assert_allclose((found - shift) / factor, plain, atol=1e-4)


def test_an_offset_of_log_exposure_equals_rates_weighted_by_exposure():
    data = table().with_columns(years=pl.col("offset").exp())
    data = data.with_columns(rate=pl.col("count") / pl.col("years"))
    counts = const.out_of_fold(data, "count", "poisson", by=AB, offset="offset")
    rates = const.out_of_fold(data, "rate", "poisson", by=AB, weight="years")
    np.testing.assert_allclose(counts, rates * data["years"], rtol=1e-9)


@pytest.mark.parametrize("origin", [datetime(2024, 5, 1), timedelta(days=3)])
def test_times_are_fitted_as_seconds(origin, tmp_path):
    data = table().with_columns((pl.col("y") * 1000).round())
    timed = data.with_columns(y=origin + pl.duration(seconds="y"))
    const.fit(timed, "y", "mae", by=AB).save(path := tmp_path / "base.parquet")
    for found, seconds in (
        (
            const.load(path).predict(data),
            const.fit(data, "y", "mae", by=AB).predict(data),
        ),
        (const.out_of_fold(timed, "y", "mse", by=AB), const.out_of_fold(data, "y", "mse", by=AB)),
    ):
        np.testing.assert_allclose(
            (found - origin).dt.total_microseconds() / 1e6, seconds, atol=1e-5
        )


@pytest.mark.parametrize("loss", ["poisson", "log_loss", "exponential"])
@pytest.mark.parametrize("events", [0, 1, 5])
def test_rare_events_keep_every_rate_near_the_global_one(loss, events):
    data = table(3000, sizes=(30, 20, 3)).with_columns(y=pl.int_range(3000) < events)
    rates = const.fit(data, "y", loss, by=ABC).predict(data)
    assert events / 3000 / 10 <= rates.min() <= rates.max() <= events / 3000 * 100


@pytest.mark.parametrize("rows", [1, 2, 50])
def test_one_value_is_predicted_as_it_is(linked, rows):
    data = table(rows).with_columns(y=0.3)
    found = const.fit(data, "y", linked, by=AB).predict(data)
    np.testing.assert_allclose(found, 0.3, rtol=1e-9)


def test_an_infinite_prior_gives_the_global_constant():
    found = const.fit(table(), "y", "mae", by=AB, prior=math.inf).predict(table())
    assert set(found) == {table()["y"].median()}


@pytest.mark.parametrize("prior", ["auto", 1])
@pytest.mark.parametrize("factor", [1e-110, 1e110, 1e200])
def test_the_unit_of_counts_does_not_matter(prior, factor):
    data = table()
    scaled = data.with_columns(pl.col("count") * factor)
    plain, found = (const.fit(x, "count", "poisson", by=AB, prior=prior) for x in (data, scaled))
    np.testing.assert_allclose(found.predict(data) / factor, plain.predict(data), rtol=1e-6)


@pytest.mark.parametrize("prior", ["auto", 0.01])
@pytest.mark.parametrize("flipped", [False, True])
def test_a_constant_stays_in_the_range_of_the_targets(prior, flipped):
    """The effects of b and y add up to 7, or once the targets are flipped, to -2."""
    train = pl.DataFrame({"a": [*"aab"] * 10, "b": [*"xyx"] * 10, "y": [3, 5, 5] * 10, "fold": 0})
    new = pl.DataFrame({"a": ["b"], "b": ["y"], "y": [100], "fold": [1]})
    if flipped:
        train = train.with_columns(y=5 - pl.col("y"))
    nearest = 0 if flipped else 5
    options = {"by": AB, "prior": prior}
    assert const.fit(train, "y", "mae", **options).predict(new).item() == nearest
    both = pl.concat([train, new], how="vertical_relaxed")
    assert const.out_of_fold(both, "y", "mae", folds="fold", **options)[-1] == nearest


@pytest.mark.parametrize("key", ["a", "b"])
@pytest.mark.parametrize("fitted", [False, True])
def test_renamed_values_are_fallbacks_and_all_renamed_is_an_error(key, fitted):
    train, test = table(), table(seed=1)
    options = {"by": AB, "train": const.fit(train, "y", "mse", by=AB) if fitted else train}
    some = test.with_columns(pl.col(key).replace(0, 100))
    found = const.report(some, "y", "mse", pred="signal", **options)
    assert found["fallback_rows"].item() == (test[key] == 0).sum()
    with pytest.raises(ValueError, match=f"no scored row's '{key}' is in train"):
        const.report(test.with_columns(pl.col(key) + 100), "y", "mse", pred="signal", **options)


def test_a_value_that_only_the_window_hides_is_no_fallback():
    data = table().filter((pl.col("a") != 0) | pl.col("day").is_in([0, 3]))
    data = data.with_columns(b=pl.when(day=3, b=0).then(100).otherwise("b"))
    options = {"by": AB, "folds": const.forward("day", window=1)}
    is_new = data["b"] == 100
    assert const.report(data, "y", "mse", **options)["fallback_rows"].item() == is_new.sum()
    base = const.fit(data.filter(pl.col("day") < 3), "y", "mse", **options)
    assert base.predict(data, details=True)["fallback"].to_list() == is_new.to_list()


def test_without_interactions_the_effects_are_the_relativities():
    rates = pl.DataFrame({"a": [*"ppqq"] * 50, "b": [*"xyxy"] * 50, "y": [0.1, 0.2, 0.3, 0.6] * 50})
    by = const.crossed("a", "b", interactions=False)
    for prior, within in ((1, 0.02), ("auto", 1e-3)):
        tariff = const.fit(rates, "y", "poisson", by=by, prior=prior).table
        assert tariff["term"].to_list() == ["intercept", "a", "a", "b", "b"]
        p, q = tariff.filter(term="a")["effect"].exp()
        assert q / p == pytest.approx(3, rel=within)


def test_a_poisson_tariff_with_a_tiny_prior_is_the_glm_of_statsmodels():
    import statsmodels.api as sm

    data, keys = table(2000), ["a", "b", "c", "day"]
    dummies = data.select(keys).to_dummies(drop_first=True).to_numpy()
    counts, offset = data["count"].to_numpy(), data["offset"].to_numpy()
    glm = sm.GLM(counts, sm.add_constant(dummies), sm.families.Poisson(), offset=offset).fit()
    by = const.crossed(*keys, interactions=False)
    tariff = const.fit(data, "count", "poisson", by=by, offset="offset", prior=1e-8)
    np.testing.assert_allclose(tariff.predict(data), glm.fittedvalues, rtol=1e-7)


def test_a_tariff_takes_32_keys():
    rng = np.random.default_rng(0)
    codes = rng.integers(2, size=(1500, 32))
    signal = codes @ np.linspace(-1, 1, 32)
    data = pl.DataFrame(codes).with_columns(y=signal + rng.normal(0, 0.1, 1500))
    by = const.crossed(*data.columns[:32], interactions=False)
    assert np.std(const.fit(data, "y", "mse", by=by).predict(data).to_numpy() - signal) < 0.05
    with pytest.raises(ValueError, match="2 to 32"):
        const.crossed(*data.columns, interactions=False)


def test_the_losses_that_a_refusal_offers_all_work():
    with pytest.raises(ValueError, match="no link, so no crossed keys") as refusal:
        const.fit(table(), "event", "brier", by=AB)
    offered = str(refusal.value).split("choose from ")[1].split(", ")
    assert {*offered} == {loss.name for loss in LINKED}


def test_no_rows_give_no_constant():
    for empty in (table().clear(), table().with_columns(y=pl.lit(None, pl.Float64))):
        base = const.fit(empty, "y", "mse", by=AB)
        with pytest.raises(ValueError, match="no rows to fit"):
            base.predict(table())
        with pytest.raises(ValueError, match="no rows to fit"):
            const.report(table(), "y", "mse", by=AB, train=empty)


def test_a_fit_that_has_not_converged_is_an_error(monkeypatch):
    monkeypatch.setattr(effects, "MAX_ROUNDS", 2)
    with pytest.raises(ValueError, match="did not converge"):
        const.out_of_fold(table(), "y", "mse", by=ABC)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda d: const.crossed("a"), "2 to 6 different"),
        (lambda d: const.crossed(*"abcdefg"), "2 to 6 different"),
        (lambda d: const.crossed("a", "a"), "2 to 6 different"),
        (lambda d: const.crossed(["a", "b"]), "argument of its own"),
        (lambda d: const.crossed("a", "b", interactions="no"), "True or False"),
        (
            lambda d: const.fit(d.with_columns(y=d["y"].scatter(3, math.nan)), "y", "mse", by=AB),
            "finite",
        ),
        (lambda d: const.out_of_fold(d, "event", "cross_entropy", by=AB), "use log_loss"),
        (lambda d: const.out_of_fold(d, "y", "mse", by=AB, prior=0), "prior above 0"),
        (lambda d: const.out_of_fold(d, "a", "mse", by=AB), "must not be the target"),
        (lambda d: const.out_of_fold(d, "y", "mse", by=["c", AB]), "the whole by of"),
        (lambda d: const.rank_keys(d, "y", "mse", "c", by=AB), "the whole by of"),
        (
            lambda d: const.report(
                d, "y", "mse", by=AB, train=const.fit(d, "y", "mse", by=[*"ab"])
            ),
            "leave by out",
        ),
        (lambda d: const.best_by(d, "y", "mse", by=AB), "the whole by of"),
        (lambda d: const.report(d, "y", "mse", segments=AB), "segments cannot take crossed"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call(table())


def test_saving_keeps_all_and_a_changed_file_is_refused(tmp_path):
    data = table().rename({"a": "term", "b": "effect"})
    base = const.fit(data, "y", "mae", by=const.crossed("term", "effect", "c"))
    base.save(path := tmp_path / "base.parquet")
    assert const.load(path) == base
    assert const.load(path).table.equals(base.table)
    assert const.load(path).predict(data).equals(base.predict(data))
    path.write_bytes(path.read_bytes().replace(b"[0, 1]", b"[0, 2]"))
    with pytest.raises(ValueError, match="damaged"):
        const.load(path)


def test_format_2_stays_readable():
    """The file holds a fit of six rows, with a prior of 1."""
    train = pl.DataFrame(
        {"area": [*"nnnss", None], "day": [date(2024, 1, d) for d in (1, 1, 9, 1, 9, 9)]}
    ).with_columns(claims=pl.Series([0, 1, 4, 0, 2, 1]), log_years=pl.int_range(6) / 10)
    by = const.crossed("area", const.bins("day", [date(2024, 1, 5)]))
    fresh = const.fit(train, "claims", "poisson", by=by, offset="log_years", prior=1)
    saved = const.load(FIXTURE)
    assert (saved.by, saved.offset, saved.priors) == (fresh.by, "log_years", fresh.priors)
    np.testing.assert_allclose(saved.predict(train), fresh.predict(train), rtol=1e-7)
