"""Checks of the arguments that all checkers share."""

import math
import operator
from typing import Any

from ..layer import Layer
from ..options import checked
from .harness import Harness

MAX_JACOBIAN = 2**27


def require_layer(layer: Any) -> None:
    if isinstance(layer, type) and issubclass(layer, Layer):
        raise TypeError(f"pass a layer, not its class: {layer.__name__}()")
    if not isinstance(layer, Layer):
        raise TypeError(f"expected a layerkit.Layer, not {type(layer).__name__}")


def finite(name: str, value: float) -> float:
    number: float = checked(name, float, value)
    if not math.isfinite(number):
        raise ValueError(f"{name} must be finite, not {value}")
    return number


def non_negative(name: str, value: float) -> float:
    if finite(name, value) < 0:
        raise ValueError(f"{name} must not be negative, and is {value}")
    return float(value)


def checked_loss_weight(value: float) -> float:
    if finite("loss_weight", value) == 0:
        raise ValueError("loss_weight must not be 0: every gradient would be 0, and would pass")
    return float(value)


def checked_seed(seed: int) -> int:
    if not 0 <= operator.index(seed) < 2**32:
        raise ValueError(f"seed must be from 0 to 2^32 - 1, not {seed}")
    return int(seed)


def require_something_to_check(harness: Harness) -> None:
    if not harness.top:
        raise harness.layer._refusal("nothing to check: a check needs at least one top")
    for role, ports in (("top", harness.outputs), ("bottom and parameter", harness.inputs)):
        if not ports.size:
            raise harness.layer._refusal(
                f"nothing to check: every {role} is skipped, empty, in no_gradient, "
                "or given as integers, which count as labels"
            )


def require_small_jacobian(harness: Harness) -> None:
    rows, columns = harness.outputs.size, harness.inputs.size
    if rows * columns > MAX_JACOBIAN:
        raise harness.layer._refusal(
            f"the Jacobian has {rows:,} x {columns:,} entries, over the limit of 2^27 for an "
            'exhaustive check; use smaller blobs, or layerkit.check with mode="projected"'
        )


def checked_rtol(value: float | None) -> float | None:
    if value is not None and non_negative("rtol", value) >= 1:
        raise ValueError(f"rtol must be below 1, or a gradient of 0 would pass; it is {value}")
    return value
