"""Layers that work in place on a top which Caffe's own backward still needs.

The built-in layers never read their tops, so such a net is right here, and trains wrongly in Caffe.
"""

from collections.abc import Iterator
from typing import Any

from .wiring import Step

_POSITIVE = ("Exp", "Sigmoid", "Softmax")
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
