"""x * sigmoid(sharpness * gate), with a gate for each channel. It knows nothing of layerkit."""

import channel_gate_cuda
import torch


class ChannelGate(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, gate, sharpness):
        ctx.save_for_backward(x, gate)
        ctx.sharpness = sharpness
        return channel_gate_cuda.forward(x, gate, sharpness)

    @staticmethod
    def backward(ctx, grad):
        x, gate = ctx.saved_tensors
        grad_x = channel_gate_cuda.forward(grad, gate, ctx.sharpness)
        return grad_x, channel_gate_cuda.gate_backward(x, gate, ctx.sharpness, grad), None


def channel_gate(x, gate, sharpness=4):
    return ChannelGate.apply(x, gate, sharpness)
