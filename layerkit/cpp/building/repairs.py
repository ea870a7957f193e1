"""Getting past two kinds of compile error that say nothing about the layer, in a unit's copies.

A library is missing. A statement that uses it becomes a refusal that names it, and a declaration
that uses it is blanked. What then fails in turn is treated likewise. So the layer runs unchanged
up to the first use of the library, and no further. A use that every pass meets stays an error.

The code counts on the GCC 4 of Caffe's day. The statement is spelt out as that compiler read it.

Only what the compiler has rejected is touched, and every line keeps its number.
"""

import json
import re
from collections.abc import Callable
from typing import NamedTuple

from ...native.lexer import DIRECTIVE, bare_code, blank
from ...native.statements import statement_at
from ...support.wording import listed
from ..reading.fork_additions import core_names
from ..reading.outline import CppFile, Declaration
from .unit import Unit

# With these, each error is given at the line that uses a macro, and none is held back.
FLAGS = ("-fmax-errors=0", "-ftrack-macro-expansion=0")
# What the names of some libraries look like. Any unknown name may be another library's.
WORDS = {
    "OpenCV": r"\b(cv\b|CV_|[cC]v[A-Z]|Ipl[A-Z]|IPL_|uchar\b)",
    "LevelDB": r"\bleveldb\b",
    "LMDB": r"\b(MDB|mdb)_",
    "Eigen": r"\bEigen\b",
    "the rest of Boost": r"\bboost\b",
    "CUDA's libraries": r"\b(?i:cu(blas|rand|dnn|fft))",
    "Caffe's databases": r"\b(db\b|leveldb|MDB_|mdb_|H5|hdf5_)",
}

_ERROR = re.compile(r"^(?P<file>.+?):(?P<line>\d+):(?:\d+:)? error: (?P<text>.*)", re.M)
_UNKNOWN_NAME = re.compile(
    r"not (been )?declared|does not name a|is not a (member|namespace|class)|incomplete type"
    r"|no member named|not have any field|no declaration matches|declared void|\bcv::"
)
_QUOTED = re.compile(r"['\N{LEFT SINGLE QUOTATION MARK}][\w:]*?(\w+)\b(?!:)")
_MATHS = (
    "sqrt|exp|log|log2|log10|pow|fabs|floor|ceil|round|fmod|fmax|fmin|a?(?:sin|cos|tan)h?|atan2"
)
# The words of an error, what to look for in its statement, and what to put there.
_OLD_MEANINGS = (
    # The C library's functions took and gave only doubles, and `abs` only ints.
    (r"no matching .*(float.*double|double.*float)", rf"(?<![\w:.>])({_MATHS})\b", r"__builtin_\1"),
    (r"overloaded .abs\(.*unsigned", r"(?:std)?(?:::)?\babs\b", "__builtin_abs"),
    (r"make_pair<|cannot bind rvalue reference", r"\bmake_pair(?=\s*<)", "pair"),
    (r"dynamic exception spec", r"\bthrow\s*\([^()\n]+\)(?=\s*(?:[{:;=]|$))", ""),
    # Streams and shared pointers became bools by themselves.
    (r"convert .*(stream|shared_ptr).* to .bool", r"(?s)(\breturn\b|=)(.*);", r"\1 bool(\2);"),
    (r"operator[!=]=.*stream", r"(\w+)(\s*[!=]=\s*)(?:NULL|0)\b", r"bool(\1)\2false"),
    (r"operand of type .bool. in .operator\+\+", r"\+\+ *(\w+)|(\w+) *\+\+", r"(\1\2 = true)"),
    # The standard library had no `byte`, `data` or `size` for a global's name to clash with.
    (r"reference to .\w+. is ambiguous", r"(?<![\w:.>]){name}\b", r"::\g<0>"),
)


class _Error(NamedTuple):
    position: int
    text: str

    @property
    def name(self) -> str:
        return _quoted_name(self.text)


