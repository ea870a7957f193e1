"""An earth mover's distance failed torch's gradcheck: mostly from noise, but with one real error.

Its float64 kernel called the float32 exp, min and max, and its backward treated the match as a
constant. `check` allows for the first, and still finds the second.
"""

import json
from pathlib import Path

import numpy as np

import layerkit as lk

CASES = json.loads((Path(__file__).parent / "data" / "earth_mover.json").read_text())
RAMP = [np.array(cloud) for cloud in CASES[0]["bottom"]]


def single(values):
    return values.astype(np.float32).astype(np.float64)


def cost_with_float32_inside(a, b):
    distance = np.square(a[:, None] - b[None]).sum(axis=-1)
    mass = max(distance.shape)
    left, right = np.full(len(a), mass / len(a)), np.full(len(b), mass / len(b))
    match = np.zeros_like(distance)
    for level in [*(-(4.0 ** np.arange(7, -2, -1))), 0]:
        kernel = single(np.exp(level * distance))
        offer = left / (1e-9 + kernel @ right)
        asked = (kernel.T @ offer) * right
        taken = single(np.minimum(right / (asked + 1e-9), 1)) * right
        moved = offer[:, None] * kernel * taken
        match += moved
        right = single(np.maximum(0, right - asked))
        left = single(np.maximum(0, left - moved.sum(axis=1)))
    return np.sum(match * distance)


class Float32Inside(lk.layers.EarthMoverDistance):
    """The built-in backward, under a forward that rounds as the reported kernel does."""

    def forward_cpu(self, bottom, top):
        super().forward_cpu(bottom, top)
        top[0].data = list(map(cost_with_float32_inside, bottom[0].data, bottom[1].data))


if __name__ == "__main__":
    print(lk.check(Float32Inside(fixed_match=True), RAMP, raise_exception=False), end="\n\n")
    print(lk.check(Float32Inside(), RAMP))
