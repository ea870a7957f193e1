"""Naming the mistake in a port, by making well-known ones in the net.

Each `Mistake` changes one layer's options, parameters or input. The layer runs alone with it, on
the bottoms that both sides agree on. If the result matches a value of the port that nothing else
explains, the port has made that mistake. So a cause is reported only once it has been reproduced.
Of several that match, the nearest is taken, and of equally near ones the first.

To add a mistake, yield it from the function for its type of layer in `_BY_LAYER_TYPE`, and give
its sentence in words.py.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import permutations, product, takewhile
from typing import Any

import numpy as np

from ..blob import Array
from ..checks import Observation
from ..net.wiring import Step
from ..running.state import borrowed
from ..support.attempt import Refusal, attempt
from .forward import Forward
from .values import Value, agree, relative

# The powers of ten, none at all, and 2e-5, which ports that go through cuDNN often have.
_USUAL_EPS = (0, 2e-5, *(float(f"1e-{k}") for k in range(1, 13)))
_USUAL_SLOPES = 0, 0.01, 0.1, 0.2  # of a leaky ReLU
_AXES = "CHW"


@dataclass(frozen=True)
class Mistake:
    """A change to one layer. `seen` says that the port has made it."""

    seen: Observation
    options: dict[str, Any] = field(default_factory=dict)
    params: dict[int, Array] = field(default_factory=dict)
    bottom: Array | None = None
    afterwards: Callable[[Array], Array] = np.asarray  # done to the top


_NONE = Observation("no-mistake")


@dataclass(frozen=True)
class Cause:
    """A mistake that was reproduced, and the layer in which it was made."""

    step: Step
    seen: Observation
    value: Value  # of the port, which the mistake reproduces


def cause_in(forward: Forward, chain: Sequence[Step]) -> Cause | None:
    """Find a mistake in one of these layers, which a port may have fused into one.

    Each layer of `chain` reads the one before it.
    """
    if not forward.unclaimed:
        return None
    if cause := _dropout_before(forward, chain[0]):
        return cause
    for k, step in enumerate(chain):
        trials = [
            (error, mistake.seen, value)
            for mistake in _mistakes(forward, step)
            for error, value in _matches_with(forward, mistake, chain[k:])
        ]
        if trials:
            _, seen, value = min(trials, key=lambda trial: trial[0])
            return Cause(step, seen, value)
    return None


def changed_bottom(forward: Forward, chain: Sequence[Step], theirs: Value) -> Value | None:
    """Find a value on which these layers give the port's: then its own are right, on that value."""
    if not chain[0].sources:
        return None
    ours = forward.tops[chain[0].sources[0]]
    alike = (value for value in forward.following(chain[0]) if value.array.size == ours.size)
    for value in takewhile(lambda value: value is not theirs, alike):
        mistake = Mistake(_NONE, bottom=value.array.reshape(ours.shape))
        if any(match is theirs for _, match in _matches_with(forward, mistake, chain)):
            return value
    return None


def _matches_with(
    forward: Forward, mistake: Mistake, chain: Sequence[Step]
) -> Iterator[tuple[float, Value]]:
    """Make a mistake in the chain's first layer, and look for each top that follows from it.

    Gives the port's values that match, each after its relative distance.
    """
    for step in chain:
        array = attempt(_top_with, forward, step, mistake)
        if isinstance(array, Refusal):
            return
        for match in forward.equal_to_changed(step.tops[0], array):
            yield relative(match.gap, array), match.value
        mistake = Mistake(_NONE, bottom=array)


def _top_with(forward: Forward, step: Step, mistake: Mistake) -> Array:
    """Run one layer alone with a mistake, and give its first top. The layer stays as it was."""
    bottoms = [forward.as_read(top) for top in step.sources]
    if mistake.bottom is not None:
        bottoms[:1] = [mistake.bottom]
    with borrowed(step.layer):
        vars(step.layer).update(mistake.options)
        for i, values in mistake.params.items():
            step.layer.blobs[i].data = values.reshape(step.layer.blobs[i].shape)
        return mistake.afterwards(forward.side.rig.run_alone(step, bottoms)["top[0]"])


