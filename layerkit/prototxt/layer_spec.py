"""One `layer { }` block, or one V1 `layers { }` block, and the Layer that it describes."""

import inspect
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from ..errors import counted, suggestion
from ..layer import Layer
from ..pycaffe import PythonLayer
from ..pycaffe.loading import with_adaptations
from ..registry import layer_types
from . import schema
from .keywords import any_blocks, builtin_keywords, custom_keywords
from .message import Message
from .parameters import ParamSpec, param_specs, stored_blob, v1_param_specs
from .parser import parse
from .python_param import python_class
from .source import Source

LayerTypes = Mapping[str, type[Layer]]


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
    if spec.cls is None:
        if spec.type in schema.DATA_TYPES:
            raise message.error(f"a {spec.type} layer exists only in a Net, as an input")
        raise unknown_types([spec], layer_types())
    return spec.build("TRAIN")


def layer_blocks(net: Message) -> list[Message]:
    if "layer" in net.fields and "layers" in net.fields:
        raise net.error("both 'layer' and the older 'layers' are used; keep to one", "layers")
    return net.all("layer", Message) + net.all("layers", Message)


class LayerSpec:
    """A layer's text. `cls` is None if no class has its type."""

    def __init__(self, message: Message, types: LayerTypes) -> None:
        self.message = message
        types = {"Python": PythonLayer, **types}
        self.name = message.one("name", str) or ""
        message.label = f"layer {self.name!r}" if self.name else "unnamed layer"
        self._is_v1 = message.name == "layers"
        self.general_fields = schema.LAYER_FIELDS + schema.V1_PARAM_FIELDS * self._is_v1
        self.type = _v1_type(message, types) if self._is_v1 else message.one("type", str) or ""
        if not self.type:
            any_blocks(message, self.general_fields)  # a misspelt field is the likelier cause
            raise message.error('it needs a type, such as type: "ReLU"')
        self.cls = types.get(self.type)
        self.is_builtin = bool(self.cls and self.cls.__module__.startswith("layerkit.layers."))
        self.bottoms = message.all("bottom", str)
        self.tops = message.all("top", str)
        self.loss_weights = message.all("loss_weight", float)
        self.propagate_down = message.all("propagate_down", bool)

    def params(self) -> list[ParamSpec]:
        return v1_param_specs(self.message) if self._is_v1 else param_specs(self.message)

    def build(self, phase: str) -> Layer:
        """A new layer, in `phase` unless the text gives another."""
        assert self.cls
        if self.cls is PythonLayer:
            cls, keywords = python_class(self.message, self.general_fields)
            if issubclass(cls, Layer):
                return with_adaptations(self.build_as(cls, keywords, phase))
            return self.build_as(PythonLayer, keywords, phase, cls)
        if self.is_builtin:
            keywords = builtin_keywords(self.message, self.cls, self.general_fields)
        else:
            keywords = custom_keywords(self.message, self.general_fields)
        return self.build_as(self.cls, keywords, phase)

    def build_as(
        self, cls: type[Layer], keywords: dict[str, Any], phase: str, *arguments: Any
    ) -> Layer:
        self._require_one_each("loss_weight", "top", self.tops)
        self._require_one_each("propagate_down", "bottom", self.bottoms)
        general: dict[str, Any] = {"phase": self.message.enum("phase", schema.PHASES) or phase}
        if weights := self.loss_weights:
            general["loss_weight"] = weights if len(weights) > 1 else weights[0]
        # A user's __init__ need not take these two, but one that names them may act on them.
        named = general.keys() & inspect.signature(cls.__init__).parameters
        with self.named_in_errors():
            try:
                layer = cls(*arguments, **{name: general[name] for name in named} | keywords)
            except TypeError as error:  # the text is at fault, not the caller's types
                raise ValueError(str(error)) from error
        for name in general.keys() - keywords.keys():
            setattr(layer, name, general[name])
        if stored := self.message.all("blobs", Message):
            layer.blobs = [stored_blob(block) for block in stored]
        if params := self.params():
            layer.param_propagate_down = [param.lr_mult != 0 for param in params]
        return layer

    @contextmanager
    def named_in_errors(self) -> Iterator[None]:
        """Say which layer an exception came from. Its type and traceback stay as they are."""
        try:
            yield
        except Exception as error:
            if type(error).__str__ is BaseException.__str__ and len(error.args) == 1:
                error.args = (f"{self.message.where()}: {error}",)
            else:
                error.add_note(self.message.where())
            raise

    def _require_one_each(self, field: str, role: str, names: list[str]) -> None:
        count = len(self.message.fields.get(field, ()))
        if count and names and count != len(names):
            problem = f"{field} has {counted(count, 'value')} for {counted(len(names), role)}"
            raise self.message.error(f"{problem}; give one for each, or none", field)


def unknown_types(specs: Iterable[LayerSpec], types: LayerTypes) -> ValueError:
    """One error for all of `specs`, with a line for each type."""
    by_type: dict[str, list[LayerSpec]] = {}
    for spec in specs:
        by_type.setdefault(spec.type, []).append(spec)
    lines = [f"{counted(len(by_type), 'unknown layer type')}:"]
    for name, (first, *others) in by_type.items():
        more = f" (and {counted(len(others), 'other layer')})" if others else ""
        hint = suggestion(name, [*types, *schema.DATA_TYPES, "Python"])
        lines.append(f"  {first.message.where()}{more}: unknown type {name!r}.{hint}")
    example = next(iter(by_type))
    lines.append(f'To add your own, put @layerkit.register("{example}") on a Layer subclass.')
    return ValueError("\n".join(lines))


def _v1_type(message: Message, types: LayerTypes) -> str:
    """The type that a V1 enum stands for: INNER_PRODUCT is InnerProduct, in forks too."""
    if "layer" in message.fields:
        raise message.error(
            "this is the V0 format; convert it with Caffe's upgrade_net_proto_text", "layer"
        )
    if any(isinstance(value, int) for value, _ in message.fields.get("type", ())):
        name = message.enum("type", schema.V1_TYPES) or ""
    else:
        name = message.one("type", str) or ""
    if name in types:
        return name
    known = {type_name.upper(): type_name for type_name in (*schema.DATA_TYPES, *types)}
    return (known | {"SOFTMAXLOSS": "SoftmaxWithLoss"}).get(name.replace("_", ""), name)
