import dask
import pytest
from dask.distributed import Client, LocalCluster


@pytest.fixture(scope="module")
def client():
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
    }
    # The others try this long to reach a worker that was killed.
    config = {"distributed.comm.timeouts.connect": "5s", "distributed.worker.profile.enabled": False}
    with dask.config.set(config):
        client = Client(cluster := LocalCluster(**options), set_as_default=False)
    with cluster, client:
        yield client


@pytest.fixture(params=["threads", "cluster"])
def scheduler(request):
    with dask.config.set(
        scheduler="threads" if request.param == "threads" else request.getfixturevalue("client")
    ):
        yield
