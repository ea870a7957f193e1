import numpy as np
import pytest

import layerkit as lk
from tests.helpers import DTYPES
from tests.recorded import LAYER_CASES, assert_matches_caffe


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", LAYER_CASES)
def test_gpu_layers_equal_caffe(name, dtype, gpu_device):
    case = LAYER_CASES[name]
    assert_matches_caffe(lk.layer_from_prototxt(case["layer"]), case, np.dtype(dtype), gpu_device)
