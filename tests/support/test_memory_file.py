import os
import sys

import pytest

from layerkit.support.memory_file import memory_file


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has memfd_create")
def test_it_needs_no_folder_and_no_os_memfd_create(monkeypatch):
    monkeypatch.delattr(os, "memfd_create", raising=False)  # as in conda's Python
    with open(memory_file("label"), "w+") as file:
        file.write("text")
        file.seek(0)
        assert file.read() == "text" and not os.get_inheritable(file.fileno())
        assert "memfd:label" in os.readlink(f"/proc/self/fd/{file.fileno()}")
