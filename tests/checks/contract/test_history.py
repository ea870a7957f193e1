"""State that a call leaves behind, and rounding that only looks like it."""

import numpy as np
import pytest

from layerkit.checks.contract.history import probe_history
from tests.checks.contract.kit import after_first_pass
from tests.zoo.kit import Neuron, elementwise


@pytest.mark.parametrize(("change", "kinds"), [(0.011, []), (0.022, ["backward-remembers"])])
def test_two_runs_may_differ_by_a_bfloat16_rounding_but_not_by_several(change, kinds):
    first = iter([1])
    layer = elementwise(np.positive, lambda x: next(first, 1 + change))
    history = probe_history(*after_first_pass(layer, [0.1, 0.2]))
    assert [seen.kind for seen in history.seen] == kinds and history.is_checkable == (not kinds)


class KeepsItsFirstMean(Neuron):
    mean = None

    def forward_cpu(self, bottom, top):
        x = bottom[0].data
        if x.min() < 1 or x.max() > 2:
            raise ValueError("x must be from 1 to 2")
        self.mean = self.mean or x.mean()
        top[0].data[...] = x - self.mean

    def bottom_gradient(self, top, bottom):
        return top.diff


def test_the_other_inputs_stay_within_a_narrow_domain():
    history = probe_history(*after_first_pass(KeepsItsFirstMean(), [1.25, 1.75]))
    assert [seen.kind for seen in history.seen] == ["forward-remembers"]
