import builtins
import sys
import traceback

import numpy as np
import pytest

from layerkit.pycaffe.errors import LoadError

# Python 2.7 gives the same values.
PYTHON2 = [
    ("x = 0755, 10L, `1`, 1 <> 2, ur'a'", (493, 10, "1", True, "a")),
    ("try:\n  raise KeyError, 'k'\nexcept KeyError, e:\n  x = e.args", ("k",)),
    ("try:\n  {}['k']\nexcept (KeyError, OSError), Why:\n  x = Why.args", ("k",)),
    ("e = 1\ntry:\n  {}['k']\nexcept KeyError, e:\n  x = e.args", ("k",)),
    ("exec 'x = 3'", 3),
    ("def f((a, b)):\n  return a - b\nx = f((3, 1)), (lambda (a, b): b)((1, 2))", (2, 2)),
    ("x = [i for i in 1, 2]", [1, 2]),
    ("if 1:\n\tx = '''\n\t'''\n        x += 'a'", "\n\ta"),
    ("x = 7 / 2, -7 / 2, 7 / 2., 1. * 7 / 2, True / 2", (3, -4, 3.5, 3.5, 0)),
    ("x = 7\nx /= 2", 3),
    ("x, i = [7, 9], [1]\nx[i.pop()] /= 2", [7, 4]),
    ("class A:\n  n = 9\n  n /= 2\nA.n /= 3\nx = A.n", 1),
    ("from __future__ import division\nx = 7 / 2, 10L", (3.5, 10)),
    ("x = range(2) + zip([1]) + map(abs, [-1]) + filter(None, [0, 2])", [0, 1, (1,), 1, 2]),
    ("x = map(None, [1], [2, 3]), filter(str.isdigit, 'a1')", ([(1, 2), (None, 3)], "1")),
    ("x = round(2.5), round(-0.5), round(2.675, 2), round(25, -1)", (3.0, -1.0, 2.67, 30.0)),
    ("d = {1: 2}\nx = d.keys() + d.values() + d.items()", [1, 2, (1, 2)]),
    ("d = {1: 2}\nx = d.iteritems().next(), list(d.itervalues())", ((1, 2), [2])),
    ("x = {1: 2}.has_key(1), list({1: 2}.iterkeys())", (True, [1])),
    ("class A:\n  def keys(self): return 'mine'\nx = A().keys()", "mine"),
    (
        "x = reduce(max, xrange(4)), long(2), cmp(1, 2), isinstance('', basestring)",
        (3, 2, -1, True),
    ),
    ("import cPickle\nfrom cPickle import dumps\nx = cPickle.loads(dumps([1]))", [1]),
    ("from itertools import izip\nimport sys\nx = next(izip([1])), sys.maxint > 9", ((1,), True)),
]
LIBRARIES = [
    ("x = (np.array([7, -7]) / 2).tolist(), int(np.int32(7) / 2)", ([3, -4], 3)),
    ("x = (np.array([7.0]) / 2).tolist(), (np.array([7]) / [2]).tolist()", ([3.5], [3])),
    ("a = b = np.array([7, 9])\na /= 2\na[1:,] /= 2\nx = b.tolist()", [3, 2]),
    ("x = np.float(1), np.int(2.5), np.bool(2), np.Inf", (1.0, 2, True, np.inf)),
    ("from collections import Iterable\nx = isinstance(np.asfarray([1]), Iterable)", True),
    ("from numpy import float as f\nx = f(1)", 1.0),
    ("from numpy import *\nx = max(1, 2), min(3, 0), int(product(ones(2)))", (2, 0, 1)),
    ("from numpy import max\nx = max([[1], [2]], 0).tolist()", [2]),
    ("import yaml\nx = yaml.load('k: 2'), yaml.load('2', yaml.BaseLoader)", ({"k": 2}, "2")),
    ("from yaml import load\nx = load('k: 2')", {"k": 2}),
    ("import numba\n@numba.njit\ndef f(n):\n  return len(xrange(n)) / 2.\nx = f(3)", 1.5),
]


@pytest.mark.parametrize(("code", "expected"), PYTHON2)
def test_python2(run, code, expected):
    assert repr(run(f"{code}\nimport caffe").module.x) == repr(expected)


@pytest.mark.parametrize(("code", "expected"), LIBRARIES)
def test_old_libraries(run, code, expected):
    assert repr(run(f"import caffe, numpy as np\n{code}").module.x) == repr(expected)
    assert not hasattr(np, "float") and not hasattr(builtins, "xrange")


def test_print(run, capsys):
    run("import sys\nprint 'a', 1,\nprint 'b'\nprint >>sys.stderr, 'c'")
    assert capsys.readouterr() == ("a 1 b\n", "c\n")


