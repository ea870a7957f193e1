import pytest

from layerkit.cpp.building.prebuilt import runtime_folder
from tests.conftest import open_or_skip


@pytest.fixture(autouse=True)
def compiler():
    """Who requires the emulator requires g++."""
    open_or_skip("cuda-emulated", runtime_folder)


@pytest.fixture
def registry(monkeypatch):
    for name in ("_registered", "_of_forks"):
        monkeypatch.setattr(f"layerkit.registry.{name}", {})
