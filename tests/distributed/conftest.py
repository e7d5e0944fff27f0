import dask
import pytest
from dask.distributed import Client, LocalCluster


def two_workers():
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
    }
    # A worker tries this long to reach one that was killed.
    with dask.config.set({"distributed.comm.timeouts.connect": "10s"}):
        cluster = LocalCluster(**options)
    with cluster, Client(cluster, set_as_default=False) as client:
        yield client


client, doomed_client = (
    pytest.fixture(two_workers, scope="module", name="client"),
    pytest.fixture(two_workers, name="doomed"),
)


@pytest.fixture(params=["threads", "cluster"])
def scheduler(request):
    with dask.config.set(
        scheduler="threads" if request.param == "threads" else request.getfixturevalue("client")
    ):
        yield
