"""Nets that are right here, and train wrongly in Caffe.

The built-in layers never read their tops in backward, and never share memory. Caffe's own do both.
"""

from collections.abc import Iterator
from typing import Any

from .wiring import Step

_POSITIVE = ("Exp", "Sigmoid", "Softmax")
_SHARING = ("Concat", "Reshape", "Slice")  # with one bottom and one top, these share their diffs
_MIXING = ("LSTMUnit", "MVN", "Pooling")  # they read a top even where its diff is zero


def unsafe_in_caffe(steps: list[Step]) -> Iterator[tuple[Step, str]]:
    """Give each layer whose top is overwritten, with a sentence that says so."""
    needs: dict[str, list[Step]] = {}  # by blob: the layers whose backward reads it
    for step in steps:
        for i, name in enumerate(step.top_names):
            spoilt = [earlier for earlier in needs.get(name, ()) if _spoils(step, earlier)]
            for earlier in spoilt:
                problem = (
                    f"{step.name!r} works in place on {name!r}, which Caffe's backward of the "
                    f"{earlier.kind} layer {earlier.name!r} reads. The gradient is right in "
                    "layerkit, but would be wrong in Caffe. Give the top another name."
                )
                yield earlier, problem
            needs[name] = [earlier for earlier in needs.get(name, ()) if earlier not in spoilt]
            needs[name] += [step] * _reads_top(step, i)


def lost_in_caffe(steps: list[Step]) -> Iterator[tuple[Step, str]]:
    """Give each layer whose bottom gets no gradient in Caffe, with a sentence that says so.

    Caffe's Reshape has no backward: its top shares its bottom's diff. Flatten's backward makes its
    bottom share its top's diff instead, which undoes that. A Split copies, so it parts the two.
    """
    sharing: dict[str, Step] = {}  # by blob: the layer that has made it share its bottom's diff
    for step in steps:
        if step.automatic or not step.propagate_down or not step.propagate_down[0]:
            continue
        bottom, kind = step.bottom_names[0], step.spec.type
        if kind == "Flatten" and bottom in sharing:
            earlier = sharing[bottom]
            problem = (
                f"In Caffe, no gradient would reach {earlier.bottom_names[0]!r}. The "
                f"{earlier.spec.type} layer {earlier.name!r} shares that diff with {bottom!r}, and "
                f"the backward of the Flatten layer {step.name!r} gives {bottom!r} another. The "
                "gradient is right in layerkit. Use a Reshape in place of the Flatten."
            )
            yield earlier, problem
        elif kind in _SHARING and len(step.bottom_names) == len(step.top_names) == 1:
            sharing[step.top_names[0]] = step


def _reads_top(step: Step, i: int) -> bool:
    layer: Any = step.layer
    match step.kind:
        case "ELU" | "Exp" | "LSTMUnit" | "Sigmoid" | "Softmax" | "Swish" | "TanH":
            return True
        case "Eltwise":
            return bool(layer.operation == "PROD" and not layer.stable_prod_grad)
        case "LRN":
            return bool(layer.norm_region == "ACROSS_CHANNELS")
        case "MVN":
            return bool(layer.normalize_variance)
        case "Pooling":
            return i == 1
        case "Power":
            return bool(layer.scale) and layer.power not in (0, 1, 2)
        case "ReLU":  # it reads the signs of its bottom, which may be its top
            return step.top_names == step.bottom_names
    return False


def _spoils(step: Step, earlier: Step) -> bool:
    layer: Any = step.layer
    match step.kind:
        case "Dropout":  # it keeps the sign wherever it passes a gradient
            return bool(layer.phase == "TRAIN" and layer.dropout_ratio) and earlier.kind != "ReLU"
        case "ReLU" if layer.negative_slope == 0:  # it changes only what gets no gradient
            return earlier.kind in _MIXING
        case "ReLU":
            return earlier.kind not in (*_POSITIVE, "ReLU")
    return True
