import numpy as np
import pytest

import layerkit as lk


def test_a_new_blob_is_zeros():
    blob = lk.Blob(2, 10, 3)
    assert (blob.shape, blob.count, blob.num_axes, blob.dtype) == ((2, 10, 3), 60, 3, np.float64)
    assert (blob.num, blob.channels, blob.height, blob.width) == (2, 10, 3, 1)
    assert not blob.data.any() and not blob.diff.any()
    assert (lk.Blob().shape, lk.Blob().count) == ((), 1)


def test_from_array_copies_and_chooses_a_float_dtype():
    values = np.arange(6, dtype=np.float32).reshape(2, 3).T
    blob = lk.Blob.from_array(values)
    values[:] = 0
    assert blob.data.tolist() == [[0, 3], [1, 4], [2, 5]]
    assert blob.dtype == np.float32 and blob.data.flags.c_contiguous
    assert lk.Blob.from_array([1, 2]).dtype == np.float64


def test_assignment_copies_into_the_buffer():
    blob = lk.Blob(2)
    data, diff = blob.data, blob.diff
    blob.data, blob.diff = [1, 2], 3
    blob.diff += 1
    assert (data.tolist(), diff.tolist()) == ([1, 2], [4, 4])


def test_reshape_keeps_values_until_the_storage_is_outgrown():
    blob = lk.Blob.from_array([1, 2, 3, 4])
    blob.diff = 5
    blob.reshape(2)
    blob.reshape(2, 2)
    assert blob.data.tolist() == [[1, 2], [3, 4]] and (blob.diff == 5).all()
    blob.reshape(5)
    assert not blob.data.any() and not blob.diff.any()


def test_count_axes():
    blob = lk.Blob(2, 3, 5)
    assert [blob.count_axes(1), blob.count_axes(0, 2), blob.count_axes(3)] == [15, 6, 1]
    assert blob.count_axes(-1) == 5


@pytest.mark.parametrize(
    ("action", "error", "message"),
    [
        (lambda: lk.Blob(2, -1), ValueError, "negative dimension"),
        (lambda: lk.Blob(2.5), TypeError, "made of integers"),
        (lambda: lk.Blob(np.zeros(3)), TypeError, "Blob.from_array"),
        (lambda: lk.Blob(2**16, 2**15), ValueError, r"2\^31 - 1"),
        (lambda: lk.Blob(2, dtype=np.float16), TypeError, "not float16"),
        (lambda: lk.Blob(2, device="gpu"), ValueError, "unknown device 'gpu'"),
        (lambda: lk.Blob.from_array([1j]), TypeError, "real numbers"),
        (lambda: setattr(lk.Blob(2), "data", [1, 2, 3]), ValueError, r"cannot copy shape \(3,\)"),
        (lambda: lk.Blob(1, 1, 1, 1, 1).num, ValueError, "at most 4 axes"),
        (lambda: lk.Blob(2).count_axes(2), ValueError, "not a range"),
    ],
)
def test_bad_input(action, error, message):
    with pytest.raises(error, match=message):
        action()


def test_repr_shows_the_values_or_their_range():
    blob = lk.Blob.from_array([[1, 2.5], [3, 1e-9]], np.float32)
    start = "Blob(2, 2, dtype=float32, device='cpu'"
    assert repr(blob) == f"{start}, data=[[1, 2.5], [3, 1e-09]], diff=[[0, 0], [0, 0]])"
    assert repr(lk.Blob.from_array(range(99))).endswith("data=<from 0 to 98>, diff=<all 0>)")


def test_repr_leaves_the_device_current(emulator):
    blob = lk.Blob(2, device=emulator)
    kept = blob.gpu_data
    assert repr(blob).endswith("data=<on the device>, diff=[0, 0])")
    kept.fill(3)
    assert blob.data.tolist() == [3, 3]
