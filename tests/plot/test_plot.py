"""The charts hold the right numbers, and a real renderer draws them."""

import io
import math
import subprocess
import sys
from xml.etree import ElementTree

import polars as pl
import pytest

import polars_const as const

ODD = 'a.b[0] \\"</script>\x1b'


def texts(chart):
    """What the rendered chart says."""
    chart.save(svg := io.StringIO(), format="svg")
    return [text.strip() for text in ElementTree.fromstring(svg.getvalue()).itertext()]


def leaf_table(count, **columns):
    leaf = pl.int_range(count)
    table = pl.select(leaf=leaf, tree=0, rule=pl.format("x > {}", leaf), rows=1, weight=1.0)
    return table.with_columns(**{"stored": 1.0, "best": 2.0, "regret": leaf * 1.0} | columns)


def test_skill_shows_each_segment_with_its_interval():
    keys = [ODD] * 20 + [None, None, "flat"]
    data = pl.DataFrame({ODD: keys, "y": [*range(1, 23), 0]}).with_columns(model=pl.col("y") // 2)
    report = const.report(data, "y", "mae", pred="model", segments=ODD, train=data.tail(1))
    chart = const.plot.skill(report)
    assert chart.data["skill"].equals(report["skill"])
    for end in ("lower", "upper"):
        assert chart.data[end].equals(report[f"skill_{end}"])
        assert chart.data[end].is_null().to_list() == [False, False, True, True]
    shown = texts(chart)
    assert {"(all rows)", "(null)", "flat", "null", "model", "0%"} <= {*shown}
    assert "Skill under mae, against the global constant" in shown
    assert shown.count('a.b[0] \\"< /script>\ufffd') == 2  # the label and the axis title
    assert "</script>" not in chart.to_json()


def test_a_segment_may_have_any_name():
    data = pl.DataFrame({"s": ["(all rows)", "a\u2028b"] * 3, "y": range(6), "p": 1})
    chart = const.plot.skill(const.report(data, "y", "mae", pred="p", segments="s"))
    assert {"((all rows))", "(all rows)", "a\ufffdb"} <= {*texts(chart)}


def test_skill_keeps_the_losers_and_the_largest_gains_of_many_segments():
    route = pl.int_range(223 * 4) // 4
    data = pl.select(route=pl.format("r{}", route + 100), y=route + 1.0)
    loses = pl.col("y") > 220  # by less than any of the others gains
    data = data.with_columns(model=pl.when(loses).then(-pl.col("y") / 1000).otherwise("y"))
    train = pl.DataFrame({"y": [0.0]})
    chart = const.plot.skill(
        const.report(data, "y", "mae", pred="model", segments="route", train=train)
    )
    shown = [name for name in texts(chart) if name.startswith("r") and name != "route"]
    assert shown == ["r322", "r321", "r320", *(f"r{route}" for route in range(263, 320))]
    assert "The 60 of 223 segments that lose or gain the most in all." in chart.title.subtitle


def test_skill_tells_losses_apart_and_keeps_bins_in_order():
    data = pl.select(y=pl.int_range(120) * 1.0).with_columns(model=pl.col("y") * 5)
    report = const.report(data, "y", ["mae", "mse"], pred="model", segments=const.bins("y", 12))
    shown = texts(const.plot.skill(report))
    assert {"model (mae)", "model (mse)"} <= {*shown}
    ranges = report["y"].drop_nulls().unique(maintain_order=True).to_list()
    assert [name for name in shown if name in ranges] == ranges


def weekly(**options):
    """A report on 30 weeks, in the last of which the model is far off."""
    row = pl.int_range(900)
    data = pl.select(week=row // 30, shop=row % 3, y=row % 7)
    data = data.with_columns(
        date=pl.date(2024, 1, 1) + pl.duration(weeks="week"),
        model=pl.col("y") + pl.when(pl.col("week") == 29).then(50).otherwise(row % 2),
    )
    return const.report(data, "y", "mae", pred="model", **options)


@pytest.mark.parametrize(
    ("options", "is_over_time"),
    [
        ({"segments": "date"}, True),
        ({"segments": "week", "folds": const.forward("week")}, True),
        ({"segments": "shop", "folds": const.forward("week")}, False),
        ({"segments": "week"}, False),
        ({"segments": ["date", "shop"]}, False),
    ],
)
def test_times_run_along_the_horizontal_axis(options, is_over_time):
    across = const.plot.skill(weekly(**options)).to_dict()["layer"][0]["encoding"]["x"]
    assert (across["field"] == "time") == is_over_time


def test_skill_over_time_has_a_band_and_marks_what_is_off_the_axis():
    report = weekly(segments="date").rename({"date": ODD})
    chart = const.plot.skill(report)
    assert chart.data["lower"][1:].equals(report["skill_lower"][1:])
    assert chart.data["time"][1] == 1_704_067_200_000  # the first of January 2024
    shown = {*texts(chart)}
    assert "A triangle marks a skill below the axis." in shown
    assert any(label.startswith("Mar") for label in shown)
    assert 'a.b[0] \\"< /script>\ufffd' in shown
    weeks = const.plot.skill(weekly(segments="week"), over_time=True).data["time"]
    assert weeks.to_list() == [None, *range(30)]
    with pytest.raises(ValueError, match="one column of numbers or times"):
        const.plot.skill(weekly(), over_time=True)


def test_keys_are_drawn_best_first_and_one_far_off_is_written_out():
    skills = [-25.0, 0.2, None, *[0.1] * 70]
    names = ["far", ODD, "none", *map(str, range(70))]
    ranking = pl.DataFrame({"key": names, "groups": 3, "skill": skills})
    ranking = ranking.with_columns(skill_lower=pl.col("skill"), skill_upper=pl.col("skill") + 0.02)
    chart = const.plot.keys(ranking.head(3))
    assert chart.data["upper"].to_list() == pytest.approx([0.22, -24.98, None])
    assert {"\u22122,500%", "\u2212100%", "null"} <= {*texts(chart)}
    assert "The best 60 of 73 keys." in texts(const.plot.keys(ranking))


def test_loss_curve_has_its_lowest_point_at_the_best_constant():
    data = pl.DataFrame({ODD: [1, 2, 9, None, 10**9], "w": [1, 1, 3, 1, 0]})
    chart = const.plot.loss_curve(data, ODD, "pinball", q=0.3, weight="w")
    for c, score in chart.data.rows():
        losses = (max(0.3 * (y - c), 0.7 * (c - y)) for y in (1, 2, 9, 9, 9))
        assert score == pytest.approx(sum(losses) / 5)
    assert chart.data.sort("score")["constant"][0] == 2
    assert chart.data["constant"].max() < 10
    assert "The best constant is 2, with a score of 1.4" in texts(chart)


@pytest.mark.parametrize(
    ("y", "loss"), [([True, False], "log_loss"), ([0, 0], "poisson"), ([5], "mse")]
)
def test_loss_curve_stays_inside_the_domain(y, loss):
    curve = const.plot.loss_curve(pl.DataFrame({"y": y}), "y", loss).data
    assert len(curve) > 20
    assert curve["score"].is_finite().all()


@pytest.mark.parametrize(
    ("y", "loss", "cause"),
    [(["a"], "accuracy", "a numeric loss"), ([math.nan], "mse", "a finite best constant")],
)
def test_loss_curve_refuses_what_has_no_curve(y, loss, cause):
    with pytest.raises(ValueError, match=cause):
        const.plot.loss_curve(pl.DataFrame({"y": y}), "y", loss)


def test_leaves_of_a_real_tree():
    from sklearn.tree import DecisionTreeRegressor

    X, y = pl.DataFrame({"x": [0, 0, 0, 1]}), [1, 2, 9, 20]
    table = const.leaves(DecisionTreeRegressor().fit(X, y), X, y, loss="mae")
    chart = const.plot.leaves(table)
    assert chart.data.select("stored", "best").rows() == [(4, 2), (20, 20)]
    assert {"x <= 0.5 [0:1]", "stored", "best", "Regret times weight"} <= {*texts(chart)}


def test_leaves_with_labels_outputs_and_infinite_values():
    labels = texts(const.plot.leaves(leaf_table(2, stored=pl.lit("a"), best=pl.lit("b"))))
    assert "Regret times weight" in labels
    assert "Leaf value" not in labels
    chart = const.plot.leaves(leaf_table(100, best=math.inf, output=pl.lit("cat")))
    assert chart.data["regret"].to_list() == [*range(99, 69, -1)]
    assert "x > 99 [0:99 (cat)]" in texts(chart)


def test_leaves_lead_with_regret_times_weight_and_show_long_rules_whole():
    rule = " and ".join(f"feature_{i} <= 0.5" for i in range(12))
    table = leaf_table(3, weight=pl.Series([9.0, 9.0, 1.0]), rule=pl.lit(rule))
    chart = const.plot.leaves(table)
    assert chart.data["cost"].to_list() == [9, 2, 0]
    assert f"{rule} [0:1] {rule} [0:2]" in " ".join(filter(None, texts(chart)))


def test_a_missing_extra_says_what_to_install():
    code = """
import sys
import polars_const as const
sys.modules.update(altair=None, pyspark=None)
for name in ("plot", "spark"):
    try:
        getattr(const, name)
    except ModuleNotFoundError as error:
        print(error)
"""
    out = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    assert 'pip install ".[plot]"' in out
    assert 'pip install ".[spark]"' in out
