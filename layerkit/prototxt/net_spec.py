"""A net's text: the layers that its phase selects, and the shapes of its inputs."""

import operator
from collections.abc import Mapping, Sequence

from ..blob import Shape
from ..registry import layer_types
from ..support.wording import counted, suggestion
from . import schema
from .keywords import any_blocks, blob_shape, builtin_keywords
from .layer_spec import LayerSpec, layer_blocks, unknown_types
from .message import Entry, Message

InputShapes = Mapping[str, Sequence[int]]

_NET_FIELDS = (
    *("name", "layer", "layers", "input", "input_shape", "input_dim"),
    *("force_backward", "state", "debug_info"),
)


class NetSpec:
    def __init__(self, net: Message, phase: str, inputs: InputShapes) -> None:
        if phase not in schema.PHASES.values():
            raise ValueError(f"phase must be 'TRAIN' or 'TEST', not {phase!r}")
        if not isinstance(inputs, Mapping):
            raise TypeError(f"inputs must map names to shapes, not be a {type(inputs).__name__}")
        self.phase, self._given = phase, set(inputs)
        self._types = layer_types()
        self.layers = self._selected_layers(net)
        net.require_known(_NET_FIELDS)
        self.name = net.one("name", str) or ""
        self.force_backward = net.one("force_backward", bool) or False

        shapes = _header_shapes(net)
        if "input" in net.fields:
            self.layers.insert(0, LayerSpec(_header_as_layer(net), self._types))
        if not self.layers:
            raise net.error(f"the net has no layers in the phase {phase}")
        sources = [spec for spec in self.layers if self.is_input(spec)]
        for spec in sources:
            shapes |= self._declared_shapes(spec)
        self.input_shapes = _input_shapes(sources, shapes, inputs)

    def is_input(self, spec: LayerSpec) -> bool:
        """Whether the caller fills the tops. Given shapes stand in for a data layer of any type."""
        is_replaced = not spec.bottoms and not self._given.isdisjoint(spec.tops)
        return spec.is_data or _is_input_layer(spec) or is_replaced

    def _selected_layers(self, net: Message) -> list[LayerSpec]:
        state = net.one("state", Message) or Message(net.source)
        state.require_known(("phase", "level", "stage"))
        level, stages = state.one("level", int) or 0, set(state.all("stage", str))
        specs = [LayerSpec(block, self._types) for block in layer_blocks(net)]
        selected = [spec for spec in specs if _is_selected(spec.message, self.phase, level, stages)]
        unknown = [spec for spec in specs if spec.is_unknown and not self.is_input(spec)]
        if set(unknown) & set(selected):
            raise unknown_types(unknown, self._types)
        return selected

    def _declared_shapes(self, spec: LayerSpec) -> dict[str, Shape]:
        if spec.cls is None or not _is_input_layer(spec):
            any_blocks(spec.message, spec.general_fields)  # they tell where to find the data
            return {}
        given = builtin_keywords(spec.message, spec.cls, spec.general_fields).get("shape", [])
        shapes = [tuple(shape["dim"]) for shape in given]
        if len(shapes) == 1:
            shapes *= len(spec.tops)
        if shapes and len(shapes) != len(spec.tops):
            problem = f"{counted(len(shapes), 'shape')} for {counted(len(spec.tops), 'top')}"
            raise spec.message.error(f"{problem}; give one for all, or one for each")
        return dict(zip(spec.tops, shapes, strict=False))


def _is_input_layer(spec: LayerSpec) -> bool:
    return spec.type == "Input" and spec.is_builtin


def _is_selected(layer: Message, phase: str, level: int, stages: set[str]) -> bool:
    def holds(rule: Message) -> bool:
        rule.require_known(("phase", "min_level", "max_level", "stage", "not_stage"))
        least, most = rule.one("min_level", int), rule.one("max_level", int)
        return (
            rule.enum("phase", schema.PHASES) in (None, phase)
            and (least is None or level >= least)
            and (most is None or level <= most)
            and stages.issuperset(rule.all("stage", str))
            and stages.isdisjoint(rule.all("not_stage", str))
        )

    included = [holds(rule) for rule in layer.all("include", Message)]
    excluded = [holds(rule) for rule in layer.all("exclude", Message)]
    if included and excluded:
        raise layer.error("it has both include and exclude rules; keep to one kind", "exclude")
    return any(included) if included else not any(excluded)


def _header_shapes(net: Message) -> dict[str, Shape]:
    names, dims = net.all("input", str), net.all("input_dim", int)
    shapes = [blob_shape(shape) for shape in net.all("input_shape", Message)]
    inputs = counted(len(names), "input")
    if dims and shapes:
        raise net.error("both input_dim and input_shape are used; keep to one", "input_shape")
    if dims and len(dims) != 4 * len(names):
        problem = f"input_dim has {counted(len(dims), 'value')} for {inputs}; each needs 4"
        raise net.error(f"{problem}, or else use input_shape", "input_dim")
    if shapes and len(shapes) != len(names):
        problem = f"input_shape has {counted(len(shapes), 'shape')} for {inputs}"
        raise net.error(problem, "input_shape")
    shapes = shapes or [tuple(dims[i : i + 4]) for i in range(0, len(dims), 4)]
    return dict(zip(names, shapes, strict=False))


def _header_as_layer(net: Message) -> Message:
    offset = net.field_offsets["input"]
    layer = Message(net.source, "layer", offset)
    layer.fields = {
        "name": [Entry("input", offset)],
        "type": [Entry("Input", offset)],
        "top": net.fields["input"],
    }
    return layer


def _input_shapes(
    sources: list[LayerSpec], declared: dict[str, Shape], given: InputShapes
) -> dict[str, Shape]:
    names = [name for spec in sources for name in spec.tops]
    for name in given:
        if name not in names:
            hint = suggestion(str(name), names)
            raise ValueError(f"inputs has {name!r}, but the net's inputs are {names}.{hint}")
    shapes = declared | {name: _as_shape(name, shape) for name, shape in given.items()}
    if missing := [name for name in names if name not in shapes]:
        spec = next(spec for spec in sources if missing[0] in spec.tops)
        example = ", ".join(f"{name!r}: (...)" for name in missing)
        raise spec.message.error(
            f"the tops of this {spec.type} layer are inputs of the net, and need shapes: "
            f"pass inputs={{{example}}}"
        )
    return {name: shapes[name] for name in names}


def _as_shape(name: str, shape: Sequence[int]) -> Shape:
    # Not an array, since one of labels would pass for a shape.
    if not isinstance(shape, (tuple, list)) or not all(hasattr(d, "__index__") for d in shape):
        raise TypeError(
            f"inputs[{name!r}] must be a shape, a tuple of integers; "
            f"values go in net.blobs[{name!r}].data"
        )
    return tuple(map(operator.index, shape))
