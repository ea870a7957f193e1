"""Naming the files that people mistake for a model, by how they start."""

import os
import re

HEAD = 1024  # bytes that are enough to tell a file's kind

_KINDS = {
    rb"version https://git-lfs": "is a Git LFS pointer, not the file itself; run git lfs pull",
    rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype|html|head|\?xml|!--)": (
        "is a web page, not the file that it offers; download the raw file"
    ),
    rb"\x1f\x8b": "is compressed with gzip; unpack it first",
    rb"BZh\d1AY|\xfd7zXZ|7z\xbc\xaf|Rar!\x1a": "is an archive; unpack it first",
    rb"(?s).{257}ustar\W\W": "is a tar archive; unpack it first",
    rb"\x89HDF": "is in HDF5; have Caffe save it as a binary proto",
    rb"PK\x03\x04": "is a zip archive, such as torch saves, and no Caffe file",
    rb"\x80[\x02-\x05]": "is a pickle, such as torch used to save, and no Caffe file",
    rb"\x93NUMPY": "is a numpy array, and no Caffe file",
}


def refuse_other_kinds(path: str | os.PathLike[str], content: bytes) -> None:
    """Raise a ValueError that names the file's kind, if it is no net, weights or graph at all."""
    for start, problem in _KINDS.items():
        if re.match(start, content[:HEAD]):
            raise ValueError(f"{path} {problem}")
