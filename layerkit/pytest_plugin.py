"""pytest's fixtures and option. Every pytest run loads this, so it imports the library late."""

from collections import deque
from collections.abc import Generator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption(
        "--emulate-cuda",
        action="store_true",
        help="give torch layerkit's emulator as its CUDA device, and build for it the extensions "
        "of the projects that the tests lie in",
    )


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> Generator[None, object, object]:
    """Start before any conftest.py, which may import an extension or ask torch for a GPU."""
    options = early_config.known_args_namespace
    if options.emulate_cuda:
        from .cuda import CompileError, DeviceUnavailableError
        from .extensions import emulate_cuda
        from .support.emulation import last_fault, launched

        here = early_config.invocation_params.dir
        paths = [here / name.partition("::")[0] for name in options.file_or_dir]
        paths = [path.resolve() for path in paths if path.exists()] or [here]
        stack = ExitStack()
        early_config.add_cleanup(stack.close)
        try:
            stack.enter_context(emulate_cuda(*dict.fromkeys(map(_project_of, paths))))
        except (CompileError, DeviceUnavailableError) as error:
            raise pytest.UsageError(str(error)) from error
        early_config.pluginmanager.register(_Summary(launched))
        early_config.pluginmanager.register(_CaughtFaults(last_fault))
    return (yield)


class _CaughtFaults:
    """Fails a test in which a kernel's fault was caught, as by a wrapper that then falls back."""

    def __init__(self, last_fault: deque[str]) -> None:
        self._last_fault = last_fault

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, object, object]:
        self._last_fault.clear()
        result = yield
        code = getattr(getattr(item, "function", None), "__code__", None)
        is_expected = code is not None and "KernelFault" in code.co_names
        if self._last_fault and not is_expected:
            pytest.fail(f"a kernel's fault was caught: {self._last_fault[0]}", pytrace=False)
        return result


class _Summary:
    """Names the kernels that ran, since tests that skip or fall back to the CPU pass too."""

    def __init__(self, kernels: set[str]) -> None:
        self._kernels = kernels

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        getattr(session.config, "workeroutput", {})["layerkit_kernels"] = list(self._kernels)

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        """Take over what a worker of pytest-xdist has seen."""
        self._kernels.update(getattr(node, "workeroutput", {}).get("layerkit_kernels", ()))

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        from .support.wording import listed

        names = listed(sorted(self._kernels)) if self._kernels else "no kernel, so none was tested"
        terminalreporter.write_line(f"layerkit's emulator launched {names}")


def _project_of(path: Path) -> Path:
    """Find the nearest folder that is the root of a package or of a repository."""
    own = path if path.is_dir() else path.parent
    for folder in (own, *own.parents):
        if any((folder / name).exists() for name in ("setup.py", "pyproject.toml", ".git")):
            return folder
    return own


@pytest.fixture(params=["float64", "float32"])
def layer_dtype(request: pytest.FixtureRequest) -> Any:
    """Runs a test once for each dtype, as `numpy.float64` and `numpy.float32`."""
    import numpy as np

    return np.dtype(request.param).type


@pytest.fixture(params=["cpu", "cuda-emulated", "cuda"])
def layer_device(request: pytest.FixtureRequest) -> str:
    """Runs a test once for each device. One that is not available is skipped, with the reason."""
    from .blob import Blob
    from .cuda import DeviceUnavailableError

    try:
        return Blob(device=request.param).device
    except DeviceUnavailableError as error:
        pytest.skip(str(error))
