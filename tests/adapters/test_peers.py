"""The manual's table comes from running layerkit and its two peers on the same functions."""

import re
from pathlib import Path

import pytest

from tests.adapters.reports import report_on
from tests.helpers import codes

PAGE = (Path(__file__).parents[2] / "docs" / "evidence.md").read_text()
TABLES = re.findall(r"^\| (right|wrong) function .*\n.*\n((?:\|.*\n)+)", PAGE, re.M)
ROWS = [
    (kind == "right", *(cell.strip() for cell in line.strip("|").split("|")))
    for kind, lines in TABLES
    for line in lines.splitlines()
]
IN_TORCH = {name: (is_right, peer, ours) for is_right, name, peer, _, ours in ROWS if peer}
IN_JAX = {name: (is_right, peer, ours) for is_right, name, _, peer, ours in ROWS if peer}


def order_of(name):
    return 2 if "second order" in name else 1


def keywords_of(name):
    """Give the keywords of torch's gradcheck that a row's name calls for."""
    keywords = {"nondet_tol": 1e-5} if "nondet_tol" in name else {}
    if "JVP" in name:
        keywords |= {"check_forward_ad": True, "check_batched_forward_grad": "vmap" in name}
    return keywords | ({"check_batched_grad": True} if "vmap" in name else {})


def assert_row(name, row, peer_passes, function, args, **keywords):
    is_right, *cells = row
    report = report_on(function, args, order=order_of(name), **keywords)
    passes, fails = ("passes", "**fails**") if is_right else ("**passes**", "fails")
    ours = {"pass": passes, "fail": " ".join(f"`{code}`" for code in codes(report))}
    assert [passes if peer_passes else fails, ours[report.verdict]] == cells


def test_the_tables_list_every_function(in_torch, in_jax):
    assert (set(IN_TORCH), set(IN_JAX)) == (set(in_torch.CASES), set(in_jax.CASES))


@pytest.mark.filterwarnings("ignore:Input #0 requires gradient and is not a double")
@pytest.mark.filterwarnings("ignore:Backwards compatibility", "ignore::DeprecationWarning")
@pytest.mark.parametrize("name", IN_TORCH)
def test_beside_gradcheck(name, torch, in_torch):
    peer = torch.autograd.gradgradcheck if order_of(name) == 2 else torch.autograd.gradcheck
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        try:
            peer_passes = peer(*in_torch.CASES[name](), raise_exception=False, **keywords_of(name))
        except TypeError:  # it lets the function's own exception through
            assert "undefined" in name
            peer_passes = False
    assert_row(name, IN_TORCH[name], peer_passes, *in_torch.CASES[name](), **keywords_of(name))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", IN_JAX)
def test_beside_check_grads(name, jax, in_jax):
    from jax.test_util import check_grads

    case, peer_passes = in_jax.CASES[name](), True
    modes = ["fwd" if "JVP" in name else "rev"]
    try:
        with jax.enable_x64():
            check_grads(*case, order_of(name), modes=modes)
    except AssertionError:
        peer_passes = False
    assert_row(name, IN_JAX[name], peer_passes, *case, modes=modes)
