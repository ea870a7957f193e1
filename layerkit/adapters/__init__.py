"""Functions of numpy, torch and JAX as layers.

The checks know only layers. So a function's arguments become bottoms, its results tops, and its
vector-Jacobian product (VJP) the backward. A line imports only from those below it.

layer_module   the other way round: a layer as a torch Module
bound          a call that came with its arguments, for `gradcheck`
framework      TorchLayer and JaxLayer, and the variants of a call that training makes
forward_mode   a call whose VJP is made from its JVPs
jitter         a backward that differs from run to run, within `nondet_tol`
torch/, jax    each framework's `Call` and `Tape`
vocabulary     the words of a report on such code
call           what a layer asks of a framework: `Call`, `Request` and `Tape`
function       what every adapter does with its blobs, and FunctionLayer
trees          values in nested containers
"""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from .framework import JaxLayer, TorchLayer
from .function import FunctionLayer

if TYPE_CHECKING:
    from .layer_module import LayerModule
else:

    def __getattr__(name: str) -> Any:
        if name != "LayerModule":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        if find_spec("torch") is None:  # `import *` must work without it
            return _needs_torch
        return import_module(f"{__name__}.layer_module").LayerModule

    def _needs_torch(*arguments: object, **options: object) -> None:
        raise ImportError("LayerModule needs torch: pip install torch")


__all__ = ["FunctionLayer", "JaxLayer", "LayerModule", "TorchLayer"]
