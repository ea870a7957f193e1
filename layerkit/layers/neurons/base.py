"""The base of the layers that map each value on its own."""

import inspect

from ...cuda import DeviceArray, Kernels
from ...layer import Blobs, Flags
from ..support import gpu
from ..support.base import BuiltinLayer
from ..support.loops import threaded


class Neuron(BuiltinLayer):
    """One bottom, and a top of its shape, which may be the same blob.

    Backward works from x, never from y: a later layer that runs in place may have changed the top.
    """

    _works_in_place = True
    _function: threaded  # (x, y, *constants)
    _gradient: threaded  # (x, dy, dx, *constants)
    _kernels: Kernels
    _kernel_prefix: str

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "_function" in vars(cls):  # its kernels are in the .cu beside it, under its name
            cls._kernels = gpu.kernels_beside(inspect.getfile(cls))
            cls._kernel_prefix = cls.__name__.lower()

    def _constants(self) -> tuple[float, ...]:
        return ()

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        top[0].reshape_like(bottom[0])
        self._typed_constants = tuple(map(bottom[0].dtype.type, self._constants()))

    def forward_cpu(self, bottom: Blobs, top: Blobs) -> None:
        self._x = self._kept_input(bottom, top).ravel()
        self._function(self._x, top[0].data.ravel(), *self._typed_constants)

    def backward_cpu(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        if propagate_down[0]:
            diffs = top[0].diff.ravel(), bottom[0].diff.ravel()
            self._gradient(self._x, *diffs, *self._typed_constants)

    def forward_gpu(self, bottom: Blobs, top: Blobs) -> None:
        self._gpu_x = self._kept_gpu_input(bottom, top)
        self._launch("forward", top[0].gpu_data)

    def backward_gpu(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        if propagate_down[0]:
            self._launch("backward", top[0].gpu_diff, bottom[0].gpu_diff)

    def _launch(self, stage: str, *arrays: DeviceArray) -> None:
        count, name = self._gpu_x.size, f"{self._kernel_prefix}_{stage}"
        self._kernels.launch(name, count, self._gpu_x, *arrays, *self._constants(), threads=count)
