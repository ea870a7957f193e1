"""`compare`: is this layer, or this model, the same as that one?"""

from collections.abc import Collection, Sequence
from functools import partial
from typing import Any

from numpy.typing import DTypeLike

from ..checks import Options, Report, compare_layers, conclude
from ..layer import Layer, require_layer
from ..models.model import compare_models
from ..net import Net
from .inputs import on_bottoms


def compare(
    layer: Layer | Net | Any,
    reference: Layer | Net | Any,
    bottom: Any = None,
    *,
    params: Sequence[Any] | None = None,
    tops: int | None = None,
    skip: Collection[str] = (),
    dtype: DTypeLike | None = None,
    device: str | Sequence[str] | None = None,
    rtol: float | None = None,
    seed: int = 1701,
    allow: Collection[str] = (),
    raise_exception: bool = True,
) -> Report:
    """Give two layers the same inputs, parameters and random top diffs, and compare the results.

    The arguments are those of `check`. Parameters pair in order, and their shapes may differ by
    axes of 1. Those in `no_gradient` are left out if the other side lacks them. A function adapter
    gets the other layer's parameters as its last arguments. A reference with no GPU code runs on
    the CPU. Tops of one element count as the same shape. In a mismatch, `estimated` is the
    reference's value.

    A `Net` is compared with a torch Module, the path of an ONNX file, a function of numpy arrays or
    another Net, in either order. The first layer that differs is named, or else the span that holds
    it. `bottom` is then a dict by input name, and what it lacks is drawn. Each side keeps its own
    parameters. Both run in `dtype`: by default, the narrower of their own, and for a function
    float32. A port with no gradients is compared forward.
    """
    __tracebackhide__ = True
    options = Options(params, tops, skip, dtype, device, rtol=rtol, seed=seed, allow=allow)
    if isinstance(layer, Net) or isinstance(reference, Net):
        report = compare_models(layer, reference, {} if bottom is None else bottom, options)
    else:
        require_layer(layer)
        require_layer(reference)
        report = on_bottoms(
            partial(compare_layers, layer, reference), [layer, reference], bottom, options
        )
    return conclude(report, raise_exception)
