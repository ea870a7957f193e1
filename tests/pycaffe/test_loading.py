import copy
import pickle
import subprocess
import sys

import pytest

import layerkit as lk
from layerkit.pycaffe import stand_in
from layerkit.pycaffe.errors import LoadError
from layerkit.pycaffe.loading import layer_classes, load_module

MODERN = """
from __future__ import annotations
from dataclasses import dataclass
import numba
import layerkit as lk

@numba.njit(cache=True)
def halve(x):
    return x * (1 / 2)

@dataclass
class Options:
    shift: float = 0

class Half(lk.Layer):
    def __init__(self, shift=0):
        self.options = Options(shift)
    def reshape(self, bottom, top):
        top[0].reshape_like(bottom[0])
    def forward_cpu(self, bottom, top):
        top[0].data = halve(bottom[0].data) + self.options.shift
    def backward_cpu(self, top, propagate_down, bottom):
        bottom[0].diff = halve(top[0].diff)
"""


def test_an_old_file_is_checked_and_leaves_no_trace(write, gain, tmp_path):
    write("print 'helper'", "helper.py")
    path, before, loaded = write(f"import helper\n{gain}"), list(sys.path), set(sys.modules)
    layer = lk.pycaffe.load(path, "Gain", "2.5", phase="TEST")
    assert "layer.py: ran as Python 2" in str(lk.check(layer, [(2, 3)]))
    assert (layer._name, layer.phase) == ("Gain", "TEST")
    assert copy.deepcopy(layer)._remarks == tuple(layer._remarks)
    assert sorted(file.name for file in tmp_path.iterdir()) == ["helper.py", "layer.py"]
    assert sys.path == before and not {"caffe", "helper", "layer"} & (sys.modules.keys() - loaded)


@pytest.mark.parametrize("code", [MODERN, MODERN.replace("import numba", "").replace("@nu", "#")])
def test_a_modern_file_is_unchanged(write, code):
    layer = lk.pycaffe.load(write(code, "modern_half.py"), shift=3)
    assert type(layer).__name__ == "Half" and not layer._remarks
    assert pickle.loads(pickle.dumps(layer)).options == layer.options
    lk.check(layer, [(3,)])


def test_an_ordinary_import_can_read_the_numba_cache(write):
    path = write(MODERN, "cached_half.py")
    assert load_module(path).module.halve(3.0) == 1.5
    code = "from cached_half import halve; assert halve(3.0) == 1.5 and halve.stats.cache_hits"
    subprocess.run([sys.executable, "-c", code], cwd=path.parent, check=True)


def test_two_folders_may_have_modules_of_one_name(write):
    for folder, size in (("a", 5), ("b", 9)):
        write(f"HALF = {size} / 2", f"{folder}/helper.py")
        write("import caffe\ndef f():\n  import helper\n  return helper.HALF", f"{folder}/layer.py")
    first, second = (load_module(write("", f"{f}/empty").with_name("layer.py")) for f in "ab")
    assert (first.module.f(), second.module.f()) == (2, 4)
    assert "helper.py: ran as Python 2, like the file that imports it." in first.adaptations


def test_packages(write):
    write("from .rpn.layer import x", "lib/__init__.py")
    write("SIZE = 7 / 2", "lib/config.py")
    write("", "lib/rpn/__init__.py")
    write("COUNT = 9L", "lib/rpn/anchors.py")
    write("A = 1", "lib/rpn/plain/inner.py")
    code = """
        import caffe, lib.config, plain.inner
        from anchors import COUNT
        from . import anchors
        from ..config import SIZE
        x = SIZE, COUNT, anchors.COUNT, plain.inner.A
    """
    assert load_module(write(code, "lib/rpn/layer.py")).module.x == (3, 9, 9, 1)


