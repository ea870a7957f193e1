"""Writing prototxts and .caffemodel files for tests."""

import numpy as np


def layer(name, kind, bottoms, tops, rest=""):
    blobs = f"bottom: {bottoms.split()} top: {tops.split()}"
    return f"layer {{ name: '{name}' type: '{kind}' {blobs} {rest} }}\n"


def dense(name, bottom, rest="", outputs=4):
    options = f"inner_product_param {{ num_output: {outputs} weight_filler {{ type: 'msra' }} }}"
    return layer(name, "InnerProduct", bottom, name, options + rest)


def varint(number):
    return bytes([number & 127 | 128]) + varint(number >> 7) if number > 127 else bytes([number])


def field(number, value):
    """One field in protobuf's wire format, written without the library that reads it."""
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    return varint(number << 3 | 2) + varint(len(value)) + value


def stored(array, old_sizes=False, double=False):
    array = np.asarray(array, "<f8" if double else "<f4")
    shape = field(7, field(1, b"".join(map(varint, array.shape))))
    if old_sizes:
        sizes = (1, 1, 1, 1, *array.shape)[-4:]
        shape = b"".join(field(number, size) for number, size in enumerate(sizes, 1))
    return field(8 if double else 5, array.tobytes()) + shape


def caffemodel(layers, version=2, extra=b"", **form):
    """`layers` maps names to arrays. `extra` goes into each layer."""
    outer, name_field, blobs_field = {2: (100, 1, 7), 1: (2, 4, 6), 0: (2, 1, 50)}[version]
    content = field(1, b"a net")
    for name, arrays in layers.items():
        blobs = b"".join(field(blobs_field, stored(array, **form)) for array in arrays)
        body = field(name_field, name.encode()) + extra + blobs
        content += field(outer, body if version else field(1, body))
    return content
