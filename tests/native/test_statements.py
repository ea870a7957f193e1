import pytest

from layerkit.native.statements import statement_at


@pytest.mark.parametrize(
    ("body", "expected", "is_conditional"),
    [
        ("a(); int b[] = {1, X}; c();", "int b[] = {1, X};", False),
        ("{ a(); ns::X(); }", "ns::X();", False),
        ("if (a) b(); else if (X) c(); else d(); e();", "if (X) c(); else d();", True),
        ("if (X) { b(); } else c(); e();", "if (X) { b(); } else c();", False),
        ("for (;;) if (a) X; b();", "X;", True),
        ("switch (a) { case A::B: default: X; break; }", "X;", True),
        ("do a(); while (X); b();", "do a(); while (X);", False),
        ("try { a(); } catch (X) { b(); } c();", "try { a(); } catch (X) { b(); }", False),
        ("a(); if (X", "if (X", False),
    ],
)
def test_the_innermost_statement(body, expected, is_conditional):
    found = statement_at(body, slice(0, len(body)), body.index("X"))
    assert (body[found.span], found.is_conditional) == (expected, is_conditional)
