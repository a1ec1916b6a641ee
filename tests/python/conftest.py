import gc

import pytest
import torch

torch.set_num_threads(1)  # the tensors are tiny, and idle threads spin


@pytest.fixture(params=["auto", "op", "module"])
def level(request):
    return request.param


@pytest.fixture(params=["auto", "op"])
def fine_level(request):
    """Those that name operators."""
    return request.param


@pytest.fixture(params=["at hand", "reduced"])
def memory(request, monkeypatch):
    """The second takes CPU tensors down the path of a GPU's."""
    if request.param == "reduced":
        monkeypatch.setenv("GRAPHSTEP_CPU_AS_DEVICE", "1")
    return request.param


@pytest.fixture(autouse=True)
def no_failure_of_ours(capfd):
    """The package hides its own faults from the job, but not from the tests."""
    yield
    assert "graphstep has failed" not in capfd.readouterr().err


@pytest.fixture(autouse=True)
def few_objects():
    """Sessions look through Python's objects for optimizers. This hides those of earlier tests."""
    gc.freeze()
    yield
    gc.unfreeze()
