"""Forward mode: the JVP of code that reads some leaf tensors.

The leaves get their tangents in place, since a Module or a closure holds the very tensors. torch
drops every tangent when the dual level ends.
"""

from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch._vmap_internals import _vmap
from torch.autograd import forward_ad

Tensors = Sequence[torch.Tensor]


def jvp(forward: Callable[[], Tensors], leaves: Tensors, *tangents: torch.Tensor) -> Tensors:
    """Run `forward` with these tangents on the leaves, and give those of its results."""
    with forward_ad.dual_level():
        for leaf, tangent in zip(leaves, tangents, strict=True):
            # No value changes, so a graph from before the check must not take this for a write.
            with torch.no_grad(), torch.autograd._unsafe_preserve_version_counter(leaf):
                leaf.copy_(forward_ad.make_dual(leaf.detach().clone(), tangent))
        duals = map(forward_ad.unpack_dual, forward())
        return tuple(torch.zeros_like(y) if d is None else d for y, d in duals)


def batched_jvp(
    forward: Callable[[], Tensors], leaves: Tensors, *tangents: torch.Tensor
) -> Tensors:
    """Give the JVP of u as that of 2 u less that of u, from one call under vmap.

    It is the vmap of `jacobian(vectorize=True)`, which needs no rule from an autograd.Function.
    """
    found = _vmap(partial(jvp, forward, leaves))(*(torch.stack([2 * u, u]) for u in tangents))
    return [d[0] - d[1] if d.is_floating_point() else d[1] for d in found]
