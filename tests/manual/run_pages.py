"""Every block of the manual runs, and prints what its page shows. `make test-manual` runs this."""

import subprocess
import sys

import pytest

from tests.manual import reader
from tests.manual.pages import PAGES, ROOT

FROM_NOTHING = {"README.md", "tutorial.md"}  # the others are read in a clone
FIXTURES = {
    "cuda-emulated": "emulator",
    ".cpp": "emulator",
    "import torch": "torch",
    "import triton": "triton",
    "emulate_cuda": "emulator",
    ".onnx": "onnx",
}


def code_of(page):
    return "".join(block for language, block in reader.blocks(page) if language)


@pytest.mark.parametrize("page", [*filter(code_of, PAGES)], ids=lambda page: page.name)
def test_page(page, tmp_path, request):
    for sign, fixture in FIXTURES.items():
        if sign in code_of(page):
            request.getfixturevalue(fixture)
    if page.name not in FROM_NOTHING:
        for folder in "examples", "tests":
            (tmp_path / folder).symlink_to(ROOT / folder)
    ran = subprocess.run(
        [sys.executable, reader.__file__, page], cwd=tmp_path, capture_output=True, text=True
    )
    assert ran.returncode == 0, ran.stderr