def _mistakes(forward: Forward, step: Step) -> Iterator[Mistake]:
    """List the mistakes to try in a layer: those of any layer, then those of its type."""
    x = forward.as_read(step.sources[0]) if step.sources else np.empty(0)
    if x.ndim == 4 and x.shape[1] == 3:
        yield Mistake(Observation("channels-reversed"), bottom=x[:, ::-1])
    if step.kind in _BY_LAYER_TYPE:
        yield from _BY_LAYER_TYPE[step.kind](forward, step, step.layer)


def _convolution(forward: Forward, step: Step, layer: Any) -> Iterator[Mistake]:
    weights = layer.blobs[0].data
    spatial = tuple(range(2, weights.ndim))
    yield Mistake(Observation("kernel-flipped"), params={0: np.flip(weights, spatial).copy()})
    if len(spatial) > 1:
        for axis in spatial:
            seen = Observation("kernel-flipped-once", axis=axis)
            yield Mistake(seen, params={0: np.flip(weights, axis).copy()})
    for first, second, pair in ((0, 1, "outputs and inputs"), (-2, -1, "height and width")):
        for values in _transposed(weights, first, second):
            yield Mistake(Observation("kernel-transposed", pair=pair), params={0: values})


def _inner_product(forward: Forward, step: Step, layer: Any) -> Iterator[Mistake]:
    for values in _transposed(layer.blobs[0].data, 0, 1):
        yield Mistake(Observation("matrix-transposed"), params={0: values})
    yield from _other_flattenings(forward, step)


def _other_flattenings(forward: Forward, step: Step) -> Iterator[Mistake]:
    """Give the layer its bottom with the axes C, H and W flattened in each other order."""
    top = step.sources[0]
    x = forward.as_read(top)
    while forward.tops[top].ndim < 4 and forward.side.step_of(top).sources:
        top = forward.side.step_of(top).sources[0]  # towards the shape before the flattening
    if forward.tops[top].ndim == 4 and forward.tops[top].size == x.size:
        for order in list(permutations(range(3)))[1:]:
            seen = Observation("flattening", order=", ".join(_AXES[k] for k in order))
            reordered = x.reshape(forward.tops[top].shape).transpose(0, *(k + 1 for k in order))
            yield Mistake(seen, bottom=reordered.reshape(x.shape))


def _transposed(weights: Array, first: int, second: int) -> Iterator[Array]:
    """Give the weights, flat, with two axes swapped.

    If the axes differ in size, the port has reshaped as well, either before the swap or after it.
    """
    swapped = weights.swapaxes(first, second)
    yield swapped.flatten()
    if swapped.shape != weights.shape:
        yield weights.reshape(swapped.shape).swapaxes(first, second).flatten()


