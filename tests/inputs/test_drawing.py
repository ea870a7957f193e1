import numpy as np
import pytest

from layerkit.inputs.drawing import draw
from layerkit.inputs.patterns import Pattern


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Nx3", lambda rng: rng.standard_normal((2, 3))),
        ("scalar", lambda rng: rng.standard_normal(())),
        ("Nx3:1..4", lambda rng: rng.uniform(1, 4, (2, 3))),
        ("9:labels=C", lambda rng: rng.integers(5, size=9)),
    ],
)
def test_a_seed_keeps_its_numbers_so_that_a_replay_does(text, expected):
    drawn = draw(Pattern.parse(text, "bottom"), np.random.default_rng(0), {"N": 2, "C": 5})
    np.testing.assert_array_equal(drawn, expected(np.random.default_rng(0)), strict=True)
