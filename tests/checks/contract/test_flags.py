"""Which choices of propagate_down are tried."""

from tests.helpers import codes, verdict_on
from tests.zoo.kit import Formula


def checked_sum(count, forgets):
    """Check a sum that gives no gradient under the flags `forgets`. Also gives all flags tried."""
    tried = set()

    class Sum(Formula):
        def backward_cpu(self, top, propagate_down, bottom):
            tried.add(tuple(propagate_down))
            if list(propagate_down) != forgets:
                super().backward_cpu(top, propagate_down, bottom)

    layer = Sum(lambda *xs: sum(xs), lambda dy, *xs: (dy,) * count)
    return verdict_on(layer, [(2,)] * count), tried


def test_every_choice_of_four_flags_is_tried():
    report, _ = checked_sum(4, forgets=[False, True, False, True])
    assert codes(report) == ["propagate-down"]


def test_the_choices_of_more_flags_do_not_grow_exponentially():
    report, tried = checked_sum(6, forgets=None)
    assert report.verdict == "pass" and len(tried) < 20
