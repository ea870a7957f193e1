"""The grammar of protobuf's text format."""

from .message import NON_FINITE, Entry, Message, Word
from .source import Source
from .tokens import Token, number_value, string_bytes, tokenize

MAX_DEPTH = 64
_CLOSERS = {"{": "}", "<": ">"}


def parse(source: Source) -> Message:
    return _Parser(source).whole_text()


class _Parser:
    def __init__(self, source: Source) -> None:
        self._source = source
        self._tokens = tokenize(source)
        self._next = next(self._tokens)

    def whole_text(self) -> Message:
        message = Message(self._source)
        while self._next.kind != "end":
            self._field(message, depth=0, expected="a field name")
        return message

    def _field(self, message: Message, depth: int, expected: str) -> None:
        offset = self._next.offset
        name = self._field_name(expected)
        message.field_offsets.setdefault(name, offset)
        entries = message.fields.setdefault(name, [])
        has_colon = self._accept(":")

        def value(start: int) -> Entry:
            if self._next.text in _CLOSERS:
                return Entry(self._block(Message(self._source, name, start, message), depth), start)
            if not has_colon:
                raise self._unexpected(f"':' or '{{' after {name!r}")
            return Entry(self._scalar(name), start)

        if self._accept("["):
            message.listed.add(name)
            if not self._accept("]"):
                entries.append(value(self._next.offset))
                while self._accept(","):
                    entries.append(value(self._next.offset))
                if not self._accept("]"):
                    raise self._unexpected("',' or ']'")
        else:
            entries.append(value(offset))
        if self._next.text in (",", ";"):
            self._take()

    def _field_name(self, expected: str) -> str:
        if not self._accept("["):
            return self._word(expected)
        # An extension, [package.name], or the type of an Any, [domain/package.Name].
        name = self._word("the name of an extension")
        while self._next.text in (".", "/"):
            name += self._take().text + self._word("the rest of the extension's name")
        if not self._accept("]"):
            raise self._unexpected("']'")
        return f"[{name}]"

    def _block(self, message: Message, outer_depth: int) -> Message:
        opener = self._take()
        if outer_depth == MAX_DEPTH:
            problem = f"blocks may be nested {MAX_DEPTH} deep at most; are closing braces missing?"
            raise self._source.error(opener.offset, problem)
        closer = _CLOSERS[opener.text]
        while not self._accept(closer):
            if self._next.kind == "end":
                problem = f"the {opener} of {message.name!r} is never closed with {closer!r}"
                raise self._source.error(opener.offset, problem)
            self._field(message, outer_depth + 1, expected=f"a field name or {closer!r}")
        return message

    def _scalar(self, name: str) -> str | int | float:
        if self._next.kind == "string":
            pieces = []
            while self._next.kind == "string":
                pieces.append(string_bytes(self._source, self._take()))
            return b"".join(pieces).decode(errors="surrogateescape")
        if self._next.kind == "word":
            return Word(self._take().text)
        sign = -1 if self._accept("-") else 1
        if self._next.kind == "number":
            return sign * number_value(self._source, self._take())
        if self._next.text.lower() in NON_FINITE:
            return sign * float(self._take().text)
        raise self._unexpected("a number after '-'" if sign < 0 else f"a value for {name!r}")

    def _word(self, expected: str) -> str:
        if self._next.kind != "word":
            raise self._unexpected(expected)
        return self._take().text

    def _take(self) -> Token:
        token, self._next = self._next, next(self._tokens)
        return token

    def _accept(self, symbol: str) -> bool:
        found = self._next.text == symbol
        if found:
            self._take()
        return found

    def _unexpected(self, expected: str) -> ValueError:
        return self._source.error(self._next.offset, f"expected {expected}, found {self._next}")
