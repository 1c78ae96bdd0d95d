import pytest

from ...support.torches import NEWEST, OLDEST, RECORDED_TORCH, Torch


@pytest.fixture(scope="module", params=[OLDEST, RECORDED_TORCH, NEWEST])
def torch(request, tmp_path_factory, worker_id):
    of_this_run = tmp_path_factory.getbasetemp()
    if worker_id != "master":
        of_this_run = of_this_run.parent
    return Torch(request.param, tmp_path_factory.mktemp("torch"), of_this_run)
