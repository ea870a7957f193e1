"""The method that the default mode chooses, by the size of the Jacobian."""

import numpy as np
import pytest

import layerkit as lk
from tests.helpers import one_line
from tests.zoo.kit import elementwise


@pytest.mark.parametrize(
    ("size", "method"), [(16, "exhaustive"), (30, "sketch"), (2000, "sketch"), (3000, "projected")]
)
def test_the_method_is_the_most_thorough_that_is_quick(size, method):
    layer = elementwise(np.square, lambda x: 2 * x)
    assert f"({method}," in one_line(lk.check(layer, [np.linspace(1, 2, size)]))
