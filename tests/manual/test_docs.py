"""What holds of the manual without running it. run_pages.py runs its blocks."""

import re
import runpy
import tomllib

import pytest

import layerkit as lk
from tests.manual import reader
from tests.manual.pages import DOCS, PAGES, README, ROOT
from tests.surface import MODULES, python_names

every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
NOT_IN_CI = {"benchmark", "test-gpu"}  # one needs a quiet machine, and the other a GPU
FOR_THE_CHECKS_ALONE = {
    "lk.Net": "around force_backward lacks_weights on_new_blobs steps unset",
    "lk.cuda.KernelFault": "inputs is_error place resized",
}


@every_page
def test_links(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.S)
    for path, anchor in re.findall(r"\]\(([^):#]*)#?([^):]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


@every_page
def test_no_block_is_one_that_the_reader_passes_over(page):
    for language, block in reader.blocks(page):
        assert language in reader.LANGUAGES or reader.saved_as(block), block
        assert language or not re.search(r"^(layerkit|import|make|pip) |\blk\.", block, re.M), block


@every_page
def test_ci_runs_the_make_targets_and_the_extras_exist(page):
    text = page.read_text()
    in_ci = set(re.findall(r"make ([a-z-]+)", (ROOT / ".ci" / "run").read_text()))
    assert set(re.findall(r"(?:^|`)make ([a-z-]+)(?:`| +#|$)", text, re.M)) <= in_ci | NOT_IN_CI
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = ",".join(re.findall(r"pip install .*\[([\w,]+)\]", text)).split(",")
    assert set(extras) <= {"", *project["optional-dependencies"]}


def test_the_manual_lists_every_page_and_layer():
    readme, layers = README.read_text(), (ROOT / "docs" / "layers.md").read_text()
    assert [page.name for page in DOCS if f"docs/{page.name}" not in readme] == []
    assert set(lk.layers.__all__) <= set(re.findall(r"\w+", layers))


def test_the_api_page_is_current():
    script = runpy.run_path(str(ROOT / "docs" / "api.py"))
    assert script["PAGE"].read_text() == script["page"](), "run python docs/api.py"


def test_the_api_page_has_every_public_name_and_member():
    sections = dict(
        re.findall(r"^### (\S+)\n(.*?)(?=^#|\Z)", (ROOT / "docs/api.md").read_text(), re.S | re.M)
    )
    missing = set()
    for name in python_names():
        owner, _, member = name.rpartition(".")
        if owner in sections and member.isidentifier() and member != "__init__":
            text = sections[owner] + sections["lk.fillers.Filler"]  # for the fillers' one method
            if not re.search(rf"[`( ]{member}[`(=,]", text):
                missing.add(name)
        elif owner.removeprefix("lk") in MODULES and name.removeprefix("lk") not in MODULES:
            assert name in sections or not member.isidentifier()
    assert missing == {
        f"{owner}.{member}"
        for owner, members in FOR_THE_CHECKS_ALONE.items()
        for member in members.split()
    }


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("```python\nprint(1)\n```\n```text\n2\n```\n", "but this came"),
        ("```sh\nfalse\n```\n", "exited with 1"),
        ("```sh\ntrue  # fails\n```\n", "exited with 0"),
        ("```python\n# a.py\nx = 1\n```\n```diff\n--- a.py\n-x = 2\n+x = 3\n```\n", "must hold"),
    ],
)
def test_the_reader_stops_at_a_page_that_is_wrong(text, complaint, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "page.md").write_text(text)
    with pytest.raises(AssertionError, match=complaint):
        reader.follow(tmp_path / "page.md")
