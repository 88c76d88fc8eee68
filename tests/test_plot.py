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
    data = pl.DataFrame({ODD: [ODD, ODD, None, None, "flat"], "y": [1, 4, 2, 9, 0]})
    data = data.with_columns(model=pl.col("y") // 2)
    report = const.report(data, "y", "mae", pred="model", segments=ODD, train=data.tail(1))
    chart = const.plot.skill(report)
    assert chart.data["skill"].equals(report["skill"])
    assert chart.data["lower"].equals(report["skill"] - 1.96 * report["skill_se"])
    shown = texts(chart)
    assert {"(all rows)", "(null)", "flat", "null", "model", "0%"} <= {*shown}
    assert shown.count('a.b[0] \\"< /script>\ufffd') == 2  # the label and the axis title
    assert "</script>" not in chart.to_json()


def test_skill_keeps_the_largest_of_many_segments():
    data = pl.select(y=pl.int_range(5_000)).with_columns(s=pl.col("y").sqrt().floor(), model=1)
    chart = const.plot.skill(const.report(data, "y", "mse", pred="model", segments="s"))
    assert chart.data["segment"].to_list() == ["(all rows)", *(f"{s}.0" for s in range(11, 71))]
    assert "The 60 largest of 71 segments." in chart.title.subtitle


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
    assert {"x <= 0.5 [0:1]", "stored", "best", "Regret"} <= {*texts(chart)}


def test_leaves_with_labels_outputs_and_infinite_values():
    labels = texts(const.plot.leaves(leaf_table(2, stored=pl.lit("a"), best=pl.lit("b"))))
    assert "Regret" in labels
    assert "Leaf value" not in labels
    chart = const.plot.leaves(leaf_table(100, best=math.inf, output=pl.lit("cat")))
    assert chart.data["regret"].to_list() == [*range(99, 39, -1)]
    assert "x > 99 [0:99 (cat)]" in texts(chart)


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