@pytest.mark.parametrize(
    "code", ['print("a{}").format(1)', 'print ("a%d") % 1', 'print("a") + "1"', 'print("a1b")[:2]']
)
def test_a_print_statement_that_starts_like_a_call(run, capsys, code):
    assert run(f"\n{code}").adaptations[0] == "layer.py: ran as Python 2, for its syntax on line 2."
    assert capsys.readouterr().out == "a1\n"


def test_such_a_print_in_python_3_is_left_alone(run):
    assert run('def unused(a: int): print("{}").format(a)\nx = 1 / 2').module.x == 0.5


@pytest.mark.skipif(sys.version_info < (3, 14), reason="it is Python 2's syntax alone")
def test_two_exception_types_need_no_brackets(run):
    assert run("try:\n  [][0]\nexcept KeyError, IndexError:\n  x = 1 / 2").module.x == 0.5


def test_yaml_builds_no_objects(run):
    with pytest.raises(Exception, match="could not determine a constructor"):
        run("import caffe, yaml\nyaml.load('!!python/name:math.pi')")


@pytest.mark.parametrize(
    "content",
    [
        "\ufeffx = 'é'\r\nprint x\r\n".encode(),
        b"x = '\xc3\xa9'\rprint x",
        "# coding: gbk\n# 损失\nx = u'é'\nprint 1".encode("gbk"),
        "x = 'é'\r\n".encode("utf-16"),
        "x = 'é'".encode("latin-1"),
    ],
)
def test_encodings_and_line_ends(run, content):
    assert run(content).module.x == "é"


def test_tracebacks_give_the_lines_of_the_file(run):
    code = (
        'def f((a, b)):\n  """Two\n  lines."""\n  print a, \\\n    b\n  raise KeyError, a\nf("ab")'
    )
    with pytest.raises(KeyError) as caught:
        run(code)
    assert [frame.lineno for frame in traceback.extract_tb(caught.tb)[-2:]] == [7, 6]
    assert "raise KeyError, a" in "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize(
    ("header", "python", "expected"),
    [
        ("import caffe", None, 0),
        ("import caffe", 3, 0.5),
        ("", None, 0.5),
        ("", 2, 0),
        ("xrange(1)", None, 0),
        ("def forward(self, bottom, top): pass", None, 0),
        ("try:\n  xrange\nexcept NameError:\n  pass", None, 0.5),
        ("from __future__ import division\nimport caffe", None, 0.5),
        ("#!/usr/bin/env python3\nimport caffe", None, 0.5),
        ("import sys\ntext = unicode if sys.version_info < (3,) else str", None, 0.5),
        ("from functools import *\nreduce", None, 0.5),
        ("{}.iteritems()", None, 0),
        ("import caffe, layerkit", None, 0.5),
        ("import caffe\nf'{1}'", None, 0.5),
        ("import caffe\ndef f(a: int): pass", None, 0.5),
        ("import caffe\ndef f(): super().f()", None, 0.5),
        ("import caffe\nprint(end='')", None, 0.5),
    ],
)
def test_which_division(run, header, python, expected):
    assert run(f"{header}\nx = 1 / 2", python=python).module.x == expected


def test_the_user_learns_where_the_division_mattered(run):
    module, adaptations = run("import caffe\ndef half(n):\n  return n / 2")
    module.half(4), module.half(3.0)
    assert list(adaptations) == [
        "layer.py: ran as Python 2, as pycaffe's usually was, though it is valid Python 3 too."
    ]
    module.half(3), module.half(5)
    assert adaptations[1:] == [
        "layer.py: on line 3, / between integers dropped a remainder, as in Python 2; "
        "if the file is meant for Python 3, add 'from __future__ import division'."
    ]


def test_adaptations(run):
    code = "from numpy import *\nimport numpy, cPickle\nprint max(xrange(2)), numpy.int"
    assert list(run(code).adaptations) == [
        "layer.py: ran as Python 2, for its syntax on line 3.",
        "layer.py: 'from numpy import *' leaves Python's own max.",
        "layer.py: supplied numpy.int.",
        "layer.py: used Python 2's xrange.",
        "layer.py: imported pickle for cPickle.",
    ]


@pytest.mark.parametrize(
    ("code", "line"),
    [
        ("print 'a'\n\nx = = 1", 3),
        ("x = (y := 1)\ndef f(:\n  pass", 2),
        ("import layerkit\nprint 'a'", 2),
        ("x = (1,\ny = 2\n", 1),
        ("print 1\nif 1:\n    a\n  b", 4),
        ("x = 1\nreturn x", 2),
    ],
)
def test_syntax_errors(run, code, line, capfd):
    with pytest.raises(LoadError, match=rf"^\S*layer.py, line {line}: [^\n]+$"):
        run(code)
    assert capfd.readouterr().err == ""
