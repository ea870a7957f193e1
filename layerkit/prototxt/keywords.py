"""A layer's `*_param` blocks as the keywords of its class."""

from collections.abc import Mapping
from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from ..fillers import _BY_NAME as FILLERS
from ..fillers import Filler
from ..layer import Layer
from ..support.options import declared_options
from . import schema
from .message import NON_FINITE, Message, Word

_FOR_FORKS = " For a fork's field, write your own layer and name it with @layerkit.register."
_FILLER_FIELDS = {"type": str} | {
    field: hint for cls in FILLERS.values() for field, hint in declared_options(cls).items()
}


def builtin_keywords(layer: Message, cls: type, general: tuple[str, ...]) -> dict[str, Any]:
    """The fields of the blocks that Caffe reads for this type, as `cls` declares them."""
    options = declared_options(cls, Layer)
    names = schema.blocks_of(cls.__name__) if options else ()
    layer.require_known((*general, *names), _FOR_FORKS)
    keywords: dict[str, Any] = {}
    for name in names:
        if block := layer.one(name, Message):
            hints = {
                field: hint
                for field, hint in options.items()
                if len(names) == 1 or (field in schema.LOSS_FIELDS) == (name == "loss_param")
            }
            keywords |= _typed_fields(block, hints)
    return keywords


def custom_keywords(layer: Message, general: tuple[str, ...]) -> dict[str, Any]:
    """The fields of all blocks, in the types that their spelling suggests."""
    keywords: dict[str, Any] = {}
    for block in any_blocks(layer, general):
        for field, value in _guessed_fields(block).items():
            if field in keywords:
                raise block.error(f"{field} is in two blocks, but can be only one keyword", field)
            keywords[field] = value
    return keywords


def any_blocks(layer: Message, general: tuple[str, ...]) -> list[Message]:
    names = [field for field in layer.fields if field.endswith("_param")]
    layer.require_known((*general, *names), " A layer's own fields go in a *_param block.")
    return [block for name in names for block in layer.all(name, Message)]


def blob_shape(shape: Message) -> tuple[int, ...]:
    shape.require_known(["dim"])
    return tuple(shape.all("dim", int))


def _typed_fields(block: Message, hints: Mapping[str, Any]) -> dict[str, Any]:
    block.require_known(hints, _FOR_FORKS)
    return {field: _typed(block, field, hints[field]) for field in block.fields}


def _typed(block: Message, field: str, hint: Any) -> Any:
    hint = _bare(hint)
    if get_origin(hint) is tuple:
        return _typed_values(block, field, _bare(get_args(hint)[0]))
    block.require_lone(field)
    if not block.fields[field]:
        raise block.error(f"{field} takes one value, not an empty list", field)
    return _typed_values(block, field, hint)[0]


def _typed_values(block: Message, field: str, hint: Any) -> list[Any]:
    if names := schema.ENUMS.get(f"{block.name}.{field}", schema.ENUMS.get(field)):
        return block.all_enums(field, names)
    if hint in (bool, int, float, str):
        return block.all(field, hint)
    if hint is Filler:
        return [_typed_fields(filler, _FILLER_FIELDS) for filler in block.all(field, Message)]
    if field == "shape":
        return [{"dim": list(blob_shape(shape))} for shape in block.all(field, Message)]
    return [_guessed(value) for value, _ in block.fields[field]]


def _bare(hint: Any) -> Any:
    """`hint` without its `| None` and its bounds, which the layer checks."""
    while get_origin(hint) in (Union, UnionType, Annotated):
        hint = get_args(hint)[0]
    return hint


def _guessed_fields(block: Message) -> dict[str, Any]:
    fields = {}
    for field, entries in block.fields.items():
        values = [_guessed(value) for value, _ in entries]
        fields[field] = values if len(values) > 1 or field in block.listed else values[0]
    return fields


def _guessed(value: object) -> Any:
    if isinstance(value, Message):
        return _guessed_fields(value)
    if not isinstance(value, Word):
        return value
    if value in ("true", "True", "false", "False"):
        return value.lower() == "true"
    return float(value) if value.lower() in NON_FINITE else str(value)
