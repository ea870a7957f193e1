"""Layers that treat positive and negative values differently."""

from ..blob import Array
from ..layer import Blobs, Flags
from .base import BuiltinLayer, Engine
from .loops import threaded


class ReLU(BuiltinLayer):
    """y = x if x > 0, else negative_slope * x. Bottom and top have any one shape."""

    negative_slope: float = 0.0
    engine: Engine = "DEFAULT"
    _works_in_place = True

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        top[0].reshape_like(bottom[0])

    def forward_cpu(self, bottom: Blobs, top: Blobs) -> None:
        self._x = bottom[0].data.flatten() if top[0] is bottom[0] else bottom[0].data.ravel()
        _relu(self._x, top[0].data.ravel(), self.negative_slope)

    def backward_cpu(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        if propagate_down[0]:
            _relu_diff(self._x, top[0].diff.ravel(), bottom[0].diff.ravel(), self.negative_slope)


@threaded
def _relu(x: Array, y: Array, slope: float) -> None:
    for i in range(len(x)):
        y[i] = x[i] if x[i] > 0 else slope * x[i]


@threaded
def _relu_diff(x: Array, dy: Array, dx: Array, slope: float) -> None:
    for i in range(len(x)):
        dx[i] = dy[i] if x[i] > 0 else slope * dy[i]
