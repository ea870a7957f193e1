"""torch code as a `Call`. Importing this package imports torch.

call                 a function or a Module, with its arguments
tape                 one forward, and the backward of it
feed                 how one input reaches the function
borrowing            running on the user's own tensors and modules, and giving them back
dual                 forward mode, by dual tensors
graph, tensors       autograd's graph; tensors to and from arrays
referents            the modules and tensors that a function refers to
"""

from .call import BoundTorchCall, TorchCall

__all__ = ["BoundTorchCall", "TorchCall"]
