"""A layer as a torch Module. Importing this module imports torch.

Each call borrows the layer, sets it up anew, and keeps its own `LayerCall` for backward. So calls
do not disturb each other, nor a Net that holds the same layer.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from ..blob import Blob
from ..layer import Layer, require_layer
from ..running.layer_call import LayerCall
from ..running.state import borrowed
from ..support.streams import SEEDS
from ..traits import traits_of
from .torch.tensors import to_array


class LayerModule(torch.nn.Module):  # type: ignore[misc]
    """Any `Layer` as a torch Module: its bottoms are the arguments, and its tops the results.

    Its parameters are copies of the layer's, named param0, param1 and so on. Those that have no
    gradient are buffers. If the layer has none yet, the first call makes them. `train` and `eval`
    choose its phase, and torch's seed its random numbers. It runs on the CPU, in its
    bottoms' dtype.

    tops: how many, for a layer that leaves that open, as Slice does.
    """

    def __init__(self, layer: Layer, *, tops: int | None = None) -> None:
        require_layer(layer)
        super().__init__()
        self.layer, self._tops, self.training = layer, tops, layer.phase == "TRAIN"
        self._is_set_up = bool(layer.blobs)
        self._take_parameters()

    def forward(self, *bottom: torch.Tensor) -> Any:
        """Give the top, or a tuple if there are several."""
        for x in bottom:
            if not isinstance(x, torch.Tensor):
                raise TypeError(
                    f"{traits_of(self.layer).name} takes tensors, not {type(x).__name__}"
                )
        seed = int(torch.randint(SEEDS, (), device="cpu"))
        if not (self._is_set_up or self._names()):
            with borrowed(self.layer):
                self._set_up(bottom, [], _dtype_of(bottom), seed)
                self._take_parameters()
            self._is_set_up = True
        params = [getattr(self, name) for name in self._names()]
        tops = _Pass.apply((self, seed, len(bottom)), *bottom, *params)
        return tops[0] if len(tops) == 1 else tops

    def extra_repr(self) -> str:
        """Show the layer when the Module is printed."""
        return repr(self.layer)

    def _names(self) -> list[str]:
        return [f"param{i}" for i in range(len(self._parameters) + len(self._buffers))]

    def _hold(self, name: str, tensor: torch.Tensor) -> None:
        if isinstance(tensor, torch.nn.Parameter):
            self.register_parameter(name, tensor)
        else:
            self.register_buffer(name, tensor)

    def _take_parameters(self) -> None:
        layer = self.layer
        frozen = {i for i, learns in enumerate(layer.param_propagate_down) if not learns}
        for i, blob in enumerate(layer.blobs):
            with torch.inference_mode(False):
                tensor = torch.tensor(blob.data)
                if f"param[{i}]" not in traits_of(layer).no_gradient:
                    tensor = torch.nn.Parameter(tensor, requires_grad=i not in frozen)
            self._hold(f"param{i}", tensor)

    def _set_up(
        self, bottom: Sequence[Any], params: Sequence[Any], dtype: torch.dtype, seed: int
    ) -> LayerCall:
        """Set the borrowed layer up for one call, on copies of these tensors."""
        own = np.dtype(np.float64 if dtype == torch.float64 else np.float32)
        self.layer.phase = "TRAIN" if self.training else "TEST"
        self.layer.blobs = [Blob.from_array(to_array(x), own) for x in params]
        call = LayerCall(self.layer, [to_array(x) for x in bottom], own, "cpu", self._tops)
        call.set_up(seed)
        return call


class _Pass(torch.autograd.Function):  # type: ignore[misc]
    """Takes (the LayerModule, a seed, the number of bottoms), the bottoms, and the parameters."""

    @staticmethod
    def forward(context: Any, how: tuple[LayerModule, int, int], *tensors: Any) -> tuple[Any, ...]:
        module, seed, count = how
        layer, bottom, params = module.layer, tensors[:count], tensors[count:]
        dtype = _dtype_of(tensors)
        with borrowed(layer):
            call = module._set_up(bottom, params, dtype, seed)
            silent = traits_of(layer).no_gradient
            names = [f"bottom[{i}]" for i in range(count)]
            names += [f"param[{i}]" for i in range(len(params))]
            needed = zip(names, context.needs_input_grad[1:], strict=True)
            wanted = [is_needed and name not in silent for name, is_needed in needed]
            layer.param_propagate_down = wanted[count:]
            arrays = call.forward(seed)
            for x, blob in zip(params, layer.blobs, strict=True):
                if not np.array_equal(to_array(x).astype(blob.dtype), blob.data):
                    x.data.copy_(torch.from_numpy(blob.data))  # as BatchNorm's statistics change
        device = tensors[0].device if tensors else "cpu"
        tops = tuple(torch.from_numpy(y).to(device, dtype) for y in arrays)
        context.call, context.seed, context.propagate_down = call, seed ^ 1, wanted[:count]
        context.placements = [(x.device, x.dtype) for x in tensors]
        context.mark_non_differentiable(*(y for i, y in enumerate(tops) if f"top[{i}]" in silent))
        return tops

    @staticmethod
    @torch.autograd.function.once_differentiable  # type: ignore[untyped-decorator]
    def backward(context: Any, *top_diffs: Any) -> tuple[Any, ...]:
        call, count = context.call, len(context.propagate_down)
        with borrowed(call.layer):
            diffs = [to_array(diff) for diff in top_diffs]
            bottoms, params = call.pull_back(diffs, context.propagate_down, context.seed)
        gradients = [None for _ in context.placements]
        for i, diff in [*bottoms.items(), *((count + k, diff) for k, diff in params.items())]:
            gradients[i] = torch.from_numpy(diff).to(*context.placements[i])
        return None, *gradients


def _dtype_of(tensors: Sequence[torch.Tensor]) -> torch.dtype:
    return next((x.dtype for x in tensors if x.is_floating_point()), torch.get_default_dtype())
