import pytest
from distributed import Client, LocalCluster


@pytest.fixture(scope="module")
def cluster():
    """Two worker processes. A nanny replaces one that dies."""
    options = {"threads_per_worker": 1, "dashboard_address": None, "memory_limit": "2GiB"}
    with LocalCluster(n_workers=2, processes=True, **options) as started, Client(started) as client:
        yield client
