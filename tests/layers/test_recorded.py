import numpy as np
import pytest

import layerkit as lk
from tests.helpers import DTYPES
from tests.recorded import assert_matches_caffe, read_cases

OPTIONS = {
    "EuclideanLoss": [{}, {"loss_weight": 3.5}],
    "InnerProduct": [
        {"num_output": 3},
        {"num_output": 3, "transpose": True, "bias_term": False},
        {"num_output": 2, "axis": 2},
    ],
    "ReLU": [{}, {}, {"negative_slope": 0.25}],
    "SoftmaxWithLoss": [
        {},
        {"loss_weight": 0.5},
        *({"ignore_label": 1, "normalization": n} for n in ("FULL", "VALID", "BATCH_SIZE", "NONE")),
        {"normalize": False},
        {"ignore_label": 0},
    ],
}


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", OPTIONS)
def test_layers_equal_caffe(name, dtype):
    for options, case in zip(OPTIONS[name], read_cases(f"layers/{name}.jsonl"), strict=True):
        assert_matches_caffe(getattr(lk.layers, name)(**options), case, np.dtype(dtype))
