"""The part of the `caffe` package that a layer file uses."""

import sys
import time
from enum import IntEnum
from types import ModuleType
from typing import Any, NoReturn, Self

from ..registry import layer_types
from .blobs import BlobVec, BlobView
from .errors import refused_by_pycaffe


class Phase(IntEnum):
    """A number in BVLC's Caffe; forks made it an enum, and their layers test `str(self.phase)`."""

    TRAIN = 0
    TEST = 1

    def __str__(self) -> str:
        return self.name


class LayerParameter:
    """What Caffe passes to a layer's `__init__`. It has no fields there either."""


class Layer:
    """`caffe.Layer`."""

    type = "Python"

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        layer = super().__new__(cls)
        vars(layer)["blobs"] = BlobVec()
        return layer

    def __init__(self, param: LayerParameter | None = None) -> None:
        pass

    @property
    def blobs(self) -> Any:
        return vars(self)["blobs"]

    @blobs.setter
    def blobs(self, value: Any) -> None:
        refused_by_pycaffe("Assigning to self.blobs", "Use add_blob, or another name.")
        vars(self)["blobs"] = value

    def setup(self, bottom: list[BlobView], top: list[BlobView]) -> None:
        pass

    def reshape(self, bottom: list[BlobView], top: list[BlobView]) -> None:
        pass


class Timer:
    """`caffe.Timer`."""

    ms = _start = 0.0

    def start(self) -> None:
        self._start = time.perf_counter()

    def stop(self) -> None:
        self.ms = 1000 * (time.perf_counter() - self._start)


class _Absent(ModuleType):
    """What a layer file may import for its training script, but cannot use."""

    def __call__(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise NotImplementedError(
            f"{self.__name__} is not in layerkit's stand-in for caffe, which only runs layers"
        )

    def __getattr__(self, name: str) -> "_Absent":
        if name.startswith("_"):
            raise AttributeError(name)
        return _Absent(f"{self.__name__}.{name}")


_SETTINGS = (
    *("set_mode_cpu", "set_mode_gpu", "set_device", "set_random_seed", "init_log"),
    *("set_multiprocess", "set_solver_count", "set_solver_rank"),
)
_SOLVERS = ("SGD", "Nesterov", "AdaGrad", "RMSProp", "AdaDelta", "Adam")
_ABSENT = (
    *("Net", "NetSpec", "Classifier", "Detector", "layers", "params", "to_proto", "get_solver"),
    *(f"{name}Solver" for name in _SOLVERS),
    "NCCL",
)
_ABSENT_MODULES = (
    *("io", "net_spec", "pycaffe", "classifier", "detector", "draw", "coord_map"),
    "proto.caffe_pb2",
)


def _ignore_setting(*args: Any) -> None:
    """There is no global mode: the bottoms choose the device, and a check chooses the seed."""


def _modules() -> dict[str, ModuleType]:
    phases = {"TRAIN": Phase.TRAIN, "TEST": Phase.TEST}
    names = {
        **phases,
        **dict.fromkeys(_SETTINGS, _ignore_setting),
        **{name: _Absent(f"caffe.{name}") for name in _ABSENT},
        **{"Layer": Layer, "LayerParameter": LayerParameter, "Phase": Phase, "Timer": Timer},
        **{"Blob": BlobView, "BlobVec": BlobVec, "RawBlobVec": list},
        **{"BoolVec": list, "IntVec": list, "__version__": "1.0.0"},
        "log": lambda message: print(message, file=sys.stderr),
        "layer_type_list": lambda: sorted({*layer_types(), "Python"}),
        "has_nccl": lambda: False,
        "solver_count": lambda: 1,
        "solver_rank": lambda: 0,
    }
    modules = {name: ModuleType(name) for name in ("caffe", "caffe._caffe", "caffe.proto")}
    modules |= {f"caffe.{name}": _Absent(f"caffe.{name}") for name in _ABSENT_MODULES}
    vars(modules["caffe"]).update(names, __path__=[])
    vars(modules["caffe._caffe"]).update(names)
    vars(modules["caffe.pycaffe"]).update(names)
    vars(modules["caffe.proto"]).update(__path__=[])
    vars(modules["caffe.proto.caffe_pb2"]).update(phases)
    for name, module in modules.items():
        parent, _, child = name.rpartition(".")
        if parent:
            setattr(modules[parent], child, module)
    return modules


MODULES = _modules()


def install() -> None:
    """Make `import caffe` give the stand-in. `load` does not need this."""
    present = sys.modules.get("caffe")
    if present not in (None, MODULES["caffe"]):
        raise RuntimeError(
            f"another caffe is already imported ({present!r}); call install() first, "
            "or use layerkit.pycaffe.load, which leaves it alone"
        )
    sys.modules.update(MODULES)
