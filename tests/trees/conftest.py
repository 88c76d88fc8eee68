"""What every tree test runs under."""

import pytest
from threadpoolctl import threadpool_limits


@pytest.fixture(autouse=True, scope="module")
def one_thread():
    """OpenMP threads spin while they wait, which makes small jobs slow on a busy machine."""
    with threadpool_limits(1, "openmp"):
        yield
