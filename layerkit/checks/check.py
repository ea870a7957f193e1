"""`check`: a verdict on a layer's backward that needs no step and no threshold."""

from collections.abc import Collection, Sequence
from functools import partial
from typing import Any, Literal

import numpy as np
from numpy.typing import DTypeLike

from ..layer import Layer
from ..net import Net
from ..options import NonNegative, checked
from . import arguments
from .devices import checked_devices, examine_on
from .examination import Settings
from .harness import Harness
from .inputs import read_inputs
from .nets import check_net
from .report import Report
from .subject import Subject, borrowed
from .summary import call_text, summarise

Mode = Literal["auto", "exhaustive", "projected"]

_EXHAUSTIVE_WORK = 2**25  # calls times elements: about a second for a simple layer


def check(
    layer: Layer | Net,
    bottom: Any = None,
    *,
    params: Any = None,
    tops: int | None = None,
    skip: Collection[str] = (),
    dtype: DTypeLike | None = None,
    device: str | Sequence[str] | None = None,
    mode: Mode = "auto",
    loss_weight: float = 2.0,
    rtol: float | None = None,
    in_place: bool = False,
    seed: int = 1701,
    raise_exception: bool = True,
) -> Report:
    """Check a layer's backward against its forward and Caffe's contract, and name what is wrong.

    bottom: a list of arrays, Blobs or shapes. A shape is a tuple, and is filled from a standard
        normal. Integer arrays are labels or indices, and are never moved.
    params: the parameters' values. Without it, those that setup leaves constant are drawn.
    tops: how many tops. By default, what the layer declares or its options imply, else 1.
    skip: blobs to leave out, such as "bottom[1]", "param[0]" or "top[1]".
    dtype: float32 or float64. By default that of the float bottoms, else float64.
    device: "cpu", "cuda", "cuda-emulated", or a list of them to hold against one numeric side.
        By default that of the Blobs or the net, else "cpu".
    mode: "exhaustive" visits every entry of the Jacobian, "projected" takes a few random
        projections of it, and "auto" chooses by size.
    loss_weight: the top diff of the Jacobian's rows.
    rtol: the relative error to accept, for a gradient that is approximate on purpose.
    in_place: also run with top[0] as bottom[0].

    A `Net` is checked layer by layer at its own activations, and then as a whole. `bottom` and
    `params` are then dicts by input and layer name, and `skip` names layers. Inputs that are not
    given are drawn, labels as valid labels.

    Raises `GradientError` on a fail and `InconclusiveError` when it cannot decide, unless
    `raise_exception` is false. The layer, the arrays and the global random state stay as they were.
    """
    __tracebackhide__ = True
    mode, seed = checked("mode", Mode, mode), arguments.checked_seed(seed)
    tops = checked("tops", NonNegative | None, tops)
    loss_weight = arguments.checked_loss_weight(loss_weight)
    rtol = arguments.checked_rtol(rtol)
    options: dict[str, Any] = {
        "tops": tops,
        "skip": skip,
        "dtype": dtype,
        "device": device,
        "mode": mode,
    }
    options |= {"loss_weight": loss_weight, "rtol": rtol, "in_place": in_place, "seed": seed}
    if isinstance(layer, Net):
        if tops is not None or in_place:
            raise ValueError("tops and in_place are for one layer; a net's text decides both")
        each = partial(check, mode=mode, loss_weight=loss_weight, rtol=rtol, raise_exception=False)
        replay = call_text(check, "net, inputs" if bottom else "net", params, options)
        shared = {name: options[name] for name in ("skip", "dtype", "device", "seed")}
        report = check_net(
            layer, {} if bottom is None else bottom, each, replay, params=params, **shared
        )
        return report._conclude(raise_exception)

    arguments.require_layer(layer)
    inputs = read_inputs(bottom, dtype, np.random.default_rng(seed))
    devices = checked_devices(inputs.device if device is None else device)

    def settings(harness: Harness) -> Settings:
        return Settings(_is_exhaustive(harness, mode), loss_weight, rtol, in_place)

    with borrowed(layer):
        subject = Subject(layer, inputs, params, tops, skip, seed)
        results = examine_on(devices, subject, settings)
        report = summarise(subject, results, call_text(check, "layer, bottom", params, options))
    return report._conclude(raise_exception)


def _is_exhaustive(harness: Harness, mode: Mode) -> bool:
    if mode == "exhaustive":
        arguments.require_small_jacobian(harness)
    inputs, outputs = harness.inputs.size, harness.outputs.size
    small = (2 * inputs + outputs) * (inputs + outputs) <= _EXHAUSTIVE_WORK
    return mode == "exhaustive" or (mode == "auto" and small)
