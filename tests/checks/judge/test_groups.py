"""How many groups of outputs a loose bound is worth. k groups tighten it by sqrt(k)."""

from layerkit.checks.judge.groups import groups_needed


def test_groups_leave_room_below_a_pass_but_are_not_spent_on_more():
    count = groups_needed(0.5, outputs=10**6)
    assert 0.5 / count**0.5 < 0.1 and count < 100


def test_a_pass_is_worth_a_thousand_backward_passes_and_no_more():
    assert 0.25**2 * groups_needed(7, outputs=10**6) >= 7**2
    assert groups_needed(10, outputs=10**6) == 0
