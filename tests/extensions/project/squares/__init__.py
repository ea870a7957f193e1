import torch

from . import _C
from .version import version  # noqa: F401, which setup.py writes


class Square(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, bug):
        ctx.save_for_backward(x)
        ctx.bug = bug
        return _C.square(x, bug)

    @staticmethod
    def backward(ctx, grad):
        assert grad.is_cuda and _C.is_cuda(grad)
        return _C.square_backward(*ctx.saved_tensors, grad, ctx.bug), None


def square(x, bug=""):
    return x * x if x.device.type == "cpu" else Square.apply(x, bug)


class LookUp(torch.autograd.Function):
    @staticmethod
    def forward(ctx, table, position):
        ctx.save_for_backward(table, position)
        return _C.look_up(table.float(), position.float(), False).to(position.dtype)

    @staticmethod
    def backward(ctx, grad):
        table, position = ctx.saved_tensors
        return None, grad * _C.look_up(table.float(), position.float(), True)
