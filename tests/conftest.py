import pytest
from harness import Rig


@pytest.fixture
def rig(tmp_path):
    """Runs commands; no server is started."""
    made = Rig(tmp_path)
    yield made
    made.close()


@pytest.fixture
def served(rig):
    """A rig whose commands find a server of its own."""
    rig.serve()
    return rig
