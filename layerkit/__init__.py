"""Caffe's layer test harness: is this backward right, and if not, why?"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .support.version import __version__ as __version__

if TYPE_CHECKING:
    from . import adapters, cpp, cuda, fillers, layers, pycaffe
    from .api.audit import audit
    from .api.check import check
    from .api.compare import compare
    from .api.copy_weights import copy_weights
    from .api.gradcheck import gradcheck, gradgradcheck
    from .api.sweep import sweep
    from .blob import Blob
    from .checks import Finding, GradientChecker, Mismatch, Report
    from .errors import GradientError, InconclusiveError
    from .extensions import emulate_cuda
    from .layer import Layer, LossLayer
    from .net import Net
    from .net.build import layer_from_prototxt
    from .pycaffe import PythonLayer
    from .registry import register

__all__ = [
    "Blob",
    "Finding",
    "GradientChecker",
    "GradientError",
    "InconclusiveError",
    "Layer",
    "LossLayer",
    "Mismatch",
    "Net",
    "PythonLayer",
    "Report",
    "adapters",
    "audit",
    "check",
    "compare",
    "copy_weights",
    "cpp",
    "cuda",
    "emulate_cuda",
    "fillers",
    "gradcheck",
    "gradgradcheck",
    "layer_from_prototxt",
    "layers",
    "pycaffe",
    "register",
    "sweep",
]

# Names load on first use: every pytest run imports this package, and so does `layerkit --help`.
_HOMES = {
    "Blob": "blob",
    "Finding": "checks",
    "GradientChecker": "checks",
    "GradientError": "errors",
    "InconclusiveError": "errors",
    "Layer": "layer",
    "LossLayer": "layer",
    "Mismatch": "checks",
    "Net": "net",
    "PythonLayer": "pycaffe",
    "Report": "checks",
    "audit": "api.audit",
    "check": "api.check",
    "compare": "api.compare",
    "copy_weights": "api.copy_weights",
    "emulate_cuda": "extensions",
    "gradcheck": "api.gradcheck",
    "gradgradcheck": "api.gradcheck",
    "layer_from_prototxt": "net.build",
    "register": "registry",
    "sweep": "api.sweep",
}

if not TYPE_CHECKING:  # or a type checker would take any misspelt name for one of these

    def __getattr__(name: str) -> Any:
        if name in _HOMES:
            globals()[name] = getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
            return globals()[name]
        if name in (*__all__, "testing"):
            return import_module(f"{__name__}.{name}")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
