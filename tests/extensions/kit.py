"""The project that these tests build. `make test-extensions` runs them."""

from pathlib import Path

PROJECT = Path(__file__).with_name("project").resolve()


def place(mark, file="kernels.cu"):
    """Give "file:line" of the line that ends in `// HERE: mark`."""
    path = PROJECT / "csrc" / file
    lines = enumerate(path.read_text().splitlines(), 1)
    (number,) = (number for number, line in lines if line.endswith(f"// HERE: {mark}"))
    return f"{path}:{number}"


def messages(report):
    return {finding.code: finding.message for finding in report.findings}
