import os
from importlib import import_module

import pytest

from layerkit.cuda import DeviceUnavailableError
from layerkit.cuda.backend import GPU_DEVICES, backend_of
from layerkit.cuda.nvcc import find_nvcc

pytest_plugins = ["pytester"]

REQUIRED = {name.strip() for name in os.environ.get("LAYERKIT_REQUIRE", "").split(",")} - {""}
CUDA = pytest.param("cuda", marks=pytest.mark.gpu)


def pytest_addoption(parser):
    parser.addoption("--seeds", type=int, default=2, help="seeds for each case of the zoo")
    parser.addoption(
        "--whole-sweeps", action="store_true", help="run every sweep, and all of its cases"
    )


def pytest_configure(config):
    if unknown := REQUIRED - {*GPU_DEVICES, "nvcc", "torch", "jax", "onnx", "triton"}:
        raise pytest.UsageError(f"LAYERKIT_REQUIRE names unknown tools: {sorted(unknown)}")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and report.when == "setup" and item.get_closest_marker("gpu"):
        if isinstance(report.longrepr, tuple):
            report.longrepr = (__file__, 1, report.longrepr[2])  # one line of summary for them all
    return report


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    if not config.getoption("--whole-sweeps"):
        config.hook.pytest_deselected(
            items=[i for i in items if i.get_closest_marker("whole_sweeps")]
        )
        items[:] = [item for item in items if not item.get_closest_marker("whole_sweeps")]
    for item in items:
        if getattr(item, "callspec", None) and item.callspec.params.get("layer_device") == "cuda":
            item.add_marker("gpu")


@pytest.fixture
def seeds(request):
    return range(request.config.getoption("--seeds"))


@pytest.fixture
def cap(request, monkeypatch):
    """Lets a limit on a sweep stand, unless sweeps are whole. Only those count lines, too."""
    if request.config.getoption("--whole-sweeps"):
        return lambda limit: None
    monkeypatch.setattr("layerkit.sweeps.line_coverage.LineCoverage.follow", lambda *_: None)
    monkeypatch.setattr("layerkit.sweeps.line_coverage.LineCoverage._lines", {})
    return lambda limit: limit


def open_or_skip(tool, open_tool):
    """What is missing skips the test, or fails it if LAYERKIT_REQUIRE lists the tool."""
    try:
        return open_tool()
    except (DeviceUnavailableError, ModuleNotFoundError) as error:
        reason = str(error)
    if tool in REQUIRED:
        pytest.fail(f"LAYERKIT_REQUIRE lists {tool}, but: {reason}", pytrace=False)
    pytest.skip(reason)


def available(device):
    return open_or_skip(device, lambda: backend_of(device).name)


@pytest.fixture
def emulator():
    return available("cuda-emulated")


@pytest.fixture(params=[CUDA])
def cuda(request):
    return available(request.param)


@pytest.fixture(params=["cuda-emulated", CUDA])
def gpu_device(request):
    return available(request.param)


@pytest.fixture
def nvcc():
    return open_or_skip("nvcc", find_nvcc)


@pytest.fixture
def torch():
    return open_or_skip("torch", lambda: import_module("torch"))


@pytest.fixture
def onnx():
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    return open_or_skip("onnx", lambda: import_module("onnxruntime") and import_module("onnx"))


@pytest.fixture
def triton():
    os.environ["TRITON_INTERPRET"] = "1"
    return open_or_skip("triton", lambda: import_module("triton"))


@pytest.fixture
def jax():
    return open_or_skip("jax", lambda: import_module("jax"))
