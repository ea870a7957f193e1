import numpy as np
import pytest

HEADER = """\
import caffe, math, numpy as np
a, one, i = np.arange(6.).reshape(2, 3), np.array([1.], "f"), np.array([1])
"""

# numpy 1.11 on Python 2.7 gives the same values, and raises where these do.
ALLOWED = [
    ("x = a[1.7, one[0]]", 4),
    ("x = a[0, 0.5:2.5], a[0, ::2.], a[0, one:], a[1, i:]", [[0, 1], [0, 2], [1, 2], [4, 5]]),
    ("x = a[range(2), [0., 1.]]", [0, 4]),
    ("a[1., 0] = 7\na[1., 1] += 4\na[1., 2] /= 5\nx = a[1]", [7, 8, 1]),
    ("for a[0., 0], y in [(9, 0)]: x = a[0, 0]", 9),
    ("x = np.zeros((1.5, i)), np.full(shape=(1, 1.), fill_value=.5)", [[[0]], [[0.5]]]),
    ("x = a.reshape(3., -1).shape, np.reshape(a, (6., 1)).shape", [[3, 2], [6, 1]]),
    ("x = np.tile(.5, 2.), np.linspace(.5, 1.5, 2.)", [[0.5, 0.5], [0.5, 1.5]]),
    ("x = np.random.choice(1, size=2.), np.random.rand(1., 2).shape", [[0, 0], [1, 2]]),
    ("x = range(one[0]), list(xrange(i)), np.arange(one)", [[0], [0], [0]]),
    ("x = float(one), np.int(one), round(one), math.sqrt(one), [5, 6][i]", [1, 1, 1, 1, 6]),
    ("x = '%.1f' % one, '%d %s' % (one, 'b')", ["1.0", "1 b"]),
    ("a[0, 0] = one\na[0, 1] += one\nx = a[0]", [1, 2, 2]),
    ("x = [5, 6]\nx[i] = one\nx = x[1].shape", [1]),
    ("x = np.sum([.5, one]), np.array([.5, one])[0]", [1.5, 0.5]),
    ("x = a[np.array([True, False, False])], a[np.array([True])]", [[[0, 1, 2]]] * 2),
    ("x = a[1., np.array([False, True])]", [4]),
    ("x = a[:, :1]\nx[np.tile(x == 3, (1, 3)) & [True, False, False]] = 9", [[0], [9]]),
    ("x = a[[[0, 1], [1, 0]]], a[[slice(None), 1]]", [[1, 3], [1, 4]]),
    ("x = a[[1, 0]][:, 0], {1.5: 'b'}[1.5], 7 % 4", [[3, 0], "b", 3]),
]
REFUSED = [
    ("a[np.array([0., 1.])]", IndexError),
    ("a[np.array([True, False, True])]", IndexError),
    ("a[2.]", IndexError),
    ("[5, 6][1.]", TypeError),
    ("a[0, 0] = a[1]", ValueError),
    ("float(a)", TypeError),
    ("sum(v for v in [1, 'b'])", TypeError),
]


def plain(value):
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return value.tolist() if isinstance(value, np.ndarray) else value


@pytest.mark.filterwarnings("ignore::DeprecationWarning")  # of the numpys between
@pytest.mark.parametrize(("code", "expected"), ALLOWED)
def test_allowed(run, code, expected):
    assert plain(run(HEADER + code).module.x) == expected


@pytest.mark.parametrize(("code", "error"), REFUSED)
def test_refused(run, code, error):
    with pytest.raises(error):
        run(HEADER + code)


def test_the_report_names_the_lines(run):
    code = "a[1.]\nnp.ones(2.)\na[1., a[0] > 0]\na[a.ravel() < 1]\na[[i, i]]\nrange(i)"
    assert [note.removeprefix("layer.py: ") for note in run(HEADER + code, python=3)[1]] == [
        "allowed a float as an index or a size on lines 3, 4 and 5, as old numpy did.",
        "allowed a mask of another shape than its array on line 6, as old numpy did.",
        "allowed a list as an index of several axes on line 7, as old numpy did.",
        "allowed an array of one element as a number on line 8, as old numpy did.",
    ]


def test_the_users_own_function_runs_once(run):
    code = "x = []\ndef zeros(n):\n  x.append(n)\n  raise TypeError\ntry: zeros(2.)\nexcept: pass"
    assert run(HEADER + code).module.x == [2]


def test_a_modern_file_gets_none_of_it(run):
    with pytest.raises(IndexError):
        run("import numpy as np\nnp.ones(2)[1.]")


def test_types_and_compiled_functions_stay_as_written(run):
    code = """
        from __future__ import annotations
        import caffe, numba
        def last(a: list[int]): return a[len(a) - 1]
        class A:
            def method(self, a: list[int]): pass
        x = numba.njit(last)((1, 2))
    """
    module = run(code).module
    assert module.x == 2 and module.A.method.__annotations__ == {"a": "list[int]"}
