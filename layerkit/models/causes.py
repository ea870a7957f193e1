"""Well-known mistakes in a port. Each is made on the net's side, to see if the two then agree."""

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
from .values import Pool, Value, distance, share

_USUAL_EPS = (0, 2e-5, *(float(f"1e-{k}") for k in range(1, 13)))
_AXES = "CHW"


@dataclass(frozen=True)
class Mistake:
    """A change to one layer. `text` says that the port has made it, and what to do."""

    text: str
    options: dict[str, Any] = field(default_factory=dict)
    params: dict[int, Array] = field(default_factory=dict)
    bottom: Array | None = None
    divisor: Array | int = 1  # of the top


@dataclass(frozen=True)
class Cause:
    step: Step
    text: str
    value: Value  # of the port, which the mistake reproduces


def cause_in(forward: Forward, chain: Sequence[Step]) -> Cause | None:
    """`chain` has layers that a port may fuse into one, each reading the one before."""
    pool = Pool(forward.unclaimed)
    if cause := _dropout_before(forward, chain[0]):
        return cause
    for k, step in enumerate(chain):
        trials = [
            (error, mistake.text, value)
            for mistake in _mistakes(forward, step)
            for error, value in _try(forward, mistake, chain[k:], pool)
        ]
        if trials:
            return Cause(step, *min(trials, key=lambda trial: trial[0])[1:])
    return None


def _try(
    forward: Forward, mistake: Mistake, chain: Sequence[Step], pool: Pool
) -> Iterator[tuple[float, Value]]:
    array = attempt(_top_with, forward, chain[0], mistake)
    for step in chain:
        if step is not chain[0] and not isinstance(array, Refusal):
            array = attempt(_top_with, forward, step, Mistake("", bottom=array))
        if not isinstance(array, Refusal) and array.any():
            top = step.tops[0]
            allowed = min(share(forward.allowed[top], forward.tops[top]), 1) * largest(array)
            for value in pool.equal_to(array, allowed):
                yield share(distance(array, value.array), array), value


def _top_with(forward: Forward, step: Step, mistake: Mistake) -> Array:
    bottoms = [forward.as_read(top) for top in step.sources]
    bottoms[:1] = bottoms[:1] if mistake.bottom is None else [mistake.bottom]
    with borrowed(step.layer):
        vars(step.layer).update(mistake.options)
        for i, values in mistake.params.items():
            step.layer.blobs[i].data = values.reshape(step.layer.blobs[i].shape)
        return np.asarray(forward.side.rig.run_alone(step, bottoms)["top[0]"] / mistake.divisor)


def _mistakes(forward: Forward, step: Step) -> Iterator[Mistake]:
    x = forward.as_read(step.sources[0]) if step.sources else np.empty(0)
    if x.ndim == 4 and x.shape[1] == 3:
        text = (
            "The port takes the three channels in reverse order. Caffe's models take BGR, and "
            "torch's RGB: reverse the input's channels or the first weights', once."
        )
        yield Mistake(text, bottom=x[:, ::-1])
    if step.kind in _BY_KIND:
        yield from _BY_KIND[step.kind](forward, step, step.layer)


def _convolution(forward: Forward, step: Step, layer: Any) -> Iterator[Mistake]:
    weights, text = layer.blobs[0].data, "The port's weights are %s. Copy them as they are."
    spatial = tuple(range(2, weights.ndim))
    flipped = "flipped in space, but neither Caffe nor torch flips a kernel"
    yield Mistake(text % flipped, params={0: np.flip(weights, spatial).copy()})
    for axis in spatial if len(spatial) > 1 else ():
        flipped = f"flipped along axis {axis}"
        yield Mistake(text % flipped, params={0: np.flip(weights, axis).copy()})
    for first, second, names in ((0, 1, "outputs and inputs"), (-2, -1, "height and width")):
        for moved in _transposed(weights, first, second):
            yield Mistake(text % f"transposed in {names}", params={0: moved})


