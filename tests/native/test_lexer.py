import pytest

from layerkit.native.lexer import active_branches, bare_code, line_directive, without_comments


@pytest.mark.parametrize(
    "hidden",
    [
        "// { \\\n }",
        "/* { \n // */",
        '"{ \\" // "',
        '"{ \\\n /* "',
        'R"x({ )" \n /* )x"',
        "'\"' '{' '\\x7b'",
        "\n#define A { \\\n /* \n */ }",
    ],
)
def test_only_code_is_left_and_on_its_own_line(hidden):
    code = bare_code(without_comments(f"before {hidden}\nafter"))
    assert code.split() == ["before", "after"]
    assert code.count("\n") == hidden.count("\n") + 1


BRANCHES = """
#if 0
  #if 1
  nested
  #endif
  dead
#elif defined(GIVEN)
  given
  #define LATER
#else
  otherwise
#endif
#ifndef LATER
  early
#endif
end
"""


@pytest.mark.parametrize(
    ("defined", "expected"),
    [
        (["GIVEN"], "given end"),
        ([], "otherwise early end"),
        (None, "given otherwise early end"),
    ],
)
def test_which_branches_are_kept(defined, expected):
    active = active_branches(BRANCHES, defined)
    assert bare_code(active).split() == expected.split()
    assert active.index("\nend\n") == BRANCHES.index("\nend\n")


def test_a_file_name_stays_text():
    assert line_directive(1, 'a"\n\\b') == r'#line 1 "a\042\012\134b"'
