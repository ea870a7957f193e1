import numpy as np
import pytest

import layerkit as lk
from tests.helpers import DTYPES
from tests.recorded import LAYER_CASES, assert_matches_caffe


def test_every_recorded_case_is_here():
    assert len(LAYER_CASES) == 153


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", LAYER_CASES)
def test_layers_equal_caffe(name, dtype):
    case = LAYER_CASES[name]
    assert_matches_caffe(lk.layer_from_prototxt(case["layer"]), case, np.dtype(dtype))
