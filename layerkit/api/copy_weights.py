"""`copy_weights`: a net's weights, into a torch Module."""

import sys
from typing import Any

from ..net import Net


def copy_weights(net: Net, module: Any) -> dict[str, str]:
    """Give a torch Module the weights of a net. Returns each layer's submodule, by their names.

    The Module runs once, in eval mode. A layer is paired with a submodule that has parameters of
    its shapes, and the same place in the order of running. BatchNorm's statistics are divided by
    their scale factor, and a Scale after it gives the weight and the bias. Options, such as eps or
    a stride, are not copied: `compare` finds those that differ.

    What is ambiguous or left over, on either side, is a ValueError that lists it, and nothing is
    changed.
    """
    if not isinstance(net, Net):
        raise TypeError(f"copy_weights takes a layerkit.Net first, not {type(net).__name__}")
    if "torch" not in sys.modules or not isinstance(module, sys.modules["torch"].nn.Module):
        raise TypeError(f"copy_weights copies into a torch Module, not {type(module).__name__}")
    from ..models.copying import copy_into

    return copy_into(net, module)
