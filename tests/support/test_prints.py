import logging
import sys
import threading

import pytest

import layerkit as lk
from layerkit.support.prints import few_prints

NOTICE = "[{} of the layer's output left out; LAYERKIT_PRINTS=all shows them]"
NET = 'input: "x" input_shape { dim: 9 } layer { type: "Talkative" bottom: "x" top: "y" }'


@lk.register("Talkative")
class Talkative(lk.layers.TanH):
    def forward_cpu(self, bottom, top):
        print("forward")
        super().forward_cpu(bottom, top)


@pytest.mark.parametrize(
    "check",
    [
        lambda: lk.check(Talkative(), [(9,)]),
        lambda: lk.check(lk.Net(NET)),
        lambda: lk.GradientChecker(1e-2, 1e-2).check_gradient(
            Talkative(), [lk.Blob(9)], [lk.Blob()]
        ),
    ],
)
def test_every_line_is_shown_or_counted(check, capsys, monkeypatch):
    check()
    lines = capsys.readouterr().out.splitlines()
    monkeypatch.setenv("LAYERKIT_PRINTS", "all")
    check()
    count = capsys.readouterr().out.count("forward\n")
    assert lines == [*["forward"] * 6, NOTICE.format(f"{count - 12} lines"), *["forward"] * 6]


@pytest.mark.parametrize("count", [0, 1, 6, 7, 12])
def test_a_few_lines_are_all_shown(capsys, count):
    with few_prints():
        for number in range(count):
            print(number)
    assert capsys.readouterr().out == "".join(f"{number}\n" for number in range(count))
    assert "write" not in vars(sys.stdout)


def test_the_last_words_before_an_exception_are_shown(capsys):
    log = logging.Logger("layer")
    log.addHandler(logging.StreamHandler())
    with pytest.raises(KeyError), few_prints():
        log.warning("\n".join(map(str, range(100))))
        raise KeyError
    lines = capsys.readouterr().err.splitlines()
    assert lines[5:8] == ["5", NOTICE.format("88 lines"), "94"] and lines[-1] == "99"


def test_output_with_no_line_ends(capsys):
    with few_prints():
        for _ in range(9999):
            print(end=".")
    assert capsys.readouterr().out == "\n".join(
        ["." * 1200, NOTICE.format("1 line"), "." * 1200, ""]
    )


def test_other_threads_and_a_debugger_are_not_cut(capsys):
    with few_prints():
        thread = threading.Thread(target=print, args=["a\n" * 50])
        thread.start(), thread.join()
        exec("print('(Pdb)')", {"__name__": "pdb"})
        print("b\n" * 50)
    assert capsys.readouterr().out.split() == [*"a" * 50, "(Pdb)", *"b" * 50]
