import numpy as np
import pytest

import layerkit as lk


@pytest.fixture
def array(gpu_device):
    return lk.Blob.from_array(np.arange(6).reshape(2, 3), device=gpu_device).gpu_data


def test_get_keeps_the_shape(array):
    assert array.get().tolist() == [[0, 1, 2], [3, 4, 5]]


def test_set_takes_values_in_their_logical_order(array):
    array.set(np.arange(6, dtype=np.int32).reshape(3, 2).T)
    assert array.get().tolist() == [[0, 2, 4], [1, 3, 5]]


def test_a_slice_is_a_flat_view(array):
    array[4:].set(array[:2])
    array[1:2].fill(0)
    array[2:3].fill(7)
    assert array.get().tolist() == [[0, 0, 7], [3, 0, 1]]


def test_a_scalar_and_an_empty_array_make_the_round_trip(gpu_device):
    assert lk.Blob.from_array(3.5, device=gpu_device).gpu_data.get() == 3.5
    empty = lk.Blob(0, 3, device=gpu_device).gpu_data
    empty.fill(0)
    empty.set([])
    assert empty.get().shape == (0, 3)


def test_misuse_is_refused(array):
    with pytest.raises(ValueError, match="cannot copy 2 values"):
        array.set([1, 2])
    with pytest.raises(TypeError, match="cannot copy"):
        array.set(lk.Blob(6, dtype=np.float32, device=array.device).gpu_data)
    with pytest.raises(TypeError, match="flat slice"):
        array[::2]


def test_only_a_gpu_array_offers_itself_to_other_libraries(array):
    assert hasattr(array, "__cuda_array_interface__") == (array.device == "cuda")
