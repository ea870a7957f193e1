"""Follows one page of the manual in the current folder: python tests/manual/reader.py PAGE

The page's blocks are taken in order:

    `# name.ext` first  is saved under that name, whatever its language
    diff                edits the saved file that its first line names
    python              runs, with the names that the page's earlier blocks made
    sh                  runs line by line, and each must exit with 0, or with 1 after `# fails`
    text                is what the block before it printed. `[...]` stands for anything.
    no language         is a formula or a diagram

It imports nothing from the repository, so that it can follow a page with an installed wheel.
"""

import io
import os
import re
import subprocess
import sys
from contextlib import redirect_stdout
from pathlib import Path

LANGUAGES = {"diff", "python", "sh", "text", ""}
# These set a machine up, or test it. test_docs.py holds that .ci/run does what they do.
LEFT_TO_CI = ("pip install ", "make ")


def blocks(page):
    """Give the language and the text of each fenced block."""
    return re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.S | re.M)


def saved_as(block):
    name = re.match(r"(?:#|//) ([\w/-]+\.\w+)\n", block)
    return name and Path(name[1])


def follow(page):
    names, printed = {"__name__": "__main__"}, ""
    for language, block in blocks(page):
        if path := saved_as(block):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(block)
        elif language == "diff":
            edit(block)
        elif language == "python":
            with redirect_stdout(io.StringIO()) as output:
                exec(compile(block, page.name, "exec"), names)
            printed = output.getvalue()
        elif language == "sh":
            printed = "".join(map(run, block.replace("\\\n", "").splitlines()))
        elif language == "text":
            assert shows(block, printed), f"The page shows\n{block}\nbut this came:\n{printed}"


def edit(block):
    header, *lines = block.splitlines(keepends=True)
    path = Path(header.removeprefix("--- ").strip())
    old, new = ("".join(line[1:] for line in lines if line[0] != other) for other in "+-")
    assert path.read_text().count(old) == 1, f"{path} must hold this once:\n{old}"
    path.write_text(path.read_text().replace(old, new))


def run(command):
    if command.startswith(LEFT_TO_CI):
        return ""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    ran = subprocess.run(
        command, shell=True, capture_output=True, text=True, env=os.environ | {"PATH": path}
    )
    expected = int("# fails" in command)
    said = f"{command}\nexited with {ran.returncode}:\n{ran.stdout}{ran.stderr}"
    assert ran.returncode == expected and "Traceback" not in ran.stderr, said
    return ran.stdout


def shows(block, printed):
    """True if the block is part of what was printed, however its lines are broken."""
    pieces = (re.escape(" ".join(piece.split())) for piece in block.split("[...]"))
    return bool(re.search(".*".join(pieces), " ".join(printed.split())))


if __name__ == "__main__":
    sys.path[0] = os.getcwd()
    follow(Path(sys.argv[1]))
