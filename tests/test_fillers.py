import numpy as np
import pytest

import layerkit as lk
from layerkit import fillers
from tests.helpers import run_forward


def filled(filler, *shape):
    blob = lk.Blob(*shape)
    filler.fill(blob, np.random.default_rng(0))
    return blob.data


def test_simple_distributions():
    assert (filled(fillers.Constant(3.7), 5) == 3.7).all()
    uniform = filled(fillers.Uniform(min=-2, max=1), 10_000)
    assert (uniform.min(), uniform.max()) == pytest.approx((-2, 1), abs=0.01)
    gaussian = filled(fillers.Gaussian(mean=3, std=0.1), 10_000)
    assert (gaussian.mean(), gaussian.std()) == pytest.approx((3, 0.1), rel=0.03)


def test_a_sparse_gaussian_keeps_that_many_weights_for_each_input():
    weights = filled(fillers.Gaussian(sparse=5), 50, 2000)
    assert np.count_nonzero(weights, axis=0).mean() == pytest.approx(5, rel=0.05)


def test_positive_unitball():
    values = filled(fillers.PositiveUnitball(), 3, 4, 5)
    assert values.min() > 0 and values.sum(axis=(1, 2)) == pytest.approx([1, 1, 1])


@pytest.mark.parametrize(("cls", "gain"), [(fillers.Xavier, 1), (fillers.MSRA, 2)])
@pytest.mark.parametrize(("norm", "fan"), [("FAN_IN", 200), ("FAN_OUT", 1000), ("AVERAGE", 600)])
def test_variance_follows_the_fan(cls, gain, norm, fan):
    assert filled(cls(variance_norm=norm), 100, 20, 2, 5).var() == pytest.approx(gain / fan, 0.05)


@pytest.mark.parametrize("tent", [[0.25, 0.75, 0.75, 0.25], [0.5, 1, 0.5]])
def test_bilinear(tent):
    kernels = filled(fillers.Bilinear(), 2, 1, len(tent), len(tent))
    np.testing.assert_allclose(kernels[1, 0], np.outer(tent, tent))


def test_a_dict_names_a_filler():
    layer = lk.layers.InnerProduct(num_output=2, weight_filler={"type": "constant", "value": 2})
    assert run_forward(layer, [[1, 2]])[1][0].data.tolist() == [[6, 6]]


@pytest.mark.parametrize(
    ("filler", "message"),
    [
        ({"type": "gausian"}, "Did you mean 'gaussian'"),
        ({"type": "gaussian", "stdev": 1}, "no field 'stdev'. Did you mean 'std'"),
        ({"type": "gaussian", "std": -1}, "std must be at least 0"),
        ({"type": "xavier", "sparse": 2}, "only the gaussian filler can be sparse"),
        ({"type": "uniform", "min": 2}, "must not exceed max"),
        ({"type": "bilinear"}, "4 axes and a square kernel"),
        ("xavier", "must be a filler or a dict"),
    ],
)
def test_bad_fillers(filler, message):
    with pytest.raises((ValueError, TypeError), match=message):
        run_forward(lk.layers.InnerProduct(num_output=2, weight_filler=filler), [[1, 2]])
