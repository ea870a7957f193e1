"""What a zoo case is made of: an expectation, a layer built from formulas, and drawn inputs."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

import layerkit as lk


@dataclass(frozen=True)
class Case:
    name: str
    build: Callable  # (rng, dtype) -> (a fresh layer, its bottom arrays)
    errors: frozenset[str] = frozenset()  # exactly these codes; none for a right layer
    options: dict = field(default_factory=dict)  # keywords of lk.check
    also: frozenset[str] = frozenset()  # warnings and notes that must be present
    says: tuple[str, ...] = ()  # words that the message must contain
    undecided: bool = False  # whether inconclusive is a right verdict too


def case(name, layer, *draws, errors="", also="", says=(), undecided=False, **options):
    """A draw takes an rng and gives a bottom, or a tuple of them. Spaces separate codes."""

    def build(rng, dtype):
        arrays = [array for draw in draws for array in as_tuple(draw(rng))]
        return copy.deepcopy(layer), [x.astype(dtype) if x.dtype.kind == "f" else x for x in arrays]

    errors, also = frozenset(errors.split()), frozenset(also.split())
    return Case(name, build, errors, options, also, says, undecided)


def expecting(errors):
    """`case`, for a group of bugs that share their codes."""
    return lambda *args, **keywords: case(*args, errors=errors, **keywords)


def as_tuple(value):
    return value if isinstance(value, tuple) else (value,)


class Formula(lk.Layer):
    """Keeps every buffer rule around `function(*xs)` and `gradient(*dys, *xs)`.

    The xs are the bottoms, then the parameters, which setup leaves at zero in the shapes given.
    A gradient of None is not written.
    """

    def __init__(self, function, gradient, *, params=(), tops=1, no_gradient=()):
        self.function, self.gradient = function, gradient
        self.param_shapes, self.num_tops, self.no_gradient = params, tops, no_gradient
        self.bottom_shapes = self.top_shapes = None

    def layer_setup(self, bottom, top):
        self.blobs = [lk.Blob(shape) for shape in self.param_shapes]

    def inputs(self, bottom):
        return [blob.data for blob in (*bottom, *self.blobs)]

    def reshape(self, bottom, top):
        shapes = [blob.shape for blob in bottom]
        if shapes != self.bottom_shapes:
            with np.errstate(all="ignore"):  # only the shapes matter
                outputs = self.function(*[x.copy() for x in self.inputs(bottom)])
            self.bottom_shapes, self.top_shapes = shapes, [np.shape(y) for y in as_tuple(outputs)]
        for blob, shape in zip(top, self.top_shapes, strict=True):
            blob.reshape(shape)

    def forward_cpu(self, bottom, top):
        for blob, y in zip(top, as_tuple(self.function(*self.inputs(bottom))), strict=True):
            blob.data[...] = y

    def backward_cpu(self, top, propagate_down, bottom):
        gradients = as_tuple(self.gradient(*[blob.diff for blob in top], *self.inputs(bottom)))
        for i, blob in enumerate(bottom):
            if propagate_down[i] and gradients[i] is not None:
                self.write_bottom_diff(blob, gradients[i])
        for i, blob in enumerate(self.blobs):
            if self.param_propagate_down[i] and gradients[len(bottom) + i] is not None:
                self.write_param_diff(blob, gradients[len(bottom) + i])

    def write_bottom_diff(self, blob, gradient):
        blob.diff[...] = gradient

    def write_param_diff(self, blob, gradient):
        blob.diff[...] += gradient


class Loss(Formula, lk.LossLayer):
    """A Formula with a scalar top and a loss weight."""


def elementwise(function, slope):
    return Formula(function, lambda dy, x: dy * slope(x))


class Neuron(lk.Layer):
    """One bottom and a top of its shape. Subclasses write `forward_cpu` and `bottom_gradient`."""

    num_bottoms = num_tops = 1

    def reshape(self, bottom, top):
        top[0].reshape_like(bottom[0])

    def backward_cpu(self, top, propagate_down, bottom):
        if propagate_down[0]:
            bottom[0].diff[...] = self.bottom_gradient(top[0], bottom[0])


class Dropout(Neuron):
    """`draw(layer, shape)` gives uniform numbers."""

    def __init__(self, draw):
        self.draw = draw

    def forward_cpu(self, bottom, top):
        self.mask = (self.draw(self, bottom[0].shape) > 0.25) / 0.75
        top[0].data[...] = bottom[0].data * self.mask

    def bottom_gradient(self, top, bottom):
        return top.diff * self.mask


def layer_rng(layer, shape):
    return layer.rng.random(shape)


def normal(*shape, scale=1.0, offset=0.0):
    return lambda rng: offset + np.asarray(scale) * rng.standard_normal(shape)


def uniform(low, high, *shape):
    return lambda rng: rng.uniform(low, high, shape)


def signed(*shape, scale=1.0):
    """Both signs in equal numbers, and nothing near zero, so that no seed hides a branch."""

    def draw(rng):
        signs = rng.permutation(np.resize([-1.0, 1.0], np.prod(shape))).reshape(shape)
        return signs * rng.uniform(0.5, 1.5, shape) * scale

    return draw


def distinct(*shape):
    """Values at least 0.1 apart, so that no seed makes a tie."""

    def draw(rng):
        count = np.prod(shape)
        return (0.2 * (rng.permutation(count) - count / 2) + rng.random(count) / 10).reshape(shape)

    return draw


def planted(draw, *values):
    """`draw`, with `values` in its first places."""

    def plant(rng):
        array = draw(rng)
        array.flat[: len(values)] = values
        return array

    return plant


def tied_rows(gap=0.0):
    """Two rows whose largest value occurs twice and three times, and two rows with no tie."""

    def draw(rng):
        x = distinct(4, 5)(rng)
        x[0, [1, 3]] = (3 + rng.random()) * (1 + gap * np.arange(2))
        x[1, [0, 2, 4]] = (3 + rng.random()) * (1 + gap * np.arange(3))
        return x

    return draw


def labels(classes, count):
    return lambda rng: rng.permutation(np.arange(count) % classes)


def fixed(values):
    return lambda rng: np.array(values)