def _pooling(forward: Forward, step: Step, layer: Any) -> Iterator[Mistake]:
    x, (kernel, _, pad) = forward.as_read(step.sources[0]), layer._window()
    other = {"MAX": "AVE", "AVE": "MAX"}.get(layer.pool, layer.pool)
    yield Mistake(Observation("pooled-by", theirs=other, ours=layer.pool), {"pool": other})
    modes = dict.fromkeys([layer.round_mode, "CEIL", "FLOOR"])
    pads = dict.fromkeys([pad, (0, 0), tuple(size // 2 for size in kernel)])
    for mode, margin in product(modes, pads):  # the plainest first, since it wins a tie
        seen = []
        if mode != layer.round_mode:
            seen.append(Observation("rounds-up" if mode == "CEIL" else "rounds-down"))
        if margin != pad:
            seen.append(Observation("other-option", option="padding", theirs=margin, ours=pad))
        if seen:
            options = {"round_mode": mode, "pad": None, "pad_h": margin[0], "pad_w": margin[1]}
            yield Mistake(seen[0].followed_by(*seen[1:]), options)
    if any(pad) and layer.pool == "AVE":
        inside = _top_with(forward, step, Mistake(_NONE, bottom=np.ones_like(x)))
        yield Mistake(Observation("padding-not-counted"), afterwards=lambda y: y / inside)
    if any(pad) and layer.pool == "MAX":
        padded = np.pad(x, [(0, 0), (0, 0), *((size, size) for size in pad)])
        options = {"pad": 0, "pad_h": None, "pad_w": None}
        yield Mistake(Observation("padded-with-zeros"), options, bottom=padded)


def _batch_norm(forward: Forward, step: Step, layer: Any) -> Iterator[Mistake]:
    mean, variance, factor = (blob.data for blob in layer.blobs)
    if not layer._uses_stored():
        yield Mistake(Observation("net-trains"), {"use_global_stats": True})
    else:
        yield Mistake(Observation("port-trains"), {"use_global_stats": False})
        yield Mistake(Observation("factor-ignored", factor=factor[0]), params={2: np.ones(1)})
        yield Mistake(Observation("factor-multiplied", factor=factor[0]), params={2: 1 / factor})
        unset = {0: np.zeros_like(mean), 1: np.ones_like(variance), 2: np.ones(1)}
        yield Mistake(Observation("statistics-unset"), params=unset)
    for eps in _USUAL_EPS:
        yield _other_option(layer, "eps", eps)


def _scale(forward: Forward, step: Step, layer: Any) -> Iterator[Mistake]:
    if len(layer.blobs) == 2:
        gain, bias = (blob.data.copy() for blob in layer.blobs)
        yield Mistake(Observation("scale-and-bias-swapped"), params={0: bias, 1: gain})


def _lrn(forward: Forward, step: Step, layer: Any) -> Iterator[Mistake]:
    for alpha in (layer.alpha * layer.local_size, layer.alpha / layer.local_size):
        seen = _other_option(layer, "alpha", alpha).seen.followed_by(Observation("alpha-by-size"))
        yield Mistake(seen, {"alpha": alpha})
    yield _other_option(layer, "k", 2 if layer.k == 1 else 1)  # AlexNet's paper has 2


def _relu(forward: Forward, step: Step, layer: Any) -> Iterator[Mistake]:
    yield Mistake(Observation("clipped-at-6"), afterwards=partial(np.minimum, 6))
    for slope in _USUAL_SLOPES:
        yield _other_option(layer, "negative_slope", slope)


def _other_option(layer: Any, option: str, value: float) -> Mistake:
    seen = Observation("other-number", option=option, theirs=value, ours=getattr(layer, option))
    return Mistake(seen, {option: value})


def _dropout_before(forward: Forward, step: Step) -> Cause | None:
    """Find a Dropout just before `step` that drops values in the port.

    In testing Dropout only copies, so its top has a match, and the next layer seems to differ. The
    port's mask cannot be drawn again, but it can be read from the zeros of its value.
    """
    for top in step.sources:
        x, before = forward.as_read(top).ravel(), forward.side.step_of(top)
        while before.automatic:
            before = forward.side.step_of(before.sources[0])
        if before.kind != "Dropout":
            continue
        layer: Any = before.layer
        for value in forward.following(step):
            y = value.array.ravel()
            if y.size == x.size and y.any() and x[y == 0].any():
                kept = np.where(y == 0, 0, x / (1 - layer.dropout_ratio))
                if agree(kept, y, forward.tolerance(kept, 0)):
                    return Cause(before, Observation("port-drops"), value)
    return None


_BY_LAYER_TYPE: dict[str, Callable[[Forward, Step, Any], Iterator[Mistake]]] = {
    "BatchNorm": _batch_norm,
    "Convolution": _convolution,
    "Deconvolution": _convolution,
    "InnerProduct": _inner_product,
    "LRN": _lrn,
    "Pooling": _pooling,
    "ReLU": _relu,
    "Scale": _scale,
}
