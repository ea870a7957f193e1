"""What keeps a sketch from being trusted: quantisation, and terms too small to show in it."""

import numpy as np
import pytest

from layerkit.checks.judge.sketch import clear_by_sketch
from tests.checks.judge.kit import QUIET, judge_with, sketch_along_ones

pytestmark = QUIET
PLACE = np.arange(400) / 400  # of each output among them all
FIRST_HALF = PLACE < 0.5


def quantised(x, spacing=2**-7):
    return np.round(x / spacing) * spacing


def ramp(x, start):
    return np.maximum(x - start, 0)


def looks_quantised(forward, slope):
    judge = judge_with(lambda x: 100 + forward(x), 0 * PLACE, lambda v, x: v * slope)
    return sketch_along_ones(judge).may_be_quantised()


SMOOTH_OR_KINKED = {
    "a kink beyond the long step": (lambda x: x + ramp(x, 0.012), 1),
    "curvature": (lambda x: x + 200 * x**3, 1),
    "curvature where the slope is zero": (lambda x: np.where(FIRST_HALF, x, 2 * x**3), FIRST_HALF),
    "a kink within every stencil": (lambda x: x + 0.22 * ramp(x, 3e-4), 1),
    "a kink in a few outputs": (lambda x: x + ramp(x, 0.004) * (PLACE < 0.1), 1),
}
QUANTISED = {
    "coarser than bfloat16": (lambda x: x + quantised(x, 1 / 80), 1),
    "a small branch": (lambda x: x + 0.022 * quantised(x), 1),
    "tiny outputs": (lambda x: np.where(FIRST_HALF, x, 2.5e-4 * quantised(x)), FIRST_HALF),
    "rough outputs": (lambda x: x + 0.01 * ramp(x, 3e-4) + 0.19 * quantised(x), 1),
    "a fifth of the outputs": (lambda x: x + quantised(x) * (PLACE < 0.2), 1),
}


@pytest.mark.parametrize("name", SMOOTH_OR_KINKED)
def test_the_long_step_takes_no_curve_or_kink_for_quantisation(name):
    assert not looks_quantised(*SMOOTH_OR_KINKED[name])


@pytest.mark.parametrize("name", QUANTISED)
def test_the_long_step_shows_a_slope_that_lies_in_jumps(name):
    assert looks_quantised(*QUANTISED[name])


@pytest.mark.parametrize(("weight", "is_cleared"), [(2.4e-7, True), (1.2e-7, False)])
def test_a_blob_is_cleared_only_if_its_smallest_term_stands_far_out_of_the_error(
    weight, is_cleared
):
    judge = judge_with(lambda x: x[0] + weight * x[1], [1.5, 1.5], lambda v, x: v * [1, weight])
    assert bool(clear_by_sketch(judge)) == is_cleared
