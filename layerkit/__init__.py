"""Caffe's layer test harness: is this backward right, and if not, why?"""

from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING

from . import cuda, fillers
from .blob import Blob
from .checks.check import check
from .checks.gradient_checker import GradientChecker
from .checks.report import Finding, Mismatch, Report
from .errors import GradientError, InconclusiveError
from .layer import Layer, LossLayer
from .net import Net
from .prototxt.layer_spec import layer_from_prototxt
from .registry import register

if TYPE_CHECKING:
    from . import layers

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
    "Report",
    "check",
    "cuda",
    "fillers",
    "layer_from_prototxt",
    "layers",
    "register",
]

_LOADED_ON_FIRST_USE = ("layers",)  # numba takes longer to import than most checks take to run


def __getattr__(name: str) -> ModuleType:
    if name in _LOADED_ON_FIRST_USE:
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
