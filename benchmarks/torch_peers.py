"""The same work in torch."""

from collections.abc import Callable

import numpy as np
import torch


def chamfer(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    squared = torch.cdist(a, b) ** 2
    return squared.min(dim=2).values.mean() + squared.min(dim=1).values.mean()


def both_passes(
    function: Callable[..., torch.Tensor], arrays: list[np.ndarray], device: str = "cpu"
) -> Callable[[], object]:
    inputs = [torch.tensor(array, device=device, requires_grad=True) for array in arrays]
    top_diff = torch.randn_like(function(*inputs))
    return lambda: torch.autograd.grad(function(*inputs), inputs, top_diff)
