"""`check`: a verdict on a layer's backward that needs no step and no threshold."""

from collections.abc import Collection, Sequence
from functools import partial
from typing import Any

from numpy.typing import DTypeLike

from ..checks import Mode, Options, Report, check_layer, check_net, conclude
from ..layer import Layer, require_layer
from ..net import Net
from .inputs import on_bottoms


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
    allow: Collection[str] = (),
    raise_exception: bool = True,
) -> Report:
    """Check a layer's backward against its forward and Caffe's contract, and name what is wrong.

    bottom: a list of arrays, Blobs or shapes. A shape is a tuple, and is filled from a standard
        normal. Integer arrays are labels or indices: they are never perturbed, and reach a Layer
        as floats, as in Caffe. Text is a pattern, such as "2x3:0..1", "4:labels=3" or "4x5:rois".
        Left out, the bottoms and the number of tops are inferred, and the report says what was
        chosen. `[]` means no bottoms.
    params: the parameters' values. Without it, those that setup leaves constant are drawn, since
        zero weights would hide every bottom's gradient.
    tops: how many tops, up to 4,096. By default, what the layer declares or implies, else 1.
    skip: blobs to leave out, such as "bottom[1]", "param[0]" or "top[1]". What the layer lists in
        `no_gradient` or `not_true_gradient` is left out too.
    dtype: float32 or float64. By default that of the float bottoms, else float64.
    device: "cpu", "cuda", "cuda-emulated", or a list of them, whose results must also agree.
        By default that of the Blobs or the net, else "cpu".
    mode: "exhaustive" visits every entry of the Jacobian, "projected" tests it along a few random
        directions, and "auto" chooses by size.
    loss_weight: the top diff that is sent into backward. The report's entries are multiplied by it.
    rtol: the relative error to accept in each entry, for a gradient that is approximate on purpose.
    in_place: also run with one Blob as both bottom[0] and top[0]. A layer that works in no other
        way is then checked in that way alone.
    seed: for what is drawn, and for the layer's own randomness.
    allow: codes of errors to report as warnings, such as "data-race". The values must still be
        judged and right.

    A `Net` is checked layer by layer at its own activations, and then as a whole. `bottom` and
    `params` are then dicts by input and layer name, and `skip` names layers, or blobs such as
    "fc/param[0]". Inputs that are not given are drawn, labels as valid labels.

    Raises `GradientError` on a fail and `InconclusiveError` when it cannot decide, unless
    `raise_exception` is false. The layer, the arrays and the global random state stay as they were.
    """
    __tracebackhide__ = True
    options = Options(
        params, tops, skip, dtype, device, mode, loss_weight, rtol, in_place, seed, allow
    )
    if isinstance(layer, Net):
        report = check_net(layer, {} if bottom is None else bottom, options)
    else:
        require_layer(layer)
        report = on_bottoms(partial(check_layer, layer), [layer], bottom, options)
    return conclude(report, raise_exception)
