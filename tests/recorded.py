"""Reading the outputs that were recorded from Caffe, and holding a layer against them."""

import json
from pathlib import Path

import numpy as np

from tests.helpers import blobs, new_tops

FOLDER = Path(__file__).parent / "data" / "caffe"


def read_cases(name):
    def array_or_dict(item):
        is_array = item.keys() == {"shape", "values"}
        return np.array(item["values"], float).reshape(item["shape"]) if is_array else item

    lines = (FOLDER / name).read_text().splitlines()
    return [json.loads(line, object_hook=array_or_dict) for line in lines]


LAYER_CASES = {
    f"{path.stem}-{number}": case
    for path in sorted((FOLDER / "layers").iterdir())
    for number, case in enumerate(read_cases(path))
}


def assert_close(actual, expected, tolerance):
    assert np.shape(actual) == np.shape(expected)
    largest = np.abs(expected).max(initial=0)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * largest)


def assert_matches_caffe(layer, case, dtype, device="cpu"):
    tolerance = 1e-7 if dtype == np.float64 else 1e-5
    bottom, top = blobs(*case["bottom"], dtype=dtype, device=device), new_tops(len(case["top"]))
    if not bottom:
        top = blobs(*[0] * len(top), dtype=dtype, device=device)
    layer.setup(bottom, top)
    for blob, values in zip(layer.blobs, case.get("params", []), strict=True):
        assert blob.shape == values.shape
        blob.data = values

    assert_close(layer.forward(bottom, top), case["loss"], tolerance)
    after = case.get("params_after_forward", case.get("params", []))
    for blob, expected in zip((*top, *layer.blobs), (*case["top"], *after), strict=True):
        assert blob.dtype == dtype
        assert_close(blob.data, expected, tolerance)
    if "top_diff" not in case:
        return

    for blob, values in zip(top, case["top_diff"], strict=True):
        blob.diff = values
    layer.backward(top, case["propagate_down"], bottom)
    if "ContrastiveLoss" in case["layer"]:
        tolerance = 2e-3  # Caffe adds 1e-4 to the distance in backward; layerkit does not
    diffs = (*case["bottom_diff"], *case.get("param_diff", []))
    wanted = (*case["propagate_down"], *[True] * len(layer.blobs))
    for blob, expected, flag in zip((*bottom, *layer.blobs), diffs, wanted, strict=True):
        if flag:
            assert_close(blob.diff, expected, tolerance)
