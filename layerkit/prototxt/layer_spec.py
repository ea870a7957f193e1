"""One `layer { }` block, or one V1 `layers { }` block, as data."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from ..layer import Layer
from ..registry import fork_type
from ..support.wording import counted, listed, type_suggestion
from . import schema
from .keywords import any_blocks, builtin_keywords
from .message import Message
from .parameters import ParamSpec, param_specs, v1_param_specs

LayerTypes = Mapping[str, type[Layer]]

_SOLVER_FIELDS = "net", "train_net", "test_net", "net_param", "base_lr", "lr_policy", "max_iter"


def layer_blocks(net: Message) -> list[Message]:
    if field := next((name for name in _SOLVER_FIELDS if name in net.fields), None):
        advice = "give the file that its 'net' or 'train_net' names"
        raise net.error(f"this is a solver's prototxt, and no net's; {advice}", field)
    if "layer" in net.fields and "layers" in net.fields:
        raise net.error("both 'layer' and the older 'layers' are used; keep to one", "layers")
    return net.all("layer", Message) + net.all("layers", Message)


class LayerSpec:
    """A layer's text. `cls` is None for a data layer or sink, a Python layer or an unknown type."""

    def __init__(self, message: Message, types: LayerTypes) -> None:
        self.message = message
        self.name = message.one("name", str) or ""
        message.label = f"layer {self.name!r}" if self.name else "unnamed layer"
        self._is_v1 = message.name == "layers"
        self.general_fields = schema.LAYER_FIELDS + schema.V1_PARAM_FIELDS * self._is_v1
        self.type = _v1_type(message, types) if self._is_v1 else message.one("type", str) or ""
        if not self.type:
            any_blocks(message, self.general_fields)  # a misspelt field is the likelier cause
            raise message.error('it needs a type, such as type: "ReLU"')
        self.cls = types.get(self.type)
        self.is_builtin = getattr(self.cls, "_is_builtin", False)
        self.is_data = not self.cls and self.type in schema.DATA_TYPES
        self.is_sink = not self.cls and self.type == schema.SINK_TYPE
        self.is_unknown = not (self.cls or self.is_data or self.is_sink or self.type == "Python")
        self._unused_blocks = self._find_unused_blocks()
        if self.is_builtin and fork_type(self.type) and not self._fits_builtin():
            self.cls, self.is_builtin, self._unused_blocks = fork_type(self.type), False, ()
        self.general_fields += self._unused_blocks
        self.bottoms = message.all("bottom", str)
        self.tops = message.all("top", str)
        self.loss_weights = message.all("loss_weight", float)
        self.propagate_down = message.all("propagate_down", bool)

    def _find_unused_blocks(self) -> tuple[str, ...]:
        """Only a built-in or a Python layer is known not to read a block."""
        if not (self.is_builtin or (self.type == "Python" and not self.cls)):
            return ()
        unused = set(schema.BLOCKS) - set(schema.blocks_of(self.type))
        return tuple(field for field in self.message.fields if field in unused)

    def _fits_builtin(self) -> bool:
        assert self.cls
        try:
            builtin_keywords(self.message, self.cls, self.general_fields + self._unused_blocks)
        except ValueError:
            return False
        return True

    def cautions(self) -> Iterator[str]:
        """Say what the text asks for in vain, or may not get."""
        if self._unused_blocks:
            blocks = listed(self._unused_blocks)
            yield f"{self.message.where()}: {self.type} ignores {blocks}, as in Caffe."
        if self.is_sink:
            yield f"{self.message.where()}: layerkit's {self.type} writes no file."
        in_fork: Any = fork_type(self.type) if self.is_builtin else None
        if source := in_fork and in_fork._changed_source():
            yield (
                f"the fork has changed {self.type}, and the built-in layer is used, which may give "
                f"other numbers. For the fork's, give {source} to layerkit.cpp.register or to "
                "--load. `layerkit audit` shows how they differ."
            )

    def params(self) -> list[ParamSpec]:
        return v1_param_specs(self.message) if self._is_v1 else param_specs(self.message)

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

    def require_matching_counts(self) -> None:
        for field, role, names in (
            ("loss_weight", "top", self.tops),
            ("propagate_down", "bottom", self.bottoms),
        ):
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
        hint = type_suggestion(name, [*types, *schema.DATA_TYPES, "Python"])
        lines.append(f"  {first.message.where()}{more}: unknown type {name!r}.{hint}")
    example = next(iter(by_type))
    lines.append(
        f'To add your own, put @layerkit.register("{example}") on a Layer subclass. '
        "For a fork's C++ layers, give its folder to layerkit.cpp.register, or to --load."
    )
    if sources := [top for (spec, *_) in by_type.values() if not spec.bottoms for top in spec.tops]:
        lines.append(f"To do without a data layer, give its tops' shapes: {listed(sources)}.")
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
    names = (*schema.DATA_TYPES, schema.SINK_TYPE, "Python", *types)
    known = {type_name.upper(): type_name for type_name in names}
    return (known | {"SOFTMAXLOSS": "SoftmaxWithLoss"}).get(name.replace("_", ""), name)
