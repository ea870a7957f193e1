import pytest

from layerkit.inference import templates


@pytest.fixture
def small_maps(monkeypatch):
    """A failure is located entry by entry, which is slow on the real first template."""
    monkeypatch.setattr(templates, "_TEMPLATES", ("2x3x2x2", *templates._TEMPLATES[1:]))
