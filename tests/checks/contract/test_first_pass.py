"""Drawing again where a random mask hides a whole blob."""

import numpy as np

from layerkit.checks.contract.first_pass import probe_first_pass
from tests.checks.contract.kit import set_up
from tests.zoo.kit import Dropout


def first_pass_of_drop_path(kept, seed=0):
    layer = Dropout(lambda layer, shape: np.full(shape, layer.rng.random() < kept))
    subject, harness = set_up(layer, [0.1, 0.2], seed=seed)
    return probe_first_pass(subject, harness)[0], subject.calls


def test_a_blob_that_is_dropped_three_times_in_four_gets_a_gradient():
    for seed in range(0, 2000, 100):
        assert first_pass_of_drop_path(0.25, seed)[0].gradient.all(), seed


def test_a_blob_that_is_always_dropped_is_soon_given_up():
    baseline, calls = first_pass_of_drop_path(0)
    assert not baseline.gradient.any() and calls.backward < 25
