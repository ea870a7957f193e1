import numpy as np
import pytest


@pytest.fixture(autouse=True)
def quiet_numpy():
    """As in a check, where a step may overflow or leave the domain."""
    with np.errstate(all="ignore"):
        yield
