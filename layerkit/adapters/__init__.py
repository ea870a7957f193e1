"""Functions of numpy, torch and JAX as layers."""

from .framework import JaxLayer, TorchLayer
from .function import FunctionLayer

__all__ = ["FunctionLayer", "JaxLayer", "TorchLayer"]
