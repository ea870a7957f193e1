"""Caffe's binary files: the weights in a .caffemodel, and the values of a lone blob."""

import os
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from ..blob import Array, Shape
from .other_files import refuse_other_kinds
from .schema import IMAGE_AXES

MAX_BYTES = 2**31 - 1  # protobuf's own limit
_NUMBER_FIRST = b"\x08"  # the tag of a field 1 that is a number; a net's is its name


# The fields that lead to values, with Caffe's numbers. protobuf steps over all others, so a
# fork's need no schema. A "*" marks a repeated field.
_MESSAGES = {
    "Net": {"layers": (2, "V1Layer*"), "layer": (100, "Layer*")},
    "Layer": {"name": (1, "bytes"), "blobs": (7, "Blob*")},
    "V1Layer": {"layer": (1, "V0Layer"), "name": (4, "bytes"), "blobs": (6, "Blob*")},
    "V0Layer": {"name": (1, "bytes"), "blobs": (50, "Blob*")},
    "Blob": {axis: (number, "int32") for number, axis in enumerate(IMAGE_AXES, 1)}
    | {"data": (5, "float*"), "shape": (7, "Shape"), "double_data": (8, "double*")}
    | {"raw_data": (12, "bytes")},  # NVCaffe's
    "Shape": {"dim": (1, "int64*")},
}


class StoredBlob(NamedTuple):
    shape: Shape
    values: Array  # flat
    has_four_sizes: bool  # the old form, which pads a shorter shape with 1s in front
    is_raw: bool  # NVCaffe has put the values into a field of its own

    def fits(self, shape: Shape) -> bool:
        return self.shape == (1,) * (4 - len(shape)) * self.has_four_sizes + shape


class Weights(NamedTuple):
    layers: list[tuple[str, list[StoredBlob]]]
    is_whole: bool  # if not, these are the layers up to the damage


def read_weights(path: str | os.PathLike[str]) -> Weights:
    net, is_whole = _read("Net", path)
    layers = [*net.layer, *(old.layer if old.HasField("layer") else old for old in net.layers)]
    named = [(it.name.decode(errors="replace"), [*map(_stored, it.blobs)]) for it in layers]
    return Weights(named, is_whole)


def read_blob_values(path: str) -> Array:
    blob, is_whole = _read("Blob", path)
    if not is_whole:
        raise ValueError("it is cut short, or is not a binary BlobProto")
    return _stored(blob).values.astype(float)


def _stored(blob: Any) -> StoredBlob:
    is_old = any(map(blob.HasField, IMAGE_AXES))
    shape = [getattr(blob, axis) for axis in IMAGE_AXES] if is_old else blob.shape.dim
    field, dtype = (blob.double_data, np.float64) if blob.double_data else (blob.data, np.float32)
    return StoredBlob(tuple(shape), np.array(field, dtype), is_old, blob.HasField("raw_data"))


def _read(kind: str, path: str | os.PathLike[str]) -> tuple[Any, bool]:
    """Give as much of the message as can be read, and whether that is all of it."""
    from google.protobuf.message import DecodeError

    with open(path, "rb") as file:
        if os.fstat(file.fileno()).st_size > MAX_BYTES:
            raise ValueError(
                f"{path} is larger than the 2 GiB that Caffe can read; save the weights in parts, "
                "and give each to Net.copy_from"
            )
        content = file.read()
    refuse_other_kinds(path, content)
    if kind == "Net" and content.startswith(_NUMBER_FIRST):
        raise ValueError(
            f"{path} is no .caffemodel. It starts as a .solverstate, a mean image or an ONNX file "
            "does; for a .solverstate, give the .caffemodel of the same iteration"
        )
    message = _classes()[kind]()
    try:
        message.MergeFromString(content)
    except DecodeError:
        return message, False
    return message, True


@cache
def _classes() -> dict[str, Any]:
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

    file = descriptor_pb2.FileDescriptorProto(name="weights.proto")
    for name, fields in _MESSAGES.items():
        message = file.message_type.add(name=name)
        for field_name, (number, kind) in fields.items():
            field, item = message.field.add(name=field_name, number=number), kind.rstrip("*")
            field.label = field.LABEL_OPTIONAL if item == kind else field.LABEL_REPEATED
            if item in _MESSAGES:
                field.type, field.type_name = field.TYPE_MESSAGE, item
            else:
                field.type = field.Type.Value(f"TYPE_{item.upper()}")
    return message_factory.GetMessages([file], descriptor_pool.DescriptorPool())
