"""The audit of examples/fork, run once. It builds C++, so `make test-audit` runs it."""

import json
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import layerkit as lk
from tests.conftest import available

FORK = Path(__file__).parents[2] / "examples" / "fork"


def files_of(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def rows_of(report):
    return {row["type"]: row for row in json.loads(report.to_json())["layers"]}


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    return tmp_path_factory.mktemp("audit") / "layers.txt"


@pytest.fixture(scope="module")
def report(saved):
    available("cuda-emulated")
    before = files_of(FORK)
    with pytest.raises(lk.GradientError) as raised:
        lk.audit(FORK, save_inputs=saved)
    assert files_of(FORK) == before
    return raised.value.report


@pytest.fixture(scope="module")
def rows(report):
    return rows_of(report)


def test_each_layers_status_and_kind_of_fault(rows):
    assert {name: (row["status"], row["fault"]) for name, row in rows.items()} == {
        **dict.fromkeys(("Blend", "Dropout", "Entropy", "TanH", "Window"), ("pass", None)),
        **dict.fromkeys(("CentreLoss", "ChannelRoll"), ("fail", "gradient")),
        **dict.fromkeys(("PairDistance", "WeightedSum"), ("fail", "gradient")),
        "Square": ("fail", "buffers"),
        "CachedMean": ("fail", "resize"),
        "Step": ("no-backward", None),
    }


@pytest.mark.parametrize(
    "name, blob",
    [("CentreLoss", "param[0]"), ("PairDistance", "bottom[1]"), ("WeightedSum", "bottom[1]")],
)
def test_the_blob_at_fault(rows, name, blob):
    assert rows[name]["report"]["findings"][0]["blob"] == blob


def test_what_the_traps_needed(rows):
    assert rows["Blend"]["replay"].count(" -b ") == 2
    assert "cuda-emulated" in rows["Blend"]["report"]["method"]
    assert "cuda-emulated" not in rows["Window"]["report"]["method"]
    assert "window_param.size=" in rows["Window"]["replay"]
    assert "shift" in rows["ChannelRoll"]["replay"]


def test_changed_stock_layers(rows):
    (difference,) = rows["TanH"]["differences"]
    assert "top[0] is 1.5 times" in difference
    assert rows["Dropout"]["changed"] and rows["Dropout"]["differences"] == []
    assert "random" in rows["Dropout"]["comparison"]


def test_the_text_has_counts_and_then_the_worst(report):
    text = " ".join(str(report).split())
    order = [
        "6 fail, 5 pass, 1 no-backward",
        "Wrong gradients (4)",
        "WeightedSum",
        "Only a parameter is at fault",
        "Broken buffer rules (1)",
        "Faults only after a resize (1)",
        "Caffe's own layers, changed (2)",
        "Passed (5)",
        "where only a clamp keeps forward finite",
    ]
    places = [text.index(each) for each in order]
    assert places == sorted(places)


@pytest.mark.parametrize("name, status", [("ChannelRoll", 1), ("Window", 0)])
def test_a_replay_gives_the_verdict_again(rows, name, status):
    command = [sys.executable, "-m", *shlex.split(rows[name]["replay"])]
    assert subprocess.run(command, capture_output=True).returncode == status


def test_the_saved_inputs_give_the_same_rows(rows, saved):
    again = rows_of(lk.audit(FORK, inputs=saved, raise_exception=False))
    for name, row in rows.items():
        assert (again[name]["status"], again[name]["replay"]) == (row["status"], row["replay"])


def test_code_that_does_not_compile_costs_only_its_row(tmp_path):
    available("cuda-emulated")
    layers = shutil.copytree(FORK / "src", tmp_path / "src") / "caffe" / "layers"
    for name in ("blend_layer.cu", "window_layer.cpp"):
        with (layers / name).open("a") as source:
            source.write("int broken = no_such_name;\n")
    with pytest.raises(lk.InconclusiveError) as raised:
        lk.audit(tmp_path, only=["Blend", "Window"])
    blend, window = rows_of(raised.value.report).values()
    assert window["status"] == "not-built" and "no_such_name" in window["reason"]
    assert window["reason"].count("\n") == 1  # the error, without its excerpt
    assert blend["status"] == "inconclusive" and blend["report"]["verdict"] == "pass"
    assert "kernels were not checked" in blend["reason"] and "no_such_name" in blend["reason"]


def test_kernels_are_checked_if_the_cpu_code_runs_on_nothing(tmp_path):
    fork = shutil.copytree(FORK, tmp_path / "fork")
    source = fork / "src/caffe/layers/blend_layer.cpp"
    refusal = r'\g<0> CHECK_EQ(top[0]->count(), 0) << "unfinished";'
    source.write_text(re.sub(r"::Forward_cpu[^{]*\{", refusal, source.read_text()))
    (row,) = json.loads(lk.audit(fork, only="Blend", raise_exception=False).to_json())["layers"]
    assert row["status"] == "inconclusive"
    assert row["reason"].startswith("It passes on cuda-emulated") and "unfinished" in row["reason"]