@pytest.mark.parametrize(
    "imports",
    [
        "from caffe._caffe import Layer\nfrom helper import SIZE",
        "from .._caffe import Layer\nfrom .helper import SIZE",
        "from .. import Layer\nfrom ..util import SIZE",
        "from caffe import Layer\nfrom caffe.extra.helper import SIZE",
        "import caffe.util, caffe.io\nLayer, SIZE = caffe.Layer, caffe.util.SIZE",
    ],
)
def test_a_layer_inside_a_forks_caffe_package(write, imports):
    for name in ("__init__", "io"):
        write("import _caffe", f"caffe/{name}.py")
    write("SIZE = 7L / 2", "caffe/util.py")
    write("from caffe.util import SIZE", "caffe/extra/helper.py")
    write("from .mine import Layer", "caffe/extra/__init__.py")
    module = load_module(write(imports, "caffe/extra/mine.py")).module
    assert (module.Layer, module.SIZE) == (stand_in.Layer, 3)
    assert not hasattr(stand_in.MODULES["caffe"], "util")


def test_a_forks_additions_to_caffe_are_found_on_the_path(write, monkeypatch):
    write("import _caffe", "python/caffe/__init__.py")
    monkeypatch.syspath_prepend(write("SIZE = 7L", "python/caffe/util.py").parents[1])
    assert load_module(write("from caffe.util import SIZE", "a/b.py")).module.SIZE == 7


def test_old_modules_on_the_path_are_adapted(write, monkeypatch):
    monkeypatch.syspath_prepend(write("SIZE = 7L", "lib/old_config.py").parent)
    assert load_module(write("import caffe\nfrom old_config import *", "a/b.py")).module.SIZE == 7


@pytest.mark.parametrize("sign", ["today-1.0.dist-info/METADATA", "pyproject.toml"])
def test_libraries_on_the_path_are_not_adapted(write, monkeypatch, sign):
    write("", f"lib/{sign}")
    monkeypatch.syspath_prepend(write("x = 1 / 2", "lib/today.py").parent)
    assert load_module(write("import caffe\nfrom today import x", "a/b.py")).module.x == 0.5
    del sys.modules["today"]


def test_a_file_named_after_the_library_that_it_imports(write):
    assert load_module(write("import json\nx = json.loads('1')", "json.py")).module.x == 1


def test_a_file_runs_again_only_after_an_edit(write):
    path, _ = write("from helper import x"), write("x = 1", "helper.py")
    assert load_module(path).module is load_module(path).module
    write("x = 2", "helper.py")
    assert load_module(path).module.x == 2


def test_layer_classes(write, gain):
    write(gain, "base.py")
    code = "import caffe\nfrom base import Gain\nclass Base(caffe.Layer): pass\nclass A(Gain): pass"
    assert list(layer_classes(load_module(write(code)).module)) == ["A"]


@pytest.mark.parametrize(
    ("extra", "name", "message"),
    [
        ("", "Gian", "has no class 'Gian'; its layers: Gain. Did you mean 'Gain'"),
        ("", "caffe", "is not a layer"),
        ("class Other(Gain): pass", None, "defines 2 layers; name one of Gain, Other"),
        ("del Gain", None, "defines no layer"),
        ("import no_such_module", None, "layer.py, line 16: No module named 'no_such_module'"),
        ("from os import nothing", None, "line 16: cannot import name 'nothing'"),
        ("import caffe.own", None, "No module named 'caffe.own' in layerkit's stand-in"),
        ("\0", None, "is a binary file"),
    ],
)
def test_load_errors(write, gain, extra, name, message):
    with pytest.raises(LoadError, match=message) as caught:
        lk.pycaffe.load(write(gain + extra), name)
    assert "\n" not in str(caught.value)


def test_a_missing_file(tmp_path):
    with pytest.raises(LoadError, match=r"cannot read .*absent.py: No such file"):
        lk.pycaffe.load(tmp_path / "absent.py")


def test_exit_while_loading(run):
    with pytest.raises(RuntimeError, match=r"layer.py called exit\(1\)"):
        run("exit(1)")
    assert not sys.stdin.closed


def test_the_rest_of_caffe_can_be_imported_but_not_used(run):
    module = run("from caffe import layers as L\nimport caffe.io").module
    with pytest.raises(NotImplementedError, match=r"caffe.layers.ReLU is not in layerkit's"):
        module.L.ReLU()


def test_a_layer_may_time_itself(run):
    code = "import caffe, time\nt = caffe.Timer()\nt.start(), time.sleep(0.002), t.stop()"
    assert run(code).module.t.ms >= 2
