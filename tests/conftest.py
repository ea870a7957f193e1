import pytest


def pytest_addoption(parser):
    parser.addoption("--seeds", type=int, default=2, help="seeds for each case of the zoo")


@pytest.fixture
def seeds(request):
    return range(request.config.getoption("--seeds"))
