import os
import shutil

import pytest

from layerkit.cuda import DeviceUnavailableError
from layerkit.cuda.backend import GPU_DEVICES, backend_of

REQUIRED = {name.strip() for name in os.environ.get("LAYERKIT_REQUIRE", "").split(",")} - {""}


def pytest_addoption(parser):
    parser.addoption("--seeds", type=int, default=2, help="seeds for each case of the zoo")


def pytest_configure(config):
    if unknown := REQUIRED - {*GPU_DEVICES, "nvcc"}:
        raise pytest.UsageError(f"LAYERKIT_REQUIRE names unknown tools: {sorted(unknown)}")
    config.addinivalue_line("markers", 'gpu: runs on the device "cuda"')


@pytest.fixture
def seeds(request):
    return range(request.config.getoption("--seeds"))


def missing(tool, reason):
    """Skip, unless LAYERKIT_REQUIRE lists the tool."""
    if tool in REQUIRED:
        pytest.fail(f"LAYERKIT_REQUIRE lists {tool}, but: {reason}", pytrace=False)
    pytest.skip(reason)


def available(device):
    try:
        backend_of(device)
    except DeviceUnavailableError as error:
        missing(device, str(error))
    return device


@pytest.fixture
def emulator():
    return available("cuda-emulated")


@pytest.fixture(params=["cuda-emulated", pytest.param("cuda", marks=pytest.mark.gpu)])
def gpu_device(request):
    return available(request.param)


@pytest.fixture
def nvcc():
    return shutil.which("nvcc") or missing("nvcc", "nvcc is not on PATH")
