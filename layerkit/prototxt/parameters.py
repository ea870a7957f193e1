"""What a layer's text says about its parameters: names, learning rates and values."""

import math
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from ..blob import Blob
from ..support.wording import counted
from . import schema
from .keywords import blob_shape
from .message import Message


class ParamSpec(NamedTuple):
    """A `param { }` block, with None for what it leaves out."""

    name: str | None
    share_mode: str | None
    lr_mult: float | None
    decay_mult: float | None


def param_specs(layer: Message) -> list[ParamSpec]:
    return [_param_spec(block) for block in layer.all("param", Message)]


def v1_param_specs(layer: Message) -> list[ParamSpec]:
    columns = zip_longest(
        layer.all("param", str),
        layer.all_enums("blob_share_mode", schema.SHARE_MODES),
        layer.all("blobs_lr", float),
        layer.all("weight_decay", float),
    )
    return [ParamSpec(*column) for column in columns]


def stored_blob(block: Message) -> Blob:
    """A `blobs { }` block."""
    block.require_known(("shape", "data", "diff", "double_data", "double_diff", *schema.IMAGE_AXES))
    if any(axis in block.fields for axis in schema.IMAGE_AXES):
        shape = tuple(block.one(axis, int) or 0 for axis in schema.IMAGE_AXES)
    else:
        given = block.one("shape", Message)
        shape = blob_shape(given) if given else ()
    if min(shape, default=0) < 0:
        raise block.error(f"the shape {shape} of blobs has a negative dimension")
    data, diff = (
        block.all(f"double_{field}", float) or block.all(field, float) for field in ("data", "diff")
    )
    for values in (data, diff or data):
        if len(values) != math.prod(shape):
            raise block.error(f"blobs has {counted(len(values), 'value')} for the shape {shape}")
    blob = Blob.from_array(np.reshape(data, shape))
    if diff:
        blob.diff = np.reshape(diff, shape)
    return blob


def _param_spec(block: Message) -> ParamSpec:
    block.require_known(ParamSpec._fields)
    return ParamSpec(
        block.one("name", str),
        block.enum("share_mode", schema.SHARE_MODES),
        block.one("lr_mult", float),
        block.one("decay_mult", float),
    )
