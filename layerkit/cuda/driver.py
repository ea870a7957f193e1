"""The device "cuda": the first visible GPU, through pycuda."""

from collections.abc import Sequence
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from numpy.typing import NDArray

from ..support.recorder import recorders
from .backend import Allocation, Backend, Launch, Module
from .context import Context, keep_forever
from .errors import DeviceUnavailableError
from .nvcc import compile_cubin, find_nvcc, nvcc_flags
from .pool import Pool

_OR_EMULATE = 'Without a GPU, use device="cuda-emulated".'


def open_backend() -> Backend:
    driver = _import_driver()
    return _Gpu(driver, _first_device(driver), find_nvcc())


def gpu_architecture() -> str:
    return _architecture_of(_first_device(_import_driver()))


def _architecture_of(device: Any) -> str:
    return "sm_{}{}".format(*device.compute_capability())


class _Gpu:
    name = "cuda"

    def __init__(self, driver: Any, device: Any, nvcc: str) -> None:
        self._driver, self._nvcc = driver, nvcc
        self._architecture = _architecture_of(device)
        nvcc_flags(nvcc, self._architecture)  # says now if it does not know this GPU
        self._context = Context(driver, device)
        self._pool = Pool(self._context, driver.mem_alloc, idle_limit=device.total_memory() // 8)
        self._modules: dict[str, Module] = {}

    def allocate(self, nbytes: int) -> Allocation:
        return self._pool.allocate(nbytes)

    def upload(self, address: int, values: NDArray[Any]) -> None:
        self._context.call(self._driver.memcpy_htod, address, values)

    def download(self, address: int, values: NDArray[Any]) -> None:
        self._context.call(self._driver.memcpy_dtoh, values, address)
        self._context.running.clear()  # the copy has waited for them

    def copy(self, target: int, source: int, nbytes: int) -> None:
        self._context.call(self._driver.memcpy_dtod, target, source, nbytes)

    def zero(self, address: int, nbytes: int) -> None:
        self._context.call(self._driver.memset_d8, address, 0, nbytes)

    def synchronize(self) -> None:
        self._context.synchronize()

    def load(self, source: str, entries: Sequence[str]) -> Module:
        if source not in self._modules:
            cubin = compile_cubin(self._nvcc, source, self._architecture)
            call = self._context.call
            module = keep_forever(call(self._driver.module_from_buffer, cubin))
            functions = {entry: call(module.get_function, entry) for entry in entries}
            self._modules[source] = _GpuModule(self._context, functions)
        return self._modules[source]


class _GpuModule:
    def __init__(self, context: Context, functions: dict[str, Any]) -> None:
        self._context, self._functions = context, functions

    def launch(self, launch: Launch) -> None:
        context, waits = self._context, bool(recorders())
        if waits and context.running:
            context.synchronize()  # or this kernel would be blamed for an earlier one's fault
        context.running[launch.kernel] = None
        # pycuda's public calls all end in this one, after packing what is packed already.
        start = self._functions[launch.entry]._launch_kernel
        context.call(start, launch.grid, launch.block, launch.arguments, launch.shared_bytes, None)
        if waits:
            context.synchronize()


def _import_driver() -> Any:
    if find_spec("pycuda") is None:
        raise DeviceUnavailableError(
            'device "cuda" needs pycuda, which is not installed. Install layerkit\'s `cuda` '
            f"extra, or run `pip install pycuda`. {_OR_EMULATE}"
        )
    try:
        return import_module("pycuda.driver")
    except ImportError as error:
        if "libcuda.so" in str(error):
            raise _no_driver(error) from error
        raise DeviceUnavailableError(
            f"pycuda is installed, but does not load ({error}). Rebuild it for this machine's "
            f"CUDA: `pip install --force-reinstall --no-cache-dir pycuda`. {_OR_EMULATE}"
        ) from error


def _first_device(driver: Any) -> Any:
    try:
        driver.init()
        if driver.Device.count():
            return driver.Device(0)
    except driver.Error as error:
        if "no CUDA-capable device" not in str(error):
            raise _no_driver(error) from error
    raise DeviceUnavailableError(
        'device "cuda" needs a GPU, and NVIDIA\'s driver finds none. See that `nvidia-smi` lists '
        f"one, and that CUDA_VISIBLE_DEVICES does not hide it. {_OR_EMULATE}"
    )


def _no_driver(error: Exception) -> DeviceUnavailableError:
    return DeviceUnavailableError(
        f'device "cuda" needs NVIDIA\'s driver, which is missing or does not start ({error}). '
        "Install or update it until `nvidia-smi` works; it also cannot start in a process forked "
        f"from one that uses CUDA. {_OR_EMULATE}"
    )
