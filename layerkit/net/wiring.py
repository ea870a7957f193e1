"""From a net's text to its steps: layers in running order, joined by blobs, with splits."""

from dataclasses import dataclass, field

from .. import layer_rules
from ..blob import Blob
from ..layer import Layer, LossLayer
from ..prototxt.layer_spec import LayerSpec
from ..prototxt.net_spec import NetSpec
from ..support.wording import suggestion
from .build import build, build_as

# A layer's name, and a number. A blob's name will not do, since layers work in place.
Top = tuple[str, int]


@dataclass(eq=False)
class Step:
    name: str
    layer: Layer
    spec: LayerSpec  # for an automatic split, that of the layer whose top it copies
    bottom_names: list[str]
    top_names: list[str]
    loss_weights: list[float]
    automatic: bool = False
    sources: list[Top] = field(default_factory=list)  # of the bottoms

    bottom: list[Blob] = field(default_factory=list)
    top: list[Blob] = field(default_factory=list)

    # The plan for backward.
    needs_backward: bool = False
    propagate_down: list[bool] = field(default_factory=list)
    idle_tops: list[int] = field(default_factory=list)  # no gradient arrives at these

    @property
    def tops(self) -> list[Top]:
        return [(self.name, i) for i in range(len(self.top_names))]

    @property
    def kind(self) -> str:
        """The type of a built-in layer that the text names, or nothing."""
        return self.spec.type if self.spec.is_builtin and not self.automatic else ""

    @property
    def may_draw(self) -> bool:
        """Whether its passes may use random numbers. Of the built-in layers, only a few do."""
        return not self.automatic and self.kind in ("", "Dropout", "DummyData", "Pooling")

    @property
    def asked(self) -> list[bool]:
        """The text's propagate_down, which may be empty."""
        return [] if self.automatic else self.spec.propagate_down


Reader = tuple[Step, int]  # a step, and the index of one of its bottoms


def wire(net: NetSpec) -> list[Step]:
    """Steps in which no top is read twice, counting a loss weight as a read. No blobs yet."""
    blob_names = {name for spec in net.layers for name in spec.tops}
    steps = [_step(net, spec, blob_names) for spec in net.layers]
    readers = _readers(steps)
    wired = []
    for step in steps:
        wired.append(step)
        for i, weight in enumerate(step.loss_weights):
            if len(readers[step, i]) + bool(weight) > 1:
                wired.append(_split(step, i, readers[step, i], blob_names))
    layer_names: set[str] = set()
    latest: dict[str, Top] = {}
    for step in wired:  # Caffe lets two layers have one name, but then one would be hidden
        step.name = claim(step.name, layer_names)
        step.sources = [latest[name] for name in step.bottom_names]
        latest.update(zip(step.top_names, step.tops, strict=True))
    return wired


def _step(net: NetSpec, spec: LayerSpec, blob_names: set[str]) -> Step:
    from ..layers import Input, Silence  # here, because the layers load numba

    if net.is_input(spec):
        shapes = [{"dim": list(net.input_shapes[name])} for name in spec.tops]
        layer = build_as(spec, net.phase, Input, {"shape": shapes})
    elif spec.is_sink:
        layer = build_as(spec, net.phase, Silence, {})
    else:
        layer = build(spec, net.phase)
    tops = list(spec.tops)
    if isinstance(layer, LossLayer):  # as in Caffe, a loss need not name its top
        needed, _ = layer_rules.count_range(layer.num_tops)
        tops += [claim("(automatic)", blob_names) for _ in range(len(tops), needed)]
    with spec.named_in_errors():
        weights = layer_rules.loss_weights(layer, len(tops))
    name = spec.name or next(iter(spec.tops), spec.type)
    return Step(name, layer, spec, list(spec.bottoms), tops, weights)


def _readers(steps: list[Step]) -> dict[tuple[Step, int], list[Reader]]:
    """Who reads each top. A name means the latest top of that name, since layers work in place."""
    readers: dict[tuple[Step, int], list[Reader]] = {}
    latest: dict[str, tuple[Step, int]] = {}
    for step in steps:
        for i, name in enumerate(step.bottom_names):
            if name not in latest:
                problem = f"no earlier layer has the top {name!r}.{suggestion(name, latest)}"
                raise step.spec.message.error(problem, "bottom")
            readers[latest[name]].append((step, i))
        for i, name in enumerate(step.top_names):
            if name in latest:
                _check_in_place(step, i, latest[name], readers[latest[name]])
            latest[name] = step, i
            readers[step, i] = []
    return readers


def _check_in_place(step: Step, i: int, source: tuple[Step, int], readers: list[Reader]) -> None:
    name, (writer, top_id) = step.top_names[i], source
    if (step, i) not in readers:
        problem = f"{name!r} is already a top of {writer.name!r}, and is not bottom[{i}] here"
    elif len(readers) > 1:
        other = next(reader for reader in readers if reader != (step, i))[0]
        problem = f"it cannot overwrite {name!r} in place, because {other.name!r} reads it too"
    elif writer.loss_weights[top_id]:
        problem = f"it cannot overwrite {name!r} in place, because that has a loss weight"
    else:
        return
    raise step.spec.message.error(f"{problem}; give the top another name", "top")


def _split(step: Step, i: int, readers: list[Reader], blob_names: set[str]) -> Step:
    """Give each reader of top `i` a copy. Its loss weight moves to a copy that nobody reads."""
    from ..layers import Split

    name = f"{step.top_names[i]}_{step.name}_{i}_split"  # Caffe's name for it
    weights = [0.0] * len(readers)
    if step.loss_weights[i]:
        weights.insert(0, step.loss_weights[i])
        step.loss_weights[i] = 0.0
        step.layer.loss_weight = list(step.loss_weights)
    copies = [claim(f"{name}_{k}", blob_names) for k in range(len(weights))]
    for (reader, bottom_id), copy in zip(readers, copies[-len(readers) :], strict=True):
        reader.bottom_names[bottom_id] = copy
    layer = Split(loss_weight=weights if any(weights) else None, phase=step.layer.phase)
    return Step(name, layer, step.spec, [step.top_names[i]], copies, weights, automatic=True)


def claim(name: str, taken: set[str]) -> str:
    """`name`, or else the first of "name#2", "name#3" and so on that is free."""
    candidate, number = name, 1
    while candidate in taken:
        number += 1
        candidate = f"{name}#{number}"
    taken.add(candidate)
    return candidate
