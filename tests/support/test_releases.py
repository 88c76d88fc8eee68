"""An unsupported release of Polars gets a message."""

import importlib
import tomllib
from pathlib import Path

import polars as pl
import pytest

from polars_const.support import releases


def test_the_range_is_the_one_that_pip_installs():
    project = tomllib.loads(Path(__file__).parents[2].joinpath("pyproject.toml").read_text("utf-8"))
    assert releases.POLARS in project["project"]["dependencies"]


@pytest.mark.parametrize("version", ["1.44.2", "3.0.0-beta.1", "3.0.0", "10.0.0"])
def test_another_release_is_refused(monkeypatch, version):
    monkeypatch.setattr(pl, "__version__", version)
    with pytest.raises(ImportError, match=f'Polars {version}: run pip install "polars>=2.*,<3"'):
        importlib.reload(releases)


def test_a_later_minor_release_is_taken(monkeypatch):
    monkeypatch.setattr(pl, "__version__", "2.10.0")
    assert importlib.reload(releases) is releases
