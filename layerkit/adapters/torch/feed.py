"""How one input reaches the function: in which tensor, dtype, device and strides."""

import torch

from ...blob import Array
from .tensors import Strides, laid_out, scattered


class Feed:
    """Decided once for many calls.

    Attributes:
        owner: the user's own leaf, which is borrowed to hold the values, if there is one.
        dtype: that of the tensor, if it is a float.
        strides: None if it is contiguous, or scattered.
        wanted: whether it needs a gradient.
    """

    def __init__(
        self,
        owner: torch.Tensor | None,
        dtype: torch.dtype,
        device: str,
        strides: Strides | None,
        is_scattered: bool,
        wanted: bool,
    ) -> None:
        self.owner, self.dtype, self.strides, self.wanted = owner, dtype, strides, wanted
        self._device, self._is_scattered = device, is_scattered
        self._is_contiguous = not (strides or is_scattered)
        self._is_parameter = isinstance(owner, torch.nn.Parameter)

    def tensor(self, array: Array) -> torch.Tensor:
        """Convert an array to the input's dtype and device, in the same memory if it can."""
        tensor = torch.from_numpy(array)
        if tensor.dtype is self.dtype and self._device == "cpu":
            return tensor
        return tensor.to(self._device, self.dtype if array.dtype.kind == "f" else tensor.dtype)

    def substitute(self, array: Array) -> torch.Tensor:
        """Give the memory that the owner has during a pass.

        A Parameter is itself passed to the function, so it must not share the array's memory.
        """
        tensor = self.tensor(array)
        return tensor if self._is_contiguous and not self._is_parameter else self._copy(tensor)

    def argument(self, leaf: torch.Tensor) -> torch.Tensor:
        """Give what the function gets for the input's leaf."""
        return leaf if self._is_parameter else self._copy(leaf)

    def _copy(self, tensor: torch.Tensor) -> torch.Tensor:
        """Copy a tensor into the input's strides, differentiably."""
        if self._is_contiguous:
            return tensor.clone()
        return laid_out(tensor, scattered(tensor.shape) if self._is_scattered else self.strides)
