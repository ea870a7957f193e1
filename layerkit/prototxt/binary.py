"""The values in a binary BlobProto file. That is too little to depend on protobuf for."""

from pathlib import Path

import numpy as np

from ..blob import Array

_DTYPE_OF_FIELD = {5: "<f4", 8: "<f8"}  # data, double_data
_VARINT, _SIZED = 0, 2
_FIXED_SIZES = {1: 8, 5: 4}


def read_blob_values(path: str) -> Array:
    content, position = Path(path).read_bytes(), 0
    parts = [np.empty(0)]
    while position < len(content):
        key, position = _varint(content, position)
        field, encoding = divmod(key, 8)
        size = _FIXED_SIZES.get(encoding, 0)
        if encoding in (_VARINT, _SIZED):
            number, position = _varint(content, position)
            size = number if encoding == _SIZED else 0
        elif not size:
            raise ValueError("it is not a binary BlobProto")
        if position + size > len(content):
            raise ValueError("it is cut short, or is not a binary BlobProto")
        if field in _DTYPE_OF_FIELD:
            parts.append(np.frombuffer(content[position : position + size], _DTYPE_OF_FIELD[field]))
        position += size
    return np.concatenate(parts)


def _varint(content: bytes, position: int) -> tuple[int, int]:
    number = 0
    for count, byte in enumerate(content[position : position + 10]):
        number |= (byte & 0x7F) << 7 * count
        if byte < 0x80:
            return number, position + count + 1
    raise ValueError("it is cut short, or is not a binary BlobProto")