def _inner_product(forward: Forward, step: Step, layer: Any) -> Iterator[Mistake]:
    text = (
        "The port's weights are transposed. Caffe's are (outputs, inputs), as torch's are, unless"
    )
    for moved in _transposed(layer.blobs[0].data, 0, 1):
        yield Mistake(f"{text} the layer says transpose.", params={0: moved})
    top = step.sources[0]
    x = forward.as_read(top)
    while forward.tops[top].ndim < 4 and (below := forward.side.step_of(top).sources):
        top = below[0]  # to the shape that x had before it was flattened
    if forward.tops[top].ndim == 4 and forward.tops[top].size == x.size:
        for order in list(permutations(range(3)))[1:]:
            names, axes = ", ".join(_AXES[k] for k in order), (0, *(k + 1 for k in order))
            text = f"The port flattens in the order {names}, and Caffe in the order C, H, W."
            moved = x.reshape(forward.tops[top].shape).transpose(axes)
            yield Mistake(text, bottom=moved.reshape(x.shape))


def _transposed(weights: Array, first: int, second: int) -> Iterator[Array]:
    """Where the two sizes differ, a transpose goes with a reshape, before it or after."""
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
        texts = [
            f"The port rounds the pooled size {'up' if mode == 'CEIL' else 'down'}, and the net "
            f"does not: pass ceil_mode={mode != 'CEIL'}."
        ] * (mode != layer.round_mode)
        texts += [f"The port's padding is {margin}, and the net's {pad}."] * (margin != pad)
        options = {"round_mode": mode, "pad": None, "pad_h": margin[0], "pad_w": margin[1]}
        yield Mistake(" ".join(texts), options)
    if any(pad) and layer.pool == "AVE":
        text = "The port leaves the padding out of the average: pass count_include_pad=True."
        yield Mistake(text, divisor=_top_with(forward, step, Mistake("", bottom=np.ones_like(x))))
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
        text = f"%s the mean and the variance by the scale factor in param[2], {factor[0]:.6g}"
        yield Mistake(f"The port does not {text % 'divide'}.", params={2: np.ones(1)})
        yield Mistake(f"The port {text % 'multiplies'}. Divide them.", params={2: 1 / factor})
        unset = {0: np.zeros_like(mean), 1: np.ones_like(variance), 2: np.ones(1)}
        yield Mistake("The port's running mean and variance are still 0 and 1.", params=unset)
    for eps in _USUAL_EPS:
        yield Mistake(f"The port's eps is {eps:g}, and the net's {layer.eps:g}.", {"eps": eps})


def _scale(forward: Forward, step: Step, layer: Any) -> Iterator[Mistake]:
    if len(layer.blobs) == 2:
        gain, bias = (blob.data.copy() for blob in layer.blobs)
        yield Mistake("The port has the scale and the bias swapped.", params={0: bias, 1: gain})


def _dropout_before(forward: Forward, step: Step) -> Cause | None:
    """In testing Dropout copies, so its top is found, and the layer after it seems to differ."""
    for top in step.sources:
        x, before = forward.as_read(top).ravel(), forward.side.step_of(top)
        while before.automatic:
            before = forward.side.step_of(before.sources[0])
        layer: Any = before.layer
        for value in forward.unclaimed if before.kind == "Dropout" else ():
            y = value.array.ravel()
            if y.size == x.size and y.any() and x[y == 0].any():
                kept = np.where(y == 0, 0, x / (1 - layer.dropout_ratio))
                if distance(kept, y) <= forward.tolerance(kept, 0):
                    text = "The port is in training mode, and drops values: call its eval()."
                    return Cause(before, text, value)
    return None


_BY_KIND: dict[str, Callable[[Forward, Step, Any], Iterator[Mistake]]] = {
    "BatchNorm": _batch_norm,
    "Convolution": _convolution,
    "Deconvolution": _convolution,
    "InnerProduct": _inner_product,
    "Pooling": _pooling,
    "Scale": _scale,
}
