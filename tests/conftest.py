import os
from contextlib import nullcontext

import pytest
from threadpoolctl import threadpool_limits


@pytest.fixture(autouse=True, scope="session")
def _share_the_cores():
    """Test processes that each ran BLAS on every core would mostly wait for one another."""
    with threadpool_limits(1) if "PYTEST_XDIST_WORKER" in os.environ else nullcontext():
        yield
