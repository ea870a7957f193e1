"""The manual's code runs as printed, beside the examples, and its links lead somewhere."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import layerkit as lk

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.S | re.M)


FIRST_SCREEN = blocks(PAGES[0], "sh")[0]
SCRIPTS = [block for page in PAGES for block in blocks(page, "sh") if block != FIRST_SCREEN]


def run(arguments, folder):
    (folder / "examples").symlink_to(ROOT / "examples")
    return subprocess.check_output([sys.executable, *arguments], text=True, cwd=folder)


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python")], ids=lambda p: p.name)
def test_python_blocks(page, tmp_path, request):
    code = "\n".join(blocks(page, "python"))
    if "cuda-emulated" in code:
        request.getfixturevalue("emulator")
    if "import torch" in code:
        request.getfixturevalue("torch")
    if ".onnx" in code:
        request.getfixturevalue("onnx")
        pytest.importorskip("onnxscript")  # which torch's export needs
    (tmp_path / "page.py").write_text(code)
    output = run(["page.py"], tmp_path)
    if page.name == "README.md":
        assert output == blocks(page, "text")[1]


def test_the_readmes_first_screen_in_an_empty_folder(tmp_path):
    script = f'layerkit() {{ "$0" -m layerkit "$@"; }}\n{FIRST_SCREEN}'
    ran = subprocess.run(["sh", "-c", script, sys.executable], cwd=tmp_path, capture_output=True)
    output = ran.stdout.decode()
    assert re.findall(r"^[A-Z]+", output, re.M) == ["PASS", "PASS", "FAIL"]
    assert blocks(PAGES[0], "text")[0] in output and ran.stderr == b""


@pytest.mark.parametrize(
    "command", [c for script in SCRIPTS for c in script.splitlines() if c.startswith("layerkit")]
)
def test_commands(command, tmp_path, request):
    if "cuda-emulated" in command:
        request.getfixturevalue("emulator")
    if "port_model.py" in command:
        request.getfixturevalue("torch")
    assert run(["-m", *shlex.split(command)], tmp_path)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.S)
    for path, anchor in re.findall(r"\]\(([^):#]*)#?([^):]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_manual_lists_every_page_and_layer():
    readme, layers = PAGES[0].read_text(), (ROOT / "docs" / "layers.md").read_text()
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []
    assert set(lk.layers.__all__) <= set(re.findall(r"\w+", layers))
