import pytest
from clients import Api


@pytest.fixture
def api(served):
    made = Api(served.grpc)
    yield made
    made.anonymous.close()


@pytest.fixture
def ann(served):
    return served.user("ann")


@pytest.fixture
def bob(served):
    return served.user("bob")
