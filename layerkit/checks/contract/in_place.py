"""Does the layer survive a top that is its own bottom?"""

import numpy as np

from ...support.attempt import Refusal, attempt
from ..flat import Array
from ..observation import Observation
from ..precision import FLOAT32
from ..run.subject import Subject
from .baseline import Baseline, differing


def probe_in_place(subject: Subject, baseline: Baseline) -> list[Observation]:
    """Run with top[0] as bottom[0], and compare with the baseline."""
    main, arrays = baseline.harness, subject.case.arrays
    if not arrays or main.top_shapes[0] != arrays[0].shape:
        raise main.traits.refusal("in_place needs top[0] to have the shape of bottom[0]")

    def run() -> tuple[Array, Array]:
        harness = subject.harness(main.dtype, main.device, in_place=True)
        return harness.tops, harness.backward(baseline.top_diff)

    result = attempt(run)
    if isinstance(result, Refusal):
        return [Observation("in-place-raises", main.slots["bottom"][0].name, refusal=result)]
    tops, gradient = result
    if names := differing(main.outputs, main.tops, tops, FLOAT32):
        return [Observation("in-place-tops", *names)]
    gradient[np.isfinite(baseline.gradient) & np.isnan(gradient)] = np.inf  # a change, too
    names = baseline.changed(gradient)
    return [Observation("in-place-gradient", *names)] if names else []
