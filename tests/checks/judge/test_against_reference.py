"""The top diffs for which two layers' gradients are compared."""

import numpy as np

import layerkit as lk
from tests.helpers import codes
from tests.zoo.kit import Formula


def test_a_port_that_drops_top_diffs_well_below_one_differs():
    right = Formula(np.negative, lambda dy, x: -dy)
    wrong = Formula(np.negative, lambda dy, x: -dy * (abs(dy) > 0.7))
    assert codes(lk.compare(wrong, right, [(8,)], raise_exception=False)) == ["backward-mismatch"]
