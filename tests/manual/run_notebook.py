"""The class runs as stored, and its solutions are marked right. `make test-notebook` runs this."""

import copy
import re
from itertools import pairwise
from pathlib import Path

import nbformat
from nbclient import NotebookClient

PATH = Path(__file__).parents[2] / "examples" / "loss_weight.ipynb"


def solved(question, exercise):
    """Put the solution in place of the line that assigns to the same thing."""
    target, value = re.search(r"```python\n(.* = )(.*)\n```", question.source).groups()
    answer = copy.deepcopy(exercise)
    answer.id += "-solved"
    answer.source = re.sub(f"{re.escape(target)}.*", target + value, exercise.source, count=1)
    return answer


def text_of(cell):
    return "".join(out.get("text") or out.data["text/plain"] for out in cell.outputs)


def test_it_is_stored_without_outputs():
    cells = nbformat.read(PATH, 4).cells
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in cells)


def test_the_class():
    notebook = nbformat.read(PATH, 4)
    pairs = [pair for pair in pairwise(notebook.cells) if "Solution" in pair[0].source]
    answers = [solved(*pair) for pair in pairs]
    claims = nbformat.v4.new_code_cell("""
for weight in 0.1, 1, 4:
    assert abs(train("HalfSquare", weight)[0][-1] - 1 / (1 + weight)) < 0.01
    assert (train("Forgetful", weight)[0] == train("HalfSquare", 1)[0]).all()
assert missed[weights == 1].all() and not missed[(weights != 1) & (sizes > 0.1)].any()
assert caffe_check(lk.layers.ChamferDistanceLoss(), clouds(), 1).verdict == "pass"
""")
    notebook.cells += [*answers, claims]
    NotebookClient(notebook, resources={"metadata": {"path": PATH.parent}}).execute()

    code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    outputs = [output for cell in code for output in cell.outputs]
    assert [output.text for output in outputs if output.get("name") == "stderr"] == []
    assert sum("image/png" in output.get("data", ()) for output in outputs) == 4
    text = "".join(map(text_of, code))
    for says in ("FAIL: ReportedChamfer", "PASS: ReportedChamfer", "pass with computed [[ 0.004"):
        assert says in text
    assert [text_of(exercise)[:7] for _, exercise in pairs] == ["Not yet"] * 3
    assert [text_of(answer) for answer in answers] == ["Right.\n"] * 3
