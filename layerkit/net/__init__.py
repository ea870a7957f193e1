"""A prototxt's layers, built, joined and run by Caffe's rules."""

from .net import Net

__all__ = ["Net"]
