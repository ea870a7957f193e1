"""pytest's fixtures. This loads in every pytest run, so it imports the library only when used."""

from typing import Any

import pytest


@pytest.fixture(params=["float64", "float32"])
def layer_dtype(request: pytest.FixtureRequest) -> Any:
    """Runs a test once for each dtype, as `numpy.float64` and `numpy.float32`."""
    import numpy as np

    return np.dtype(request.param).type


@pytest.fixture(params=["cpu", "cuda-emulated", "cuda"])
def layer_device(request: pytest.FixtureRequest) -> str:
    """Runs a test once for each device. One that is not available is skipped, with the reason."""
    from .blob import Blob
    from .cuda import DeviceUnavailableError

    try:
        return Blob(device=request.param).device
    except DeviceUnavailableError as error:
        pytest.skip(str(error))
