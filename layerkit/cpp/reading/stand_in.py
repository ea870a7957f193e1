"""The stand-in: layerkit's own headers and runtime, which take the place of Caffe's core.

include/caffe/ has Caffe's names, include/third_party/ those of Boost, gtest and their like, and
include/layerkit/ what both are built on. runtime/ has the definitions, and the child's `main`.
"""

from functools import cache
from pathlib import Path

from ...native.lexer import decode
from .outline import CppFile

INCLUDE = Path(__file__).resolve().parents[1] / "include"
RUNTIME = INCLUDE.with_name("runtime")


@cache
def stand_in(name: str) -> CppFile:
    """Read one of the stand-in's headers, such as "caffe/blob.hpp"."""
    return CppFile.of(INCLUDE / name, decode((INCLUDE / name).read_bytes()))
