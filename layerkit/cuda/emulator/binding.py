"""runtime.h, for ctypes."""

import ctypes
from ctypes import POINTER, c_char, c_char_p, c_int, c_size_t, c_uint, c_void_p
from enum import IntEnum

from ..errors import DeviceUnavailableError
from .build import runtime_library


class LaunchStatus(IntEnum):
    OK = 0
    INVALID = 1
    FAULT = 2
    NO_MEMORY = 3
    INTERRUPTED = 4
    UNSUPPORTED = 5


class Array(ctypes.Structure):
    _fields_ = (("name", c_char_p), ("address", c_void_p), ("size", c_size_t))


class Config(ctypes.Structure):
    _fields_ = (
        ("grid", c_uint * 3),
        ("block", c_uint * 3),
        ("shared_size", c_size_t),
        ("arguments", c_char_p),
        ("arguments_size", c_size_t),
        ("arrays", POINTER(Array)),
        ("array_count", c_size_t),
        ("unset_shared", c_void_p),
        ("race", c_void_p),
        ("stray_read", c_void_p),
        ("pointers", POINTER(Array)),
        ("pointer_count", c_size_t),
    )


class Fault(ctypes.Structure):
    _fields_ = (
        ("code", c_char * 32),
        ("detail", c_char * 1024),
        ("calls", c_size_t * 16),
        ("other", c_size_t),
    )


_FUNCTIONS = {
    "lk_allocate": (c_void_p, [c_size_t]),
    "lk_free": (c_int, [c_void_p]),
    "lk_write": (c_int, [c_void_p, c_void_p, c_size_t]),
    "lk_read": (c_int, [c_void_p, c_void_p, c_size_t]),
    "lk_copy": (c_int, [c_void_p, c_void_p, c_size_t]),
    "lk_fill": (c_int, [c_void_p, c_int, c_size_t]),
    "lk_load": (c_void_p, [c_char_p]),
    "lk_find_entry": (c_void_p, [c_void_p, c_char_p]),
    "lk_launch": (c_int, [c_void_p, POINTER(Config), POINTER(Fault)]),
    "lk_launch_code": (c_int, [c_void_p, c_void_p, POINTER(Config), POINTER(Fault)]),
}


def load_runtime() -> ctypes.CDLL:
    path = runtime_library()
    try:
        runtime = ctypes.CDLL(str(path))
    except OSError as error:
        raise DeviceUnavailableError(
            f"cannot load the emulator ({error}); delete {path.parent}, or set "
            "LAYERKIT_CACHE_DIR to a folder that programs may run from"
        ) from None
    for name, (result, parameters) in _FUNCTIONS.items():
        function = getattr(runtime, name)
        function.restype, function.argtypes = result, parameters
    return runtime
