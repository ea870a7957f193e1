from importlib import import_module

import pytest


@pytest.fixture
def in_torch(torch):
    return import_module("tests.adapters.in_torch")


@pytest.fixture
def in_jax(jax):
    return import_module("tests.adapters.in_jax")
