from pathlib import Path

import numpy as np
import pytest

from layerkit.cli import app
from tests.helpers import normal
from tests.net.text import caffemodel, dense, layer

TEXT = "input: 'x' input_shape { dim: [2, 4] }" + dense("a", "x") + layer("d", "Dropout", "a", "a")
PORT = """
import numpy as np
import torch

def model():
    linear = torch.nn.Linear(4, 4)
    linear.weight.data[:], linear.bias.data[:] = torch.tensor(np.load("weights.npy")), 1
    return linear

made = model()

class Unloaded(torch.nn.Linear):
    def __init__(self):
        super().__init__(4, 4)
"""


@pytest.fixture
def run(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    np.save("weights.npy", normal(4, 4))
    Path("port.py").write_text(PORT)
    Path("net.prototxt").write_text(TEXT)
    Path("longer.prototxt").write_text(TEXT + dense("b", "a"))
    Path("empty.prototxt").write_text("input: 'x' input_shape { dim: 2 }")
    for name, seed in (("w.caffemodel", 0), ("other.caffemodel", 1)):
        Path(name).write_bytes(caffemodel({"a": [normal(4, 4, seed=seed), np.ones(4)]}))

    def run(command):
        with pytest.raises(SystemExit) as exit:
            app(command.split())
        output, errors = capfd.readouterr()
        return exit.value.code, " ".join(output.split()), errors

    return run


@pytest.mark.parametrize(
    ("command", "status", "says"),
    [
        (
            "net.prototxt port.py:model --weights w.caffemodel",
            0,
            "against Linear (compare, float32",
        ),
        ("port.py:made net.prototxt --weights w.caffemodel -b x=5x4 --dtype float64", 0, "float64"),
        (
            "net.prototxt port.py:Unloaded --weights w.caffemodel",
            1,
            "first layer that differs is a",
        ),
        ("net.prototxt port.py:model", 1, "give the net its weights"),
        ("net.prototxt port.py:model --weights w.caffemodel --phase TRAIN", 3, "draws random"),
        ("net.prototxt net.prototxt --weights w.caffemodel", 0, "PASS: Net against Net"),
        ("net.prototxt net.prototxt --weights w.caffemodel --weights other.caffemodel", 1, "FAIL"),
    ],
)
def test_compare(torch, run, command, status, says):
    code, output, errors = run(f"compare {command}")
    assert code == status and says in output, output + errors


def test_a_warning_takes_one_line(run):
    code, output, errors = run("check longer.prototxt --weights w.caffemodel")
    assert code == 0 and "No file gave weights to b. Drew x and b/param[1] at random" in output
    assert errors == "layerkit: warning: w.caffemodel has no weights for b.\n"


@pytest.mark.parametrize(
    ("command", "says"),
    [
        ("check empty.prototxt", "nothing to check"),
        ("check net.prototxt --weights missing.caffemodel", "missing.caffemodel"),
        ("check net.prototxt --weights net.prototxt", "or no .caffemodel"),
        ("check net.prototxt --weights w.caffemodel --weights w.caffemodel", "one --weights"),
        ("check ReLU -b 2 --weights w.caffemodel", "--weights is for a net"),
        ("compare net.prototxt ReLU", "as in port.py:model"),
        ("compare net.prototxt port.py", "as in port.py:model"),
        ("compare net.prototxt port.py:modle", "Did you mean 'model'"),
        ("compare net.prototxt port.py:np", "with a torch Module or a Net, not module"),
    ],
)
def test_bad_input_gets_one_line(run, command, says, request):
    if "port.py:" in command:
        request.getfixturevalue("torch")
    code, _, errors = run(command)
    assert code == 2 and says in errors and errors.count("\n") == 1, errors
