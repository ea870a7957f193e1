import json
import os
import pickle
import pty
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from layerkit.cli import app
from layerkit.cli.bottoms import read_bottoms

OLD = str(Path(__file__).parents[2] / "examples" / "old_smooth_l1.py")
LAYERS = """
import os
import caffe
import numpy as np

class Pick(caffe.Layer):
    def setup(self, bottom, top):
        self.scale = float(self.param_str or 1)
        print "from Python"
        os.write(1, b"from compiled code")

    def reshape(self, bottom, top):
        top[0].reshape(bottom[0].num)

    def forward(self, bottom, top):
        self.at = np.arange(bottom[0].num), bottom[1].data.astype(np.int)
        top[0].data[...] = self.scale * bottom[0].data[self.at]

    def backward(self, top, propagate_down, bottom):
        if propagate_down[1]:
            raise Exception("Cannot backpropagate to labels")
        if propagate_down[0]:
            bottom[0].diff[...] = 0
            bottom[0].diff[self.at] = top[0].diff

class Quits(Pick):
    def forward(self, bottom, top):
        exit(0)

class Three(caffe.Layer):
    def forward(self, bottom, top):
        assert len(top) == 3, "a, b and c"
"""
NET = """
layer { name: "data" type: "Data" top: "data" top: "label" }
layer { name: "fc" type: "InnerProduct" bottom: "data" top: "fc"
        inner_product_param { num_output: 3 } }
layer { name: "loss" type: "SoftmaxWithLoss" bottom: "fc" bottom: "label" top: "loss" }
"""


