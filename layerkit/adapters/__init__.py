"""Functions of numpy, torch and JAX as layers.

The checks know only layers. So a function's arguments become bottoms, its results tops, and its
vector-Jacobian product (VJP) the backward. A line imports only from those below it.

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

from .framework import JaxLayer, TorchLayer
from .function import FunctionLayer

__all__ = ["FunctionLayer", "JaxLayer", "TorchLayer"]
