"""How a fork uses a layer: in its prototxts and READMEs, and in the layer's gtest file."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from ..inputs.patterns import Pattern
from ..native.lexer import decode, without_comments
from ..prototxt.message import Message, Word
from ..prototxt.parser import parse
from ..prototxt.source import Source
from ..support.files import files_under, folders_above
from ..support.options import Option
from ..traits import Origin
from .templates import CHANNELS

_MOST_FILES = 5000  # to list under a root, nearest first, since it may be a home folder
_MOST_LEVELS = 2  # up from a Caffe tree to the project that holds it
_MOST_BYTES = 1 << 20  # of one file; a net of a thousand layers is smaller
_MOST_USES = 40  # to read in one file, since a deep net only repeats itself
_LARGEST_OPTION = 12  # a real net's sizes, such as 4096 outputs, would only make a check slow
_SMALL_SIZE = 3  # in place of such a one, if the option has no default to fall back on
_NET_FILE = re.compile(r"(?i)\.(prototxt|pt$|pbtxt)|^readme")
_FILE = re.compile(r"/|\.[A-Za-z]")
_LAYER_START = re.compile(r"\blayers?\s*:?\s*\{")


class Example(NamedTuple):
    """One use of the layer. What it does not say is empty."""

    options: tuple[tuple[str, Any], ...] = ()
    bottoms: tuple[str, ...] = ()  # their names
    tops: int = 0
    frozen: tuple[str, ...] = ()  # the parameters whose lr_mult is 0
    shapes: tuple[Pattern, ...] = ()
    per_channel: tuple[str, ...] = ()  # the options that count the bottom's channels


def examples_of(origin: Origin, options: Sequence[Option]) -> list[Example]:
    """List the layer's uses, the commonest first. They set no option but those in `options`."""
    if origin.path is None:
        return []
    root = origin.root or _project_of(origin.path)
    found = _examples_under(root, origin, options)
    if not found and not (root / ".git").is_dir():  # a project's nets may lie beside its Caffe
        projects = filter(_is_project, folders_above(root, _MOST_LEVELS))
        if project := next(projects, None):
            return _examples_under(project, origin, options)
    return found


def _examples_under(root: Path, origin: Origin, options: Sequence[Option]) -> list[Example]:
    assert origin.path
    found: Counter[Example] = Counter()
    for file in islice(files_under(root, lambda at: not at.is_symlink()), _MOST_FILES):
        if _NET_FILE.search(file.name):
            blocks = _blocks(_text(file), origin.type_name)
            found.update({_of_block(block, options): 1 for block in blocks})
        elif file.stem.lower() == f"test_{origin.path.stem.lower()}" and file.suffix != ".py":
            found.update(_of_tests(without_comments(_text(file)), options))
    return [example for example, _ in found.most_common()]


def _project_of(path: Path) -> Path:
    """Give the repository or the Caffe tree that a file lies in, or else its folder."""
    marks = ".git", "src/caffe/layers"
    projects = (each for each in path.parents if any((each / mark).exists() for mark in marks))
    return next(projects, path.parent)


def _is_project(folder: Path) -> bool:
    return any(os.path.exists(folder / name) for name in (".git", "README.md"))


def _text(file: Path) -> str:
    """Read a file. One that cannot be read or is too large is no evidence, and is empty."""
    with suppress(OSError):
        status = file.stat()
        if status.st_size <= _MOST_BYTES:
            return _read(file, status.st_mtime_ns)
    return ""


@lru_cache(maxsize=256)
def _read(file: Path, _changed_at: int) -> str:
    return decode(file.read_bytes())


def _blocks(text: str, type_name: str) -> Iterator[Message]:
    """Parse the `layer { }` blocks of one type alone, since the rest may be a template or prose."""
    if type_name not in text:
        return
    text = re.sub(r"(?m)^\s*#.*", "", text)
    uses = re.finditer(rf"""\b(type|layer)\s*:\s*["']{re.escape(type_name)}["']""", text)
    starts = [match.start() for match in _LAYER_START.finditer(text)]
    for use in list(uses)[:_MOST_USES]:
        start = max((each for each in starts if each < use.start()), default=None)
        if start is not None:
            with suppress(ValueError):
                message = parse(Source.from_text(text[start : _end_of_block(text, start)]))
                yield from (*message.all("layer", Message), *message.all("layers", Message))


