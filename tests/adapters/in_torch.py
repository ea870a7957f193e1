"""Custom torch functions, right and wrong. Each case gives a function and its arguments."""

import torch

from tests.adapters.formulas import FORMULAS, W, X


def leaf(values=X, dtype="float64"):
    return torch.tensor(values).to(getattr(torch, dtype)).requires_grad_()


def custom(forward, backward):
    """Make an autograd.Function. `backward` takes the context, grad_outputs, then the inputs."""

    class Custom(torch.autograd.Function):
        @staticmethod
        def forward(ctx, *inputs):
            ctx.save_for_backward(*inputs)
            return forward(*inputs)

        @staticmethod
        def backward(ctx, *grad_outputs):
            return backward(ctx, *grad_outputs, *ctx.saved_tensors)

    return Custom.apply


def sine(jvp=lambda t, x: t * x.cos(), backward=lambda g, x: g * x.cos(), gets_none=False):
    """Make an autograd.Function with both modes."""

    class Sine(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.set_materialize_grads(not gets_none)
            ctx.save_for_backward(x)
            ctx.save_for_forward(x)
            return x.sin()

        @staticmethod
        def backward(ctx, g):
            return backward(g, *ctx.saved_tensors)

        @staticmethod
        def jvp(ctx, t):
            return jvp(t, *ctx.saved_tensors)

    return Sine.apply


class Sum(torch.autograd.Function):
    """Its JVP gives up if either input has no tangent."""

    @staticmethod
    def forward(ctx, x, w):
        ctx.set_materialize_grads(False)
        return x + w

    @staticmethod
    def backward(ctx, g):
        return g, g

    @staticmethod
    def jvp(ctx, t, s):
        return torch.zeros(X.shape, dtype=torch.float64) if t is None or s is None else t + s


def through_a_list(v, x):
    return torch.tensor(v.tolist(), dtype=v.dtype) * x.cos()


def jittering(size, factor=1):
    return sine(backward=lambda g, x: factor * g * x.cos() + size * torch.rand_like(g) * (g != 0))


def _of_x(function):
    return lambda: (function, (leaf(),))


def raw(x):
    """Read a matrix as a kernel does that is given its pointer."""
    return x.as_strided(x.shape, (x.shape[1], 1))


def product(first=0, second=1):
    def backward(ctx, g, x, w):
        needs = ctx.needs_input_grad
        return g * w if needs[first] else None, g * x if needs[second] else None

    return custom(torch.mul, backward)


class Exp(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(y := x.exp())
        return y

    @staticmethod
    def backward(ctx, g):
        return g * ctx.saved_tensors[0]


class ExpInPlace(Exp):
    @staticmethod
    def forward(ctx, x):
        ctx.mark_dirty(x.exp_())
        ctx.save_for_backward(x)
        return x


class ExpOverInput(Exp):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(y := x.data.exp_().clone())
        return y


class ExpOverGradOutput(Exp):
    @staticmethod
    def backward(ctx, g):
        return g.mul_(ctx.saved_tensors[0])


class ExpOnTheSide(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.slope = x.exp()
        return x.exp()

    @staticmethod
    def backward(ctx, g):
        return g * ctx.slope


class ExpOverSaved(ExpOnTheSide):
    @staticmethod
    def backward(ctx, g):
        return ctx.slope.mul_(g).clone()


class Gain(torch.nn.Module):
    """Its backward forgets the weight, which starts as ones."""

    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.ones(4, dtype=torch.float64))

    def forward(self, x):
        return custom(torch.mul, lambda ctx, g, x, w: (g, (g * x).sum(0)))(x, self.weight)


def _formula(forward, backward, x, dtype):
    function = custom(lambda x: forward(torch, x), lambda ctx, g, x: backward(torch, x, g))
    return lambda: (function, (leaf(x, dtype),))


CASES = {name: _formula(*formula) for name, formula in FORMULAS.items()} | {
    "a product that heeds needs_input_grad": lambda: (product(), (leaf(), leaf(W))),
    "exp in place, marked dirty": lambda: (lambda x: ExpInPlace.apply(x.clone()), (leaf(),)),
    "exp, to second order": lambda: (Exp.apply, (leaf(),)),
    "needs_input_grad swapped": lambda: (product(1, 0), (leaf(), leaf(W))),
    "an input read as contiguous": lambda: (
        custom(torch.square, lambda ctx, g, x: 2 * g * raw(x)),
        (leaf(),),
    ),
    "grad_output read as contiguous": lambda: (
        custom(torch.square, lambda ctx, g, x: 2 * raw(g) * x),
        (leaf(),),
    ),
    "an input overwritten": lambda: (ExpOverInput.apply, (leaf(),)),
    "grad_output overwritten": lambda: (ExpOverGradOutput.apply, (leaf(),)),
    "a saved value overwritten": lambda: (ExpOverSaved.apply, (leaf(),)),
    "a Module's weight of ones left out": lambda: (Gain(), (leaf(),)),
    "an argument of ones left out": lambda: (
        custom(torch.mul, lambda ctx, g, x, w: (g, g * x)),
        (leaf(), leaf(X**0)),
    ),
    "a constant slope, to second order": lambda: (ExpOnTheSide.apply, (leaf(),)),
    "sine with its own JVP": _of_x(sine()),
    "sine and its JVP under vmap": _of_x(sine()),
    "an undefined grad_output handed on": _of_x(
        sine(backward=lambda g, x: None if g is None else g * x.cos(), gets_none=True)
    ),
    "jitter within nondet_tol": _of_x(jittering(1e-7)),
    "a JVP with a factor of 2": _of_x(sine(lambda t, x: 2 * t * x.cos())),
    "a JVP that loses the tangent's sign": _of_x(sine(lambda t, x: t.abs() * x.cos())),
    "a JVP that needs every tangent": lambda: (Sum.apply, (leaf(), leaf(W))),
    "a JVP that cannot run under vmap": _of_x(sine(through_a_list)),
    "a backward that cannot run under vmap": _of_x(sine(backward=through_a_list)),
    "an undefined grad_output multiplied": _of_x(sine(gets_none=True)),
    "an undefined grad_output taken for ones": _of_x(
        sine(backward=lambda g, x: x.cos() if g is None else g * x.cos(), gets_none=True)
    ),
    "jitter beyond nondet_tol": _of_x(jittering(1e-4)),
}
