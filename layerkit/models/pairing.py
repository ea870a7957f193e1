"""Pairing the layers of a net that have weights with the submodules of its port.

Shapes and the order of running would do for a chain. But branches run in any order: Caffe's ResNet
runs its shortcut first, and torch's last. So a submodule's candidates, the layers whose shapes fit,
are narrowed in turn to those
- that read what its own sources were paired with;
- that have as many weights after them, on the heaviest way to an output;
- that have its name.
A step that would leave none is passed over, since the port may have mistakes. Of several that
remain, the first is taken. If they lie side by side, that choice is reported as a tie.
"""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ..blob import Array, Shape
from ..net import Net
from ..net.wiring import Step, Top
from ..support.wording import listed


@dataclass(eq=False)
class Unit:
    """A layer with weights, or one call of a submodule that has some."""

    name: str
    shapes: list[Shape]  # for batch normalisation, of the mean and the variance alone
    normalises: bool
    sources: frozenset["Unit"] = frozenset()  # the nearest units that lead to it
    is_affine: bool = False  # a submodule that normalises has a weight and a bias as well
    values: list[Array] = field(default_factory=list)  # a layer's, as torch would hold them
    scale: "Unit | None" = None  # the Scale right after a BatchNorm layer

    def __str__(self) -> str:
        return f"{self.name or 'the Module itself'} [{listed(map(str, self.shapes))}]"


class Pairing(NamedTuple):
    layers: dict[Unit, list[Unit]]  # of each submodule: one, or a BatchNorm and its Scale
    ties: list[tuple[Unit, list[Unit]]]  # a submodule, and the layers that it could be
    left_layers: list[Unit]
    left_modules: list[Unit]


def units_of(net: Net) -> list[Unit]:
    """List the layers that have weights, in running order."""
    units: dict[str, Unit] = {}
    behind: dict[Top, frozenset[Unit]] = {}
    for step in net.steps:
        sources = frozenset[Unit]().union(*(behind[top] for top in step.sources))
        if step.layer.blobs:
            values = _as_in_torch(step)
            shapes, normalises = [x.shape for x in values], step.kind == "BatchNorm"
            unit = units[step.name] = Unit(step.name, shapes, normalises, sources, values=values)
            sources = frozenset([unit])
            before = units.get(step.sources[0][0]) if step.kind == "Scale" else None
            if before and before.normalises and unit.shapes[0] == before.shapes[0]:
                before.scale = unit
        behind |= dict.fromkeys(step.tops, sources)
    return list(units.values())


def _as_in_torch(step: Step) -> list[Array]:
    values = [blob.data for blob in step.layer.blobs]
    if step.kind == "BatchNorm":
        mean, variance, factor = values
        return [x / factor if factor.any() else 0 * x for x in (mean, variance)]  # as Caffe does
    if step.kind == "InnerProduct" and getattr(step.layer, "transpose", False):
        return [values[0].T, *values[1:]]
    return values


def pair(layers: Sequence[Unit], modules: Sequence[Unit]) -> Pairing:
    """Pair each submodule, in running order, with a layer that is still free."""
    free, pairing = dict.fromkeys(layers), Pairing({}, [], [], [])
    heights = _heights([*layers, *modules])
    for module in modules:
        sources = {pairing.layers[it][-1] for it in module.sources if it in pairing.layers}
        candidates = [layer for layer in free if _fits(layer, module)]
        for is_likely in _tests(module, sources, heights):
            candidates = list(filter(is_likely, candidates)) or candidates
        if not candidates:
            pairing.left_modules.append(module)
            continue
        layer = candidates[0]
        rivals = [it for it in candidates[1:] if free.keys().isdisjoint(it.sources)]
        if rivals:
            pairing.ties.append((module, [layer, *rivals]))
        pairing.layers[module] = _with_scale(layer, module)
        for taken in pairing.layers[module]:
            free.pop(taken, None)
    pairing.left_layers.extend(free)
    return pairing


def _tests(
    module: Unit, sources: set[Unit], heights: dict[Unit, int]
) -> list[Callable[[Unit], bool]]:
    """Give the tests that narrow a submodule's candidates, the strongest first."""
    return [
        lambda layer: layer.sources == sources,
        lambda layer: heights[layer] == heights[module],
        lambda layer: (
            _letters(layer.name) in map(_letters, (module.name, module.name.split(".")[-1]))
        ),
    ]


def _with_scale(layer: Unit, module: Unit) -> list[Unit]:
    return [layer, layer.scale] if module.is_affine and layer.scale else [layer]


def _heights(units: Sequence[Unit]) -> dict[Unit, int]:
    """Count the weights of the matrices and kernels after each unit, on its heaviest way."""
    heights = dict.fromkeys(units, 0)
    for unit in reversed(units):
        own = math.prod(unit.shapes[0]) if len(unit.shapes[0]) > 1 else 0
        for source in unit.sources:
            heights[source] = max(heights[source], own + heights[unit])
    return heights


def _fits(layer: Unit, module: Unit) -> bool:
    if (layer.normalises, len(layer.shapes)) != (module.normalises, len(module.shapes)):
        return False
    return layer.shapes == module.shapes or all(map(_is_reshape, layer.shapes, module.shapes))


def _is_reshape(ours: Shape, theirs: Shape) -> bool:
    """Allow other axes of 1, and a matrix for a kernel that covers its whole input."""
    if math.prod(ours) != math.prod(theirs):
        return False
    if min(len(ours), len(theirs)) < 2:
        return [n for n in ours if n != 1] == [n for n in theirs if n != 1]
    return ours == theirs or (ours[0] == theirs[0] and 2 in (len(ours), len(theirs)))


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())
