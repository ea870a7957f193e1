import torch

from . import _library  # noqa: F401

torch.library.register_autograd(
    "squares::cube",
    lambda ctx, grad: (3 * ctx.x**2 * grad, None),
    setup_context=lambda ctx, inputs, output: setattr(ctx, "x", inputs[0]),
)
