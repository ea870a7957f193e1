"""Do two random layers use the same draws?"""

import numpy as np

from layerkit.checks.run.pairing import Running
from layerkit.checks.run.random_tops import draw_differently
from tests.checks.contract.kit import set_up
from tests.zoo.kit import Dropout, layer_rng


def running(draw, x, seed=0):
    return Running(*set_up(Dropout(draw), x, seed=seed), {})


def second_draw(layer, shape):
    return layer.rng.random((2, *shape))[1]


def test_the_same_draws_at_another_scale_are_told_in_a_few_passes():
    first, second = running(layer_rng, np.ones(8)), running(layer_rng, np.full(8, 2.0))
    assert not draw_differently(first, second, [0]) and first.subject.calls.forward < 25


def test_draws_that_are_shared_in_part_are_different():
    def last_two_swapped(layer, shape):
        return layer_rng(layer, shape)[[0, 1, 2, 3, 4, 5, 7, 6]]

    assert draw_differently(*(running(d, np.ones(8)) for d in (layer_rng, last_two_swapped)), [0])


def test_two_coins_that_seldom_fall_are_seen_to_be_random():
    for seed in range(0, 600, 100):
        assert draw_differently(*(running(d, [1.0], seed) for d in (layer_rng, second_draw)), [0])
