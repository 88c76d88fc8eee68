"""A new Python process, for what happens only once in each."""

import os
import subprocess
import sys

import pytest


@pytest.fixture(scope="session")
def python():
    """Runs some code, with `sys`, `pl` and `const` imported, and gives what it prints."""

    def run(code, cwd=None, **environment):
        command = [sys.executable, "-c", f"import sys, polars as pl, polars_const as const\n{code}"]
        done = subprocess.run(
            command, env=os.environ | environment, cwd=cwd, text=True, capture_output=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    return run
