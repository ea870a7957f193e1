"""From a layer's text to the Layer that it describes."""

import inspect
import warnings
from typing import Any

from ..layer import Layer
from ..prototxt import schema
from ..prototxt.keywords import builtin_keywords, custom_keywords
from ..prototxt.layer_spec import LayerSpec, layer_blocks, unknown_types
from ..prototxt.message import Message
from ..prototxt.parameters import stored_blob
from ..prototxt.parser import parse
from ..prototxt.source import Source
from ..registry import layer_types


def layer_from_prototxt(text: str) -> Layer:
    """The layer that `text` describes, with or without `layer { }` around its fields."""
    return layer_from_message(parse(Source.from_text(text)))


def layer_from_message(message: Message) -> Layer:
    if "layer" in message.fields or "layers" in message.fields:
        blocks = layer_blocks(message)
        if len(blocks) != 1:
            raise message.error(f"expected one layer, found {len(blocks)}; Net reads whole nets")
        message.require_known(("layer", "layers"), " Net reads whole nets.")
        message = blocks[0]
    spec = LayerSpec(message, layer_types())
    if spec.is_data or spec.is_sink:
        raise message.error(f"a {spec.type} layer exists only in a Net")
    if spec.is_unknown:
        raise unknown_types([spec], layer_types())
    for caution in spec.cautions():
        warnings.warn(caution, stacklevel=3)
    return build(spec, "TRAIN")


def build(spec: LayerSpec, phase: str) -> Layer:
    """A new layer, in `phase` unless the text gives another."""
    if spec.cls is None:
        from .python_param import python_layer  # only now, since it loads the pycaffe machinery

        return python_layer(spec, lambda *recipe: build_as(spec, phase, *recipe))
    if spec.is_builtin:
        keywords = builtin_keywords(spec.message, spec.cls, spec.general_fields)
    else:  # a C++ type has a schema to read its text by
        read = getattr(spec.cls, "_keywords_of", custom_keywords)
        keywords = read(spec.message, spec.general_fields)
    return build_as(spec, phase, spec.cls, keywords)


def build_as(
    spec: LayerSpec, phase: str, cls: type[Layer], keywords: dict[str, Any], *arguments: Any
) -> Layer:
    """Make a `cls`, and give it what every layer's text may say: phase, weights and blobs."""
    spec.require_matching_counts()
    general: dict[str, Any] = {"phase": spec.message.enum("phase", schema.PHASES) or phase}
    if weights := spec.loss_weights:
        general["loss_weight"] = weights if len(weights) > 1 else weights[0]
    # A user's __init__ need not take these two, but one that names them may act on them.
    named = general.keys() & inspect.signature(cls.__init__).parameters
    with spec.named_in_errors():
        try:
            layer = cls(*arguments, **{name: general[name] for name in named} | keywords)
        except TypeError as error:  # the text is at fault, not the caller's types
            raise ValueError(str(error)) from error
    for name in general.keys() - keywords.keys():
        setattr(layer, name, general[name])
    if stored := spec.message.all("blobs", Message):
        layer.blobs = [stored_blob(block) for block in stored]
    if params := spec.params():
        layer.param_propagate_down = [param.lr_mult != 0 for param in params]
    return layer
