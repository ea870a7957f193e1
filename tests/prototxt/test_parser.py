import math

import pytest

import layerkit as lk
from layerkit.prototxt.message import Message, Word
from layerkit.prototxt.parser import parse
from layerkit.prototxt.source import MAX_BYTES, Source


def plain(message):
    return {
        field: [plain(value) if isinstance(value, Message) else value for value, _ in entries]
        for field, entries in message.fields.items()
    }


def read(text):
    return plain(parse(Source.from_text(text)))


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("12", 12),
        ("- 12", -12),
        ("0x1F", 31),
        ("-017", -15),
        ("1e-3f", 0.001),
        ("1F", 1.0),
        (".5", 0.5),
        ("5.", 5.0),
        ("1" + "0" * 5000, math.inf),
        ("-Infinity", -math.inf),
        ("3#a comment that touches", 3),
        ("MAX", Word("MAX")),
        ("'a\"#' \"b'\"\n'c'", "a\"#b'c"),
        (r'"\n\t\\\?\101\x41\303\251"', "\n\t\\?AAé"),
        (r'"\u00e9\ud83d\ude00\U0001F600"', "é😀😀"),
    ],
    ids=lambda item: ascii(item)[:20],
)
def test_scalars(text, value):
    (found,) = read(f"a: {text}")["a"]
    assert (found, type(found)) == (value, type(value))


def test_blocks_lists_and_separators():
    text = "a { x: 1, x: [2, 3]; } a: < y: [] > b [{}, <z: 1>] [my.ext]: 1 [a.b/c.D] {}"
    assert read(text) == {
        "a": [{"x": [1, 2, 3]}, {"y": []}],
        "b": [{}, {"z": [1]}],
        "[my.ext]": [1],
        "[a.b/c.D]": [{}],
    }


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "latin-1"])
def test_files_as_editors_save_them(tmp_path, encoding, newline):
    path = tmp_path / "net.prototxt"
    path.write_text("a: 1 # café\nb: 2\n", encoding=encoding, newline=newline)
    assert plain(parse(Source.from_file(path))) == {"a": [1], "b": [2]}


@pytest.mark.parametrize(
    ("text", "line", "column", "problem"),
    [
        ("a: 1\nb 2", 2, 3, "expected ':' or '{' after 'b', found '2'"),
        ("a {\n  b {\n}", 1, 3, "the '{' of 'a' is never closed with '}'"),
        ("a { b: 1 >", 1, 10, "expected a field name or '}', found '>'"),
        ("a: 1 }", 1, 6, "expected a field name, found '}'"),
        ("a:", 1, 3, "expected a value for 'a', found the end of the text"),
        ("a: [1 2]", 1, 7, "expected ',' or ']'"),
        ("a: [1,]", 1, 7, "expected a value"),
        ("a: 0,5", 1, 6, "expected a field name, found '5'"),
        ("a: -b", 1, 5, "expected a number after '-'"),
        ("a: 1b: 2", 1, 4, "'1b' is not a number"),
        ("a: 09", 1, 4, "a leading 0 means an octal integer"),
        ('a: "x\nb: "y"', 1, 4, 'no closing " on its line'),
        (r'a: "C:\data"', 1, 7, r"\d is not a valid escape"),
        (r'a: "\777"', 1, 5, "not a valid escape"),
        (r'a: "\ud800"', 1, 5, "not a valid escape"),
        ("\ufeffa: 1\r\nb: \u201cx\u201d", 2, 4, "LEFT DOUBLE QUOTATION MARK"),
        ("a: \0", 1, 4, "not UTF-8 text"),
        ("a{" * 65, 1, 130, "nested 64 deep at most"),
    ],
)
def test_a_syntax_error_gives_its_position(text, line, column, problem):
    with pytest.raises(ValueError, match=f"^<text>, line {line}, column {column}: ") as error:
        read(text)
    assert problem in str(error.value)


def test_an_error_names_the_file(tmp_path):
    path = tmp_path / "net.prototxt"
    path.write_bytes(b'\nname: "caf\xe9"')
    with pytest.raises(ValueError, match=r"net\.prototxt, line 2, column 11: this is not UTF-8"):
        lk.Net.from_file(path)


def test_the_limits_themselves_are_allowed():
    assert list(read("a{" * 64 + "}" * 64)) == ["a"]
    assert read("#" * MAX_BYTES) == {}


def test_too_large_a_text_or_file_is_refused(tmp_path):
    path = tmp_path / "net.prototxt"
    with path.open("wb") as file:
        file.truncate(MAX_BYTES + 1)
    with pytest.raises(ValueError, match=r"net\.prototxt is larger than the 32 MiB"):
        lk.Net.from_file(path)
    with pytest.raises(ValueError, match="32 MiB"):
        lk.Net("#" + "é" * (MAX_BYTES // 2))
