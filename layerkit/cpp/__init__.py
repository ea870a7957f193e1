"""Original C++ and CUDA Caffe layers, run unedited. A source file runs as code.

Caffe is not needed. The layer is compiled against a small stand-in for Caffe's core (include/ and
runtime/), and runs in a child process, so that a crash is a finding. From a .cpp file to a forward:

1. `Fork` (fork.py) lists the files near it, and reads them without a compiler. reading/ finds the
   layer's class, and messages/ the protobuf messages that hold its options.
2. `Program` (program.py) has the class built for a device. In building/, unit.py copies a source
   with its headers, compiling.py compiles that through the cache, and linking.py adds sources until
   none supplies more. ../native/ runs g++ and keeps the cache. The result is a shared library. The
   class is then read again, from those sources as preprocessing.py has the compiler expand them.
3. `CppLayer` (layer.py) checks the options, and is the `Layer` that the user holds. Making one
   starts the build for the CPU. Each `setup` constructs a C++ object, in the process that
   process/child.py starts for the library.
4. `forward` goes to `ChildLayer._run` (child_layer.py), and on to `Instance.run`
   (process/instance.py). That copies the blobs into memory which both processes map, and sends RUN.
5. In the child, runtime/server.cpp gives the request to `run` in runtime/exchange.cpp, which calls
   the layer's `Forward`. The answer says which blobs were written, and Python copies those back.

registration.py gives a fork's layers to prototxts, and gtest.py runs a layer's own test file.
"""

from typing import Any

from ..layer import Layer
from .fork import AnyPath, Fork
from .layer import CppLayer
from .program import Program
from .registration import register_types

__all__ = ["load", "register"]


def load(
    path: AnyPath,
    class_name: str | None = None,
    *,
    caffe_root: AnyPath | None = None,
    proto: AnyPath | None = None,
    **options: Any,
) -> Layer:
    """Compile the layer in a .cpp, .cu or .hpp file. Its companions and messages are found.

    class_name: which layer, if the file has several.
    caffe_root: a Caffe tree, for loose files that build on Caffe's own layers.
    proto: a caffe.proto or a fragment of one, if the layer's message is not found beside it.
    options: fields of the `*_param` message that the layer reads, or of LayerParameter. Enums are
        strings, messages are dicts, and repeated fields are lists.
    """
    fork = Fork(path, caffe_root, proto)
    return CppLayer(Program.of(fork, class_name), **options)


def register(
    path: AnyPath, *, caffe_root: AnyPath | None = None, proto: AnyPath | None = None
) -> list[str]:
    """Make the types of a source file, or of a fork's folder, known to prototxts, and list them.

    A file's type replaces a built-in one. A folder's serves where layerkit has no such type, or
    where a layer's text has fields that the built-in one lacks. Only what is used is compiled.
    """
    return register_types(Fork(path, caffe_root, proto))
