import pytest
from clients import Api


@pytest.fixture
def api(served):
    made = Api(served.grpc)
    yield made
    made.anonymous.close()
