import json
import shlex

import pytest
from typer.testing import CliRunner

from layerkit.cli import app

PYCAFFE = """import caffe
print("loaded")
class Gain(caffe.Layer):
    def setup(self, bottom, top): self.gain = float(self.param_str.split()[-1])
    def reshape(self, bottom, top): top[0].reshape(*bottom[0].shape)
    def forward(self, bottom, top): top[0].data[...] = self.gain * bottom[0].data
    def backward(self, top, propagate_down, bottom):
        if any(propagate_down[1:]): raise ValueError("no gradient for the target")
        bottom[0].diff[...] = top[0].diff
"""


def run(line):
    return CliRunner().invoke(app, shlex.split(line))


@pytest.fixture(autouse=True)
def gain(tmp_path, monkeypatch):
    (tmp_path / "my gain.py").write_text(PYCAFFE)
    monkeypatch.chdir(tmp_path)


def test_a_failure_is_replayed_by_its_own_line():
    result = run("sweep 'my gain.py' -b NxC --param-str 'g: 1' --param-str 'g: 3' --cases 6 --json")
    report = json.loads(result.stdout)
    assert (result.exit_code, result.stderr.count("loaded")) == (1, 1)
    assert report["case"]["sizes"] == {"N": 1, "C": 1}
    assert report["failures"][0]["conditions"] == ["only with param_str='g: 3'"]
    again = json.loads(run(report["replay"].removeprefix("layerkit")).stdout)
    assert again["case"] == report["case"]


def test_repeated_and_typed_options():
    result = run("sweep Reduction -b 2xC -o coeff=1 -o coeff=-2 --sizes C=1,3 --cases 12")
    said = " ".join(result.stdout.split())
    assert result.exit_code == 0 and "C from 1 to 3; coeff=1, -2; operation='SUM', 'ASUM'" in said


@pytest.mark.parametrize(
    "line, status, words",
    [
        ("sweep Log -b N:-2..-1 --cases 4", 3, "forward is not finite"),
        ("sweep ReLU", 2, "needs inputs"),
        ("sweep ReLU -b nxc", 2, "--bottom 'nxc' is malformed"),
        ("sweep ReLU -b N --sizes N", 2, "--sizes 'N' is malformed"),
        ("sweep ReLU -b N -o negativ_slope=1", 2, "Did you mean 'negative_slope'"),
        ("sweep 'my gain.py' -b N -b N --param-str 1 --cases 2", 2, "Add --skip 'bottom[1]'"),
        ("check ReLU -b NxC", 2, "which are for `layerkit sweep`"),
    ],
)
def test_statuses_and_messages(line, status, words):
    result = run(line)
    assert result.exit_code == status and words in " ".join(result.output.split())
