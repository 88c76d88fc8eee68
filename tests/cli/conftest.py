"""Sample files, and a way to run commands among them."""

import shlex
from pathlib import Path

import pytest
from cli_support import models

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