def repaired(unit: Unit, copies: dict[str, str], output: str, missing: list[str]) -> dict[str, str]:
    """Give the `copies` with what can be done about the errors in the compiler's `output`.

    `missing` names the libraries that the unit wants and the machine lacks.
    """
    whole, left = (" ".join(texts.values()) for texts in (unit.files, copies))
    words = "|".join(WORDS.get(name, "") for name in missing)
    is_in_scope = re.search(rf"using\s+namespace\s+({words})", whole)

    def is_for_lack_of_a_library(error: str, code: str) -> bool:
        """Whether it names one, or something of which an earlier round has left out a mention."""
        if not (missing and _UNKNOWN_NAME.search(error)):
            return False
        if is_in_scope or re.search(words, f"{error} {code}"):
            return True
        return any(whole.count(name) > left.count(name) for name in _QUOTED.findall(error))

    copies = dict(copies)
    errors = list(_ERROR.finditer(output))
    for name, origin in unit.origins.items():
        own = [each for each in errors if each["file"] == str(origin.path)]
        if own and origin in unit.sources:
            copies[name] = _repaired(
                CppFile(origin.path, copies[name]), own, missing, is_for_lack_of_a_library
            )
    return copies


def _repaired(
    copy: CppFile,
    errors: list[re.Match[str]],
    missing: list[str],
    is_excused: Callable[[str, str], bool],
) -> str:
    code = bare_code(copy.text)  # with all branches, since the error shows which is compiled
    declarations = CppFile(copy.path, code).declarations
    edits: dict[tuple[int, int], str] = {}
    for match in errors:
        position = _position(copy.text, code, int(match["line"]), _quoted_name(match["text"]))
        holding = [each for each in declarations if each.span.start <= position < each.span.stop]
        if not holding:
            continue
        error, declaration = _Error(position, match["text"]), holding[-1]
        span, may_go = _smallest_part(code, declaration, position)
        old = copy.text[span]
        new = _as_gcc_4_read_it(old, error)
        if new == old and may_go and is_excused(error.text, code[span]):
            new = _only_directives(old)
            if span != declaration.span:  # a destructor cannot refuse, and only tidies up
                is_destructor = "~" in code[declaration.span.start : declaration.body.start]
                new = (";" if is_destructor else _refusal(missing, error)) + new
        if new != old and not any(start < span.stop and span.start < end for start, end in edits):
            edits[span.start, span.stop] = new
    text = copy.text
    for (start, end), new in sorted(edits.items(), reverse=True):
        text = text[:start] + new + text[end:]
    return text


def _quoted_name(error: str) -> str:
    """Give the last word of what an error quotes first, as `Mat` of "'cv::Mat' has no..."."""
    quoted = _QUOTED.search(error)
    return quoted[1] if quoted else ""


def _position(text: str, code: str, line: int, name: str) -> int:
    """Find `name` in a line of a copy, or else its first code. Columns do not survive macros."""
    start = text.index("\n", text.index("#line 1 ")) + 1
    start += sum(len(each) + 1 for each in text[start:].split("\n")[: line - 1])
    row = code[start:].partition("\n")[0]
    found = re.search(rf"\b{name}\b", row) if name else None
    return start + (found.start() if found else len(row) - len(row.lstrip()))


def _smallest_part(code: str, declaration: Declaration, position: int) -> tuple[slice, bool]:
    """Give the statement or else the declaration at `position`, and whether it may be left out.

    No method of Layer may, or its base's would run in its place. Nor may what a pass always runs.
    A kernel cannot refuse, so it goes whole, and its launch refuses.
    """
    is_of_layer = declaration.name in core_names("layer")
    head = code[declaration.span.start : declaration.body.start]
    if declaration.kind == "function" and "__global__" not in head:
        statement = statement_at(code, declaration.body, position)
        if statement:
            is_a_pass = declaration.name in ("LayerSetUp", "Reshape", "Forward_cpu")
            may_refuse = "__device__" not in head and (statement.is_conditional or not is_a_pass)
            return statement.span, may_refuse
    return declaration.span, not is_of_layer


def _as_gcc_4_read_it(text: str, error: _Error) -> str:
    for words, old, new in _OLD_MEANINGS:
        if re.search(words, error.text):
            text = re.sub(old.replace("{name}", error.name), new, text)
    return text


def _refusal(missing: list[str], error: _Error) -> str:
    named = [name for name in missing if name in WORDS and re.search(WORDS[name], error.text)]
    text = (
        f"it reaches code that does not compile without {listed(named[:1] or missing)} "
        f"({error.text}). A library's flags go in LAYERKIT_CXXFLAGS and LAYERKIT_LDFLAGS"
    )
    return f"::layerkit::refuse_here({json.dumps(text, ensure_ascii=False)});"


def _only_directives(text: str) -> str:
    """Blank all but the directives, which must stay paired."""
    letters = list(blank(text))
    for match in DIRECTIVE.finditer(text):
        letters[match.start() : match.end()] = match[0]
    return "".join(letters)