@pytest.fixture
def run(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    Path("layers.py").write_text(LAYERS)
    Path("imports.py").write_text("import no_such_module\n")
    Path("net.prototxt").write_text(NET)
    Path("relu.prototxt").write_text('layer { type: "ReLU" relu_param { negative_slope: 0.1 } }')
    Path("slice.prototxt").write_text('type: "Slice" bottom: "a" top: "b" top: "c"')
    np.save("labels.npy", [0.0, 2, 1, 2])
    np.savez("both.npz", x=np.linspace(-1, 1, 12, dtype=np.float32).reshape(4, 3), y=[0, 2, 1, 2])
    np.save("objects.npy", np.array([{}]), allow_pickle=True)
    Path("pickled.npy").write_bytes(pickle.dumps(np.ones(2)))

    def run(command):
        monkeypatch.setattr(sys, "argv", ["layerkit", *shlex.split(command)])
        with pytest.raises(SystemExit) as stop:
            app()
        return stop.value.code, *capfd.readouterr()

    return run


@pytest.mark.parametrize(
    ("command", "status", "says"),
    [
        (f"check {OLD} -b 4x3 -b 4x3", 1, "ignores-top-diff"),
        (f"check {OLD}:SmoothL1Loss -b 4x3 -b 4x3 --stepsize 1e-3", 1, "Caffe's rule, step 0.001"),
        (f"check {OLD} -b 4x3 -b 4x3 --threshold 1e-2 --loss-weight 1", 0, "PASS: SmoothL1Loss"),
        ("check layers.py:Pick -b 4x3 -b 4:labels=3", 0, "Skipped bottom[1] (integers)"),
        ("check layers.py:Pick -b both.npz --param-str 2", 1, "(exhaustive, float32, cpu)"),
        (
            "check layers.py:Pick -b both.npz:x -b labels.npy --skip bottom[1] --dtype float64",
            0,
            "PASS",
        ),
        ("check Log -b 2x3", 3, "not finite"),
        ("check Log -b 2x3:0.5..2 --dtype float32 --in-place", 0, "float32"),
        ("check Slice -b 2x4 --tops 2 --mode projected", 0, "top[1] (2, 2)"),
        (
            "check Convolution -b 1x1x4x4 -o num_output=2 -o kernel_size=3,2 "
            "-o weight_filler.type=msra -o bias_term=false",
            0,
            "with respect to param[0] (2, 1, 3, 2), bottom[0]",
        ),
        ("check slice.prototxt -b 2x4", 0, "top[1] (2, 2)"),
        ("check relu.prototxt -b 2x3", 0, "Replay: layerkit check relu.prototxt -b 2x3"),
        ("check net.prototxt -b data=2x4 -b label=2", 0, "(whole loss) pass"),
        ("check net.prototxt -b data=2x4 -b label=2 --stepsize 1e-3", 0, "fc InnerProduct pass"),
        ("check EuclideanLoss -b 4 -b labels.npy", 0, "If they are labels, add --skip 'bottom[1]'"),
        ("compare ReLU relu.prototxt -b 3x4 -o negative_slope=0.1", 0, "PASS: ReLU against ReLU"),
        ("compare ReLU relu.prototxt -b 3x4", 1, "forward-mismatch"),
        ("layers", 0, "TanH y = tanh(x)"),
        ("layers Pooling", 0, "pool = 'MAX' (MAX, AVE, STOCHASTIC)"),
    ],
)
def test_verdicts(run, command, status, says):
    code, output, errors = run(command)
    assert code == status and says in " ".join(output.split()), output + errors


@pytest.mark.parametrize(
    ("command", "says"),
    [
        ("check missing.py -b 2", "missing.py"),
        ("check missing.prototxt -b 2", "missing.prototxt"),
        ("check layers.py -b 2", "name one of Pick, Quits, Three"),
        ("check layers.py:Pik -b 2", "Did you mean 'Pick'"),
        ("check imports.py -b 2", "no_such_module"),
        ("check Relu6 -b 2", "Did you mean 'ReLU'"),
        ("check ReLU -b 2x", "malformed"),
        ("check ReLU -b 2 --seed -1", "seed must be from 0"),
        ("check ReLU -b 2:1..0", "from low to high"),
        ("check ReLU -b 99999x99999", "2^31 - 1"),
        ("check ReLU -b missing.npy", "cannot read --bottom missing.npy"),
        ("check ReLU -b objects.npy", "pickled"),
        ("check ReLU -b pickled.npy", "pickled"),
        ("check ReLU -b 2 --tops 100000000", "over the limit of 4,096"),
        (
            "check layers.py:Three -b 2 --tops 1",
            "the layer needs 3 tops. Add --tops 3 (AssertionError: a, b and c)",
        ),
        ("compare layers.py:Three Split -b 2 --tops 2", "Add --tops 3"),
        ("check ReLU -b both.npz:z", "has no array 'z'"),
        ("check ReLU -b 2 -o slope=1", "Did you mean 'negative_slope'"),
        ("check ReLU -b 2 --param-str 1", "--param-str does not apply"),
        ("check ReLU -b 2 --stepsize 0", "stepsize must be positive"),
        ("check ReLU -b 2 --device tpu", "unknown device"),
        ("check net.prototxt -b 2x4", "name each input"),
        ("check layers.py:Pick -b 4x3 -b labels.npy", "Add --skip 'bottom[1]'"),
        ("layers Pool", "Did you mean 'Pooling'"),
    ],
)
def test_bad_input_gets_one_line(run, command, says):
    code, _, errors = run(command)
    assert code == 2 and says in errors and errors.count("\n") == 1, errors


def test_a_fault_in_the_users_code_keeps_its_traceback(run):
    code, _, errors = run("check layers.py:Quits -b 4x3 -b 4:labels=3")
    assert code == 2 and 'layers.py", line 28, in forward' in errors and "commands.py" not in errors


def test_a_traceback_ends_at_the_users_line(run):
    errors = run("check layers.py:Pick -b 4x3 -b 4:labels=99")[2]
    assert "in forward" in [line for line in errors.splitlines() if "File" in line][-1]


def test_json_is_alone_on_standard_output(run):
    code, output, errors = run("check layers.py:Pick -b 4x3 -b 4:labels=3 --json")
    assert (code, json.loads(output)["verdict"]) == (0, "pass")
    assert "from Python" in errors and "from compiled code" in errors


def test_prints_do_not_bury_the_report(run):
    prints = 'print "a"; os.write(1, b"b" + os.linesep.encode()); self.at ='
    Path("layers.py").write_text(LAYERS.replace("self.at =", prints))
    code, output, _ = run("check layers.py:Pick -b 4x3 -b 4:labels=3")
    before = output.partition("PASS: Pick")[0].splitlines()
    assert (code, len(before), before[0], before[-1]) == (0, 13, "from Python", "b")
    assert "lines of the layer's output left out" in before[6]


def test_a_segfault_says_where(tmp_path):
    (tmp_path / "crash.py").write_text(
        "import ctypes, layerkit as lk\nclass Crash(lk.LossLayer):\n"
        "  def forward_cpu(self, bottom, top): ctypes.memset(0, 0, 1)"
    )
    command = [sys.executable, "-m", "layerkit", "check", tmp_path / "crash.py", "-b", "3"]
    errors = subprocess.run(command, capture_output=True, text=True, check=False).stderr
    assert 'crash.py", line 3 in forward_cpu' in errors.splitlines()[3]


@pytest.mark.parametrize("save", [np.save, np.savez, np.savez_compressed])
def test_a_damaged_file_is_read_or_named(tmp_path, save):
    path, rng = tmp_path / ("x.npy" if save is np.save else "x.npz"), np.random.default_rng(0)
    save(path, np.ones((2, 2)))
    whole, refused = path.read_bytes(), 0
    for at in range(0, len(whole), 3):
        for damaged in (whole[:at], whole[:at] + rng.bytes(1) + whole[at + 1 :]):
            path.write_bytes(damaged)
            try:
                read_bottoms([str(path)], None, 0)
            except (ValueError, TypeError) as error:
                refused += 1
                assert str(path) in str(error) and "\n" not in str(error)
    assert refused > len(whole) / 3


def test_a_terminal_shows_progress():
    reader, terminal = pty.openpty()
    command = [sys.executable, "-m", "layerkit", "check", OLD, "-b", "2x3", "-b", "2x3"]
    subprocess.run(command, stderr=terminal, env={**os.environ, "TERM": "xterm"}, check=False)
    assert b"backward passes" in os.read(reader, 65536)


def test_usage(run):
    assert "--bottom" in run("check --help")[1]
    code, _, errors = run("check")
    assert code == 2 and "Missing argument" in errors


def test_help_loads_no_numpy():
    code = "import sys, layerkit.cli; print('numpy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


@pytest.mark.parametrize("command", ["check TanH", "compare TanH Sigmoid"])
def test_plot_leaves_json_alone(run, command):
    status, out, _ = run(f"{command} -b 2x3 --json --plot out.png")
    assert status == {"pass": 0, "fail": 1}[json.loads(out)["verdict"]]
    assert Path("out.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("path", "reason"),
    [("out.txt", "formats are .png"), ("absent/out.png", "no folder"), ("dir.png", "a folder")],
)
def test_a_bad_plot_file_is_refused_before_the_check(run, path, reason):
    Path("dir.png").mkdir()
    status, out, err = run(f"check layers.py:Pick -b 4x3 -b 4:labels=3 --plot {path}")
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert reason in err
