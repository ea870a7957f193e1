"""A blob copies between host and device only on demand."""

import copy

import numpy as np
import pytest

import layerkit as lk
from layerkit.cuda.backend import backend_of


@pytest.fixture
def copies(gpu_device, monkeypatch):
    """The uploads and downloads so far."""
    backend_type, log = type(backend_of(gpu_device)), []

    def logged(name):
        method = getattr(backend_type, name)
        return lambda *arguments: (log.append(name), method(*arguments))

    for name in ("upload", "download"):
        monkeypatch.setattr(backend_type, name, logged(name))
    return log


def test_a_side_is_copied_once_and_only_when_asked_for(gpu_device, copies):
    blob = lk.Blob.from_array([1, 2, 3], device=gpu_device)
    assert copies == []
    blob.gpu_data[:1].fill(0)
    blob.gpu_data[2:].fill(0)
    assert copies == ["upload"]
    assert blob.data.tolist() == blob.data.tolist() == [0, 2, 0]
    assert not blob.diff.any()
    assert copies == ["upload", "download"]


def test_a_new_blob_is_zeroed_on_the_device(gpu_device, copies):
    lk.Blob.from_array(np.ones(5), device=gpu_device).gpu_data.get()  # its memory may be reused
    copies.clear()
    assert not lk.Blob(5, device=gpu_device).gpu_data.get().any()
    assert copies == ["download"]


def test_a_host_write_reaches_the_device(gpu_device):
    blob = lk.Blob(2, device=gpu_device)
    blob.gpu_diff.fill(1)
    blob.diff[0] = 5
    assert blob.gpu_diff.get().tolist() == [5, 1]


def test_reshaping_within_the_storage_copies_nothing(gpu_device, copies):
    blob = lk.Blob.from_array(np.arange(6), device=gpu_device)
    address = blob.gpu_data.ptr
    blob.reshape(2, 2)
    assert (blob.gpu_data.ptr, blob.gpu_data.shape, copies) == (address, (2, 2), ["upload"])


def test_a_copy_has_the_device_values_in_storage_of_its_own(gpu_device):
    blob = lk.Blob(2, device=gpu_device)
    blob.gpu_data.fill(3)
    twin = copy.deepcopy(blob)
    blob.gpu_data.fill(4)
    assert twin.gpu_data.get().tolist() == [3, 3]
