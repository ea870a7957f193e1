"""What a check saw, before it is put into words."""

from typing import Any


class Observation:
    """`kind` is a key of the table in explain/sentences.py, and `facts` fill in its sentence."""

    def __init__(self, kind: str, *blobs: str, **facts: Any) -> None:
        self.kind, self.blobs, self.facts = kind, blobs, facts
