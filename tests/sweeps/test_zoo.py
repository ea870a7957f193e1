"""The zoo's right layers pass a sweep, in which each size of their bottoms becomes a letter."""

import numpy as np
import pytest

import layerkit as lk
from tests.helpers import sampled
from tests.zoo import noisy, right

CASES = [case for case in (*right.CASES, *noisy.CASES) if not (case.errors or case.undecided)]
# These are right only near their own inputs, as a sweep says. Each has a way to stay there.
LIMITED = {
    "median-tie": {"sizes": {"C": [1, 3, 5, 33]}},  # its backward knows no even count
    "approximate-on-purpose": {"bottom": ["NxC:-2..2"]},
    "float32-backward-that-cancels": {"sizes": {"C": [4, 5, 8]}},  # with fewer, little else is left
    "newton-to-1e-6": {"rtol": 1e-2},  # near 0 it stops after one step, whose slope is another
    "fixed-point": {"rtol": 1e-2},
}


def patterns(arrays):
    """Equal sizes share a letter, and labels count up to the size that is next above them."""
    sizes = dict.fromkeys(size for x in arrays for size in x.shape)
    letters = dict(zip(sizes, "NCHW", strict=False))

    def pattern(x):
        text = "x".join(letters[size] for size in x.shape)
        if x.ndim > 1 or (x != np.abs(x).round()).any():
            return text
        return f"{text}:labels={letters.get(x.max() + 1, int(x.max() + 1))}"

    return list(map(pattern, arrays))


@pytest.mark.parametrize("case", sampled(CASES, 30))
def test_it_passes(case):
    layer, arrays = case.build(np.random.default_rng(0), np.float64)
    keywords = {"bottom": patterns(arrays)} | case.options | LIMITED.get(case.name, {})
    lk.sweep(layer, **keywords)
