"""The base of the layers that map each value on its own."""

from ..layer import Blobs, Flags
from .base import BuiltinLayer
from .loops import threaded


class Neuron(BuiltinLayer):
    """One bottom, and a top of its shape, which may be the same blob.

    Backward works from x, never from y: a later layer that runs in place may have changed the top.
    """

    _works_in_place = True
    _function: threaded  # (x, y, *constants)
    _gradient: threaded  # (x, dy, dx, *constants)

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