def _end_of_block(text: str, start: int) -> int:
    depth = 0
    for brace in re.compile("[{}]").finditer(text, start):
        depth += 1 if brace[0] == "{" else -1
        if not depth:
            return brace.end()
    return len(text)


def _of_block(layer: Message, options: Sequence[Option]) -> Example:
    def values(message: Any, name: str) -> list[Any]:
        entries = message.fields.get(name, ()) if isinstance(message, Message) else ()
        return [entry.value for entry in entries]

    chosen = {}
    for option in options:
        blocks = [option.block] if option.block else layer.fields
        field = option.name.rpartition(".")[2]
        chosen[option] = [x for b in blocks for m in values(layer, b) for x in values(m, field)]
    per_channel = _per_channel(chosen)
    chosen |= {option: [CHANNELS] for option in per_channel}
    params = enumerate(values(layer, "param"))
    return Example(
        _usable(chosen),
        tuple(map(str, values(layer, "bottom"))),
        len(values(layer, "top")),
        tuple(f"param[{i}]" for i, spec in params if values(spec, "lr_mult") == [0]),
        per_channel=tuple(option.name for option in per_channel),
    )


def _per_channel(chosen: dict[Option, list[Any]]) -> list[Option]:
    """Find the options of a depthwise use: as many groups as outputs, and so as channels."""
    sizes = {option.name.rpartition(".")[2]: option for option in chosen if chosen[option]}
    pair = [sizes[name] for name in ("group", "num_output") if name in sizes]
    return pair if len(pair) == 2 and chosen[pair[0]] == chosen[pair[1]] != [1] else []


def _of_tests(code: str, options: Sequence[Option]) -> Iterator[Example]:
    """Read the bottoms that a gtest fixture makes, and the options that each gradient test sets."""
    made = re.findall(r"\b\w*bottom\w*\s*[(=]\s*new\s+Blob\s*<\w+>\s*\(([\d\s,]+)\)", code)
    shapes = tuple(Pattern(tuple(map(int, re.findall(r"\d+", dims)))) for dims in made)
    yield Example(shapes=shapes)
    for test in re.split(r"\b(?:TYPED_)?TEST\w*\s*\(", code)[1:]:
        if "GradientChecker" in test:
            yield Example(_usable({option: _set_in(test, option) for option in options}))


def _set_in(test: str, option: Option) -> list[Any]:
    """Find the literals that C++ code gives to an option's setter."""
    field = option.name.rpartition(".")[2].lower()
    found: list[Any] = []
    for text in re.findall(rf"\b(?:set|add)_{field}\s*\(\s*([-\w.:]+)\s*\)", test):
        if text in ("true", "false"):
            found.append(Word(text))
        elif option.choices:
            found += [Word(each) for each in option.choices if re.search(rf"[_:]{each}$", text)]
        elif re.fullmatch(r"-?\d+\.?\d*", text):
            found.append(float(text) if "." in text else int(text))
    return found if option.is_repeated else found[:1]


def _usable(chosen: dict[Option, list[Any]]) -> tuple[tuple[str, Any], ...]:
    """Keep the options whose values have the right type, are small, and are not the default."""
    options = []
    for option, given in chosen.items():
        values = tuple(_as_kind(option, value) for value in given)
        if values and None not in values and values not in ((option.default,), ("",)):
            options.append((option.name, values if option.is_repeated else values[0]))
    return tuple(sorted(options))


def _as_kind(option: Option, value: Any) -> Any:
    """Give a value as the option's kind, or None if it will not do."""
    if option.kind is bool:
        return {"true": True, "1": True, "false": False, "0": False}.get(str(value).lower())
    if option.name == "engine" or (option.choices and value not in option.choices):
        return None
    if option.kind is int and isinstance(value, int):
        if abs(value) <= _LARGEST_OPTION:
            return value
        return None if option.default is not None or option.is_repeated else _SMALL_SIZE
    if option.kind is float and isinstance(value, (int, float)):
        return float(value)
    if option.kind is not str or not isinstance(value, str):
        return None
    # A file is not to be had from here, and one that the layer writes must not be touched.
    return None if _FILE.search(value) else str(value)
