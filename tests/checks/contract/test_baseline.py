"""When a gradient counts as changed."""

import numpy as np
import pytest

from tests.checks.contract.kit import after_first_pass
from tests.zoo.kit import elementwise


@pytest.mark.parametrize(("gap", "changed"), [(0.012, []), (0.024, ["bottom[0]"])])
def test_another_rounding_may_be_ten_times_the_one_that_was_measured(gap, changed):
    _, baseline = after_first_pass(elementwise(np.sin, np.cos), [0.1, 0.2])
    assert baseline.with_jitter({"bottom[0]": 1e-3}).changed(baseline.gradient + gap) == changed
