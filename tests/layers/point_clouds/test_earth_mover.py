import numpy as np
import pytest
from earth_mover_noise import CASES

import layerkit as lk
from tests.helpers import DTYPES, codes, normal, run_forward, verdict_on

EarthMover = lk.layers.EarthMoverDistance


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("fixed", [False, True])
@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_it_equals_automatic_differentiation(case, fixed, dtype):
    layer = EarthMover(fixed_match=fixed)
    bottom, top = run_forward(layer, *case["bottom"], dtype=dtype)
    top[0].diff = 3.7
    layer.backward(top, [True, True], bottom)
    tolerance = 1e-6 if dtype == np.float64 else 1e-4
    np.testing.assert_allclose(top[0].data, case["top"], rtol=tolerance)
    gradients = case["gradient_with_fixed_match" if fixed else "gradient"]
    for blob, expected in zip(bottom, gradients, strict=True):
        np.testing.assert_allclose(blob.diff / 3.7, expected, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("dtype", DTYPES)
def test_only_the_gradient_through_the_matching_passes(dtype, seeds):
    for seed in seeds:
        clouds = list(np.random.default_rng(seed).random((2, 2, 6, 3)))
        clouds[seed % 2] = clouds[seed % 2][:, :4]
        assert lk.check(EarthMover(), clouds, dtype=dtype).verdict == "pass"
        report = verdict_on(EarthMover(fixed_match=True), clouds, dtype=dtype)
        assert codes(report) == ["wrong-gradient"]


def test_a_threaded_batch_equals_its_samples():
    a, b = normal(4, 60, 3), normal(4, 50, 3, seed=1)
    alone = [run_forward(EarthMover(), a[[n]], b[[n]])[1][0].data[0] for n in range(4)]
    assert run_forward(EarthMover(), a, b)[1][0].data.tolist() == alone
