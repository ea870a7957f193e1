"""Naming the mistake in a port, by making well-known ones in the net.

Each `Mistake` changes one layer's options, parameters or input. The layer runs alone with it, on
the bottoms that both sides agree on. If the result matches a value of the port that nothing else
explains, the port has made that mistake. So a cause is reported only once it has been reproduced.
Of several that match, the nearest is taken, and of equally near ones the first.

To add a mistake, yield it from the function for its type of layer in `_BY_LAYER_TYPE`.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import permutations, product
from typing import Any

import numpy as np

from ..blob import Array
from ..checks import largest
from ..net.wiring import Step
from ..running.state import borrowed
from ..support.attempt import Refusal, attempt
from .forward import Forward
from .values import Pool, Value, agree, distance, relative

# The powers of ten, none at all, and 2e-5, which ports that go through cuDNN often have.
_USUAL_EPS = (0, 2e-5, *(float(f"1e-{k}") for k in range(1, 13)))
_AXES = "CHW"


@dataclass(frozen=True)
class Mistake:
    """A change to one layer. `text` says that the port has made it, and what to do."""

    text: str = ""
    options: dict[str, Any] = field(default_factory=dict)
    params: dict[int, Array] = field(default_factory=dict)
    bottom: Array | None = None
    divisor: Array | int = 1  # of the top


@dataclass(frozen=True)
class Cause:
    """A mistake that was reproduced, and the layer in which it was made."""

    step: Step
    text: str
    value: Value  # of the port, which the mistake reproduces


def cause_in(forward: Forward, chain: Sequence[Step]) -> Cause | None:
    """Find a mistake in one of these layers, which a port may have fused into one.

    Each layer of `chain` reads the one before it.
    """
    pool = Pool(forward.unclaimed)
    if cause := _dropout_before(forward, chain[0]):
        return cause
    for k, step in enumerate(chain):
        trials = [
            (error, mistake.text, value)
            for mistake in _mistakes(forward, step)
            for error, value in _matches_with(forward, mistake, chain[k:], pool)
        ]
        if trials:
            _, text, value = min(trials, key=lambda trial: trial[0])
            return Cause(step, text, value)
    return None


def _matches_with(
    forward: Forward, mistake: Mistake, chain: Sequence[Step], pool: Pool
) -> Iterator[tuple[float, Value]]:
    """Make a mistake in the chain's first layer, and look for each top that follows from it.

    Gives the port's values that match, each after its relative distance. The changed top has the
    same relative tolerance as the right one.
    """
    array = attempt(_top_with, forward, chain[0], mistake)
    for step in chain:
        if step is not chain[0] and not isinstance(array, Refusal):
            array = attempt(_top_with, forward, step, Mistake(bottom=array))
        if not isinstance(array, Refusal) and array.any():
            top = step.tops[0]
            allowed = min(relative(forward.allowed[top], forward.tops[top]), 1) * largest(array)
            for value in pool.equal_to(array, allowed):
                yield relative(distance(array, value.array), array), value


def _top_with(forward: Forward, step: Step, mistake: Mistake) -> Array:
    """Run one layer alone with a mistake, and give its first top. The layer stays as it was."""
    bottoms = [forward.as_read(top) for top in step.sources]
    if mistake.bottom is not None:
        bottoms[:1] = [mistake.bottom]
    with borrowed(step.layer):
        vars(step.layer).update(mistake.options)
        for i, values in mistake.params.items():
            step.layer.blobs[i].data = values.reshape(step.layer.blobs[i].shape)
        return np.asarray(forward.side.rig.run_alone(step, bottoms)["top[0]"] / mistake.divisor)


def _mistakes(forward: Forward, step: Step) -> Iterator[Mistake]:
    """List the mistakes to try in a layer: those of any layer, then those of its type."""
    x = forward.as_read(step.sources[0]) if step.sources else np.empty(0)
    if x.ndim == 4 and x.shape[1] == 3:
        text = (
            "The port takes the three channels in reverse order. Caffe's models take BGR, and "
            "torch's RGB: reverse the input's channels or the first weights', once."
        )
        yield Mistake(text, bottom=x[:, ::-1])
    if step.kind in _BY_LAYER_TYPE:
        yield from _BY_LAYER_TYPE[step.kind](forward, step, step.layer)


def _convolution(forward: Forward, step: Step, layer: Any) -> Iterator[Mistake]:
    def with_weights(how: str, values: Array) -> Mistake:
        return Mistake(f"The port's weights are {how}. Copy them as they are.", params={0: values})

    weights = layer.blobs[0].data
    spatial = tuple(range(2, weights.ndim))
    how = "flipped in space, but neither Caffe nor torch flips a kernel"
    yield with_weights(how, np.flip(weights, spatial).copy())
    if len(spatial) > 1:
        for axis in spatial:
            yield with_weights(f"flipped along axis {axis}", np.flip(weights, axis).copy())
    for first, second, names in ((0, 1, "outputs and inputs"), (-2, -1, "height and width")):
        for values in _transposed(weights, first, second):
            yield with_weights(f"transposed in {names}", values)


def _inner_product(forward: Forward, step: Step, layer: Any) -> Iterator[Mistake]:
    text = (
        "The port's weights are transposed. Caffe's are (outputs, inputs), as torch's are, unless "
        "the layer says transpose."
    )
    for values in _transposed(layer.blobs[0].data, 0, 1):
        yield Mistake(text, params={0: values})
    yield from _other_flattenings(forward, step)


def _other_flattenings(forward: Forward, step: Step) -> Iterator[Mistake]:
    """Give the layer its bottom with the axes C, H and W flattened in each other order."""
    top = step.sources[0]
    x = forward.as_read(top)
    while forward.tops[top].ndim < 4 and forward.side.step_of(top).sources:
        top = forward.side.step_of(top).sources[0]  # towards the shape before the flattening
    if forward.tops[top].ndim == 4 and forward.tops[top].size == x.size:
        for order in list(permutations(range(3)))[1:]:
            names, axes = ", ".join(_AXES[k] for k in order), (0, *(k + 1 for k in order))
            text = f"The port flattens in the order {names}, and Caffe in the order C, H, W."
            reordered = x.reshape(forward.tops[top].shape).transpose(axes)
            yield Mistake(text, bottom=reordered.reshape(x.shape))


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
    yield Mistake(f"The port pools by {other}, and the net by {layer.pool}.", {"pool": other})
    modes = dict.fromkeys([layer.round_mode, "CEIL", "FLOOR"])
    pads = dict.fromkeys([pad, (0, 0), tuple(size // 2 for size in kernel)])
    for mode, margin in product(modes, pads):  # the plainest first, since it wins a tie
        texts = []
        if mode != layer.round_mode:
            texts.append(
                f"The port rounds the pooled size {'up' if mode == 'CEIL' else 'down'}, and the "
                f"net does not: pass ceil_mode={mode != 'CEIL'}."
            )
        if margin != pad:
            texts.append(f"The port's padding is {margin}, and the net's {pad}.")
        if texts:
            options = {"round_mode": mode, "pad": None, "pad_h": margin[0], "pad_w": margin[1]}
            yield Mistake(" ".join(texts), options)
    if any(pad) and layer.pool == "AVE":
        text = "The port leaves the padding out of the average: pass count_include_pad=True."
        yield Mistake(text, divisor=_top_with(forward, step, Mistake(bottom=np.ones_like(x))))
    if any(pad) and layer.pool == "MAX":
        text = (
            "The port pads with zeros, which can win a maximum: leave the padding to the pooling."
        )
        padded = np.pad(x, [(0, 0), (0, 0), *((size, size) for size in pad)])
        yield Mistake(text, {"pad": 0, "pad_h": None, "pad_w": None}, bottom=padded)


def _batch_norm(forward: Forward, step: Step, layer: Any) -> Iterator[Mistake]:
    mean, variance, factor = (blob.data for blob in layer.blobs)
    if not layer._uses_stored():
        text = "The net is in training mode, and takes the batch's statistics; the port is not."
        yield Mistake(f'{text} Read the net with phase="TEST".', {"use_global_stats": True})
    else:
        text = "The port is in training mode, and takes the batch's statistics: call its eval()."
        yield Mistake(text, {"use_global_stats": False})
        scaling = f"the mean and the variance by the scale factor in param[2], {factor[0]:.6g}"
        yield Mistake(f"The port does not divide {scaling}.", params={2: np.ones(1)})
        yield Mistake(f"The port multiplies {scaling}. Divide them.", params={2: 1 / factor})
        unset = {0: np.zeros_like(mean), 1: np.ones_like(variance), 2: np.ones(1)}
        yield Mistake("The port's running mean and variance are still 0 and 1.", params=unset)
    for eps in _USUAL_EPS:
        yield Mistake(f"The port's eps is {eps:g}, and the net's {layer.eps:g}.", {"eps": eps})


def _scale(forward: Forward, step: Step, layer: Any) -> Iterator[Mistake]:
    if len(layer.blobs) == 2:
        gain, bias = (blob.data.copy() for blob in layer.blobs)
        yield Mistake("The port has the scale and the bias swapped.", params={0: bias, 1: gain})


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
        for value in forward.unclaimed:
            y = value.array.ravel()
            if y.size == x.size and y.any() and x[y == 0].any():
                kept = np.where(y == 0, 0, x / (1 - layer.dropout_ratio))
                if agree(kept, y, forward.tolerance(kept, 0)):
                    text = "The port is in training mode, and drops values: call its eval()."
                    return Cause(before, text, value)
    return None


_BY_LAYER_TYPE: dict[str, Callable[[Forward, Step, Any], Iterator[Mistake]]] = {
    "BatchNorm": _batch_norm,
    "Convolution": _convolution,
    "Deconvolution": _convolution,
    "InnerProduct": _inner_product,
    "Pooling": _pooling,
    "Scale": _scale,
}
