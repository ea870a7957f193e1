"""The text of a prototxt, and positions in it."""

import codecs
import os
from dataclasses import dataclass
from typing import Self

from .other_files import refuse_other_kinds

MAX_BYTES = 32 * 2**20


@dataclass(frozen=True)
class Source:
    name: str
    text: str

    @classmethod
    def from_text(cls, text: str, name: str = "<text>") -> Self:
        if not isinstance(text, str):
            raise TypeError(
                f"a prototxt must be a str, not {type(text).__name__}; Net.from_file takes a path"
            )
        _check_size(name, len(text))  # first, so that a huge text is not even encoded
        _check_size(name, len(text.encode(errors="replace")))
        return cls(name, text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n"))

    @classmethod
    def from_file(cls, path: str | os.PathLike[str]) -> Self:
        name = os.fspath(path)
        with open(name, "rb") as file:
            content = file.read(MAX_BYTES + 1)
        refuse_other_kinds(name, content)
        _check_size(name, len(content))
        if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            try:
                return cls.from_text(content.decode("utf-16"), name)
            except UnicodeDecodeError as error:
                raise ValueError(f"{name} is broken UTF-16 at byte {error.start}") from None
        # Bytes that are not UTF-8 do no harm in a comment. Elsewhere the tokenizer refuses them.
        return cls.from_text(content.decode(errors="surrogateescape"), name)

    def where(self, offset: int) -> str:
        line = self.text.count("\n", 0, offset) + 1
        column = offset - self.text.rfind("\n", 0, offset)
        return f"{self.name}, line {line}, column {column}"

    def error(self, offset: int, problem: str) -> ValueError:
        return ValueError(f"{self.where(offset)}: {problem}")


def _check_size(name: str, size: int) -> None:
    if size > MAX_BYTES:
        raise ValueError(
            f"{name} is larger than the 32 MiB that a prototxt may be; if it holds parameter "
            "values, take them out and assign them to net.params"
        )
