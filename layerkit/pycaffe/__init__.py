"""Layers that were written for pycaffe, run as they are."""

from .loading import load
from .python_layer import PythonLayer
from .stand_in import install

__all__ = ["PythonLayer", "install", "load"]
