"""`compare`: is this layer, or this model, the same as that one?"""

import sys
from collections.abc import Collection, Sequence
from typing import Any

from numpy.typing import DTypeLike

from ..checks import Case, Options, Report, compare_layers
from ..layer import Layer, require_layer
from ..models.model import compare_model
from ..models.net_port import NetPort
from ..models.values import Port
from ..net import Net


def compare(
    layer: Layer | Net | Any,
    reference: Layer | Net | Any,
    bottom: Any,
    *,
    params: Sequence[Any] | None = None,
    tops: int | None = None,
    skip: Collection[str] = (),
    dtype: DTypeLike | None = None,
    device: str | Sequence[str] | None = None,
    rtol: float | None = None,
    seed: int = 1701,
    raise_exception: bool = True,
) -> Report:
    """Give two layers the same inputs, parameters and random top diffs, and compare the results.

    The arguments are those of `check`. A function adapter gets the other layer's parameters as
    trailing arguments. A reference with no GPU code runs on the CPU. Tops of one element count as
    the same shape. In a mismatch, `estimated` is the reference's value.

    A `Net` is compared with a torch Module or another Net, in either order, and the first layer
    that differs is named. `bottom` is then a dict by input name, and what it lacks is drawn. Each
    side keeps its own parameters. Both run in `dtype`: by default, the narrower of their own.
    """
    __tracebackhide__ = True
    options = Options(params, tops, skip, dtype, device, rtol=rtol, seed=seed)
    if isinstance(layer, Net):
        report = compare_model(layer, _port(reference, options), bottom, options, True)
    elif isinstance(reference, Net):
        report = compare_model(reference, _port(layer, options), bottom, options, False)
    else:
        require_layer(layer)
        require_layer(reference)
        report = compare_layers(layer, reference, Case.of(bottom, options))
    return report._conclude(raise_exception)


def _port(model: object, options: Options) -> Port:
    if isinstance(model, Net):
        return NetPort(model, options)
    if "torch" in sys.modules and isinstance(model, sys.modules["torch"].nn.Module):
        from ..models.torch_port import TorchPort

        return TorchPort(model, options.seed)
    raise TypeError(f"a Net is compared with a torch Module or a Net, not {type(model).__name__}")
