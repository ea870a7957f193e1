"""How far the test of linearity in the top diff reaches, and what it puts down to rounding."""

import numpy as np
import pytest

from layerkit.checks.contract.top_diff import probe_top_diff
from tests.checks.contract.kit import after_first_pass
from tests.zoo.kit import Formula

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # as in a check
SCALES, ADDS = ["top-diff-does-not-scale"], ["top-diffs-do-not-add"]


def probed(backward, size=200, dtype=np.float64):
    """Give the kinds of misuse in a backward of the identity, and the calls that it took."""
    layer = Formula(np.positive, lambda dy, x: backward(dy))
    subject, baseline = after_first_pass(layer, np.full(size, 0.5, dtype))
    misuses = probe_top_diff(subject, baseline).misuses
    return [seen.kind for seen in misuses], subject.calls.backward


def clipped(limit):
    return lambda dy: dy.clip(-limit, limit)


def flushed(limit):
    return lambda dy: dy * (abs(dy) > limit)


@pytest.mark.parametrize("backward", [clipped(1.5e9), flushed(1.5e-9)], ids=["huge", "tiny"])
def test_a_limit_nine_orders_from_one_is_found(backward):
    assert probed(backward)[0] == SCALES


@pytest.mark.parametrize("backward", [clipped(20), flushed(0.1)], ids=["large", "small"])
def test_a_limit_of_float32_alone_is_an_error_at_everyday_sizes(backward):
    kinds, _ = probed(lambda dy: backward(dy) if dy.dtype == np.float32 else dy, dtype=np.float32)
    assert kinds == SCALES


def test_a_long_top_diff_has_both_signs_and_saves_a_pass():
    def drops_tiny_negatives(dy):
        return dy * ~((dy < 0) & (dy > -1e-6))

    assert probed(drops_tiny_negatives, 1)[0] == probed(drops_tiny_negatives, 96)[0] == SCALES
    assert probed(np.positive, 96)[1] < probed(np.positive, 48)[1]


@pytest.mark.parametrize(("slope", "kinds"), [(4.8e-27, []), (1e-26, SCALES)])
def test_only_a_gradient_near_float32s_underflow_may_be_lost(slope, kinds):
    assert probed(lambda dy: flushed(1e-33)(slope * dy))[0] == kinds


@pytest.mark.parametrize(("gap", "kinds"), [(1.3e-4, []), (2.6e-4, ADDS)])
def test_a_path_for_sparse_top_diffs_may_round_differently_and_no_more(gap, kinds):
    assert probed(lambda dy: dy if dy.all() else dy * (1 + gap))[0] == kinds


def test_a_loop_that_ends_at_the_first_gap_in_the_top_diff_is_found():
    def backward(dy):
        gaps = np.cumsum((dy == 0) & (np.cumsum(dy != 0) > 0))
        return dy * (gaps == 0)

    assert probed(backward)[0] == ADDS
