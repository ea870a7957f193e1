"""Checks a launch's arguments against the kernel's signature, and packs them."""

import struct
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from .array import DeviceArray
from .backend import Backend
from .signatures import DTYPE, TYPE_CODES, Parameter, Signature

FLOAT_TYPES: dict[np.dtype[Any], str] = {np.dtype("f"): "float", np.dtype("d"): "double"}

_NOT_PACKED = (struct.error, TypeError, OverflowError)


def float_type_of(signature: Signature, arguments: Sequence[Any], dtype: DTypeLike | None) -> str:
    """The C type that Dtype stands for, which is empty if the kernel is not a template."""
    parameters = signature.parameters
    if len(arguments) != len(parameters):
        raise TypeError(
            f"kernel {signature.name}({', '.join(map(str, parameters))}) "
            f"takes {len(parameters)} arguments, not {len(arguments)}"
        )
    if not signature.type_parameter:
        return ""
    if dtype is not None:
        if np.dtype(dtype) not in FLOAT_TYPES:
            raise TypeError(
                f"kernel {signature.name}: dtype is float32 or float64, not {np.dtype(dtype)}"
            )
        return FLOAT_TYPES[np.dtype(dtype)]
    for parameter, value in zip(parameters, arguments, strict=True):
        if parameter.is_pointer and parameter.type == DTYPE and value is not None:
            if not isinstance(value, DeviceArray):
                raise _not_an_array(signature, parameter, value)
            if value.dtype not in FLOAT_TYPES:
                problem = f"needs a float32 or float64 array, not {value.dtype}"
                raise TypeError(_about(signature, parameter, problem))
            return FLOAT_TYPES[value.dtype]
    raise TypeError(
        f"kernel {signature.name} is given no {signature.type_parameter} array to choose its "
        "type; pass dtype=np.float32 or np.float64"
    )


class Packer:
    """The layout of one kernel's parameters, for one float type."""

    def __init__(self, signature: Signature, float_type: str) -> None:
        self._signature = signature
        self._codes: list[str] = []
        self._pointers: list[tuple[int, Parameter, np.dtype[Any]]] = []
        self._flags: list[int] = []
        for position, parameter in enumerate(signature.parameters):
            code = TYPE_CODES[float_type if parameter.type == DTYPE else parameter.type]
            self._codes.append("P" if parameter.is_pointer else code)
            if parameter.is_pointer:
                # A Blob<int> serves for Caffe's unsigned masks too.
                dtype = np.dtype({"I": "i", "N": "P"}.get(code, code))
                self._pointers.append((position, parameter, dtype))
            elif code == "?":
                self._flags.append(position)
        self._pack = struct.Struct("".join(self._codes)).pack

    def pack(self, arguments: Sequence[Any]) -> tuple[Backend, bytes, list[tuple[str, int, int]]]:
        """The arrays' backend, and a Launch's `arguments` and `arrays`."""
        values, backend = list(arguments), None
        arrays: list[tuple[str, int, int]] = []
        for position, parameter, dtype in self._pointers:
            array = values[position]
            if array is None:
                values[position] = 0
                continue
            if not isinstance(array, DeviceArray):
                raise _not_an_array(self._signature, parameter, array)
            if array.dtype != dtype:
                problem = f"needs an array of {dtype}, not of {array.dtype}"
                raise TypeError(_about(self._signature, parameter, problem))
            if backend is None:
                backend = array._backend
            elif array._backend is not backend:
                problem = f"is on {array.device}, but `{arrays[0][0]}` is on {backend.name}"
                raise ValueError(_about(self._signature, parameter, problem))
            values[position] = array.ptr
            arrays.append((parameter.name, array.ptr, array.size * dtype.itemsize))
        if backend is None:
            raise TypeError(f"kernel {self._signature.name} is given no array to choose its device")
        for position in self._flags:  # struct would take any object's truth
            flag = values[position]
            if not isinstance(flag, (int, np.bool_, np.integer)) or flag not in (0, 1):
                raise self._bad_scalar(position, flag)
        try:
            return backend, self._pack(*values), arrays
        except _NOT_PACKED:
            position = next(i for i, code in enumerate(self._codes) if not _fits(code, values[i]))
            raise self._bad_scalar(position, values[position]) from None

    def _bad_scalar(self, position: int, value: Any) -> Exception:
        parameter, code = self._signature.parameters[position], self._codes[position]
        if code != "?" and isinstance(value, (int, float) if code in "fd" else (int, np.integer)):
            return OverflowError(_about(self._signature, parameter, f"cannot hold {value}"))
        wanted = {"?": "True or False", "f": "a number", "d": "a number"}.get(code, "an integer")
        given = repr(value) if np.isscalar(value) else type(value).__name__
        return TypeError(_about(self._signature, parameter, f"needs {wanted}, not {given}"))


def _fits(code: str, value: Any) -> bool:
    try:
        struct.pack(code, value)
    except _NOT_PACKED:
        return False
    return True


def _not_an_array(signature: Signature, parameter: Parameter, value: Any) -> TypeError:
    if isinstance(value, np.ndarray):
        advice = "a host array; pass a blob's gpu_data or gpu_diff, not its data or diff"
    elif hasattr(type(value), "gpu_data"):
        advice = "a Blob; pass its gpu_data or gpu_diff"
    else:
        advice = f"{type(value).__name__}; pass a blob's gpu_data or gpu_diff"
    return TypeError(_about(signature, parameter, f"needs a device array, not {advice}"))


def _about(signature: Signature, parameter: Parameter, problem: str) -> str:
    return f"kernel {signature.name}: parameter `{parameter}` {problem}"
