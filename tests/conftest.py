import os

import pytest
from threadpoolctl import threadpool_limits


@pytest.fixture(autouse=True, scope="session")
def _share_the_cores():
    """Test processes that each ran BLAS on every core would mostly wait for one another."""
    n_processes = int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", "1"))
    with threadpool_limits(max(1, os.cpu_count() // n_processes)):
        yield
