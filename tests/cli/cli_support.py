"""Sample files, and a way to run commands among them."""

import shlex
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from polars_const.cli import run


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Run a command line among the sample files, check its status, and give its two streams."""
    monkeypatch.chdir(tmp_path)
    Path("shops.csv").write_text("shop,sales,w\nb,5,1\na,1,1\na,2,1\na,9,2\n")
    models().write_csv("models.csv")

    def call(line, status=0):
        got = run(shlex.split(line))
        streams = capsys.readouterr()
        assert got == status, streams.err
        return streams

    return call


def models():
    rng, g = np.random.default_rng(0), np.arange(200) % 4
    y = 10 * g + rng.normal(size=200)
    frame = pl.DataFrame({"g": g, "y": y, "day": np.arange(200) // 10, "w": rng.uniform(1, 2, 200)})
    return frame.with_columns(
        good=(y + 10 * g) / 2, same=10 * g + rng.normal(0, 0.15, 200), bad=10.0 * g + 3
    )
