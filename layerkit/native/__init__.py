"""Tools for C++ and CUDA source and for what is built from it. They know nothing of Caffe.

    lexer     comments, literals, brackets and #if, without a compiler
    statements  the statements of a function's body
    launches  the two pieces of CUDA's syntax that g++ cannot be taught by a header
    gcc       finding and running the compiler, with a precompiled prelude of the caller's choice
    cache     the folders in which compiled code is kept
    settings  the limits that the environment may set
    lines     from a code address to its source line
    marks     which lines of a library have run

Whatever rewrites source keeps each line at its number, so that the compiler's messages and the
debug information point at the user's own file.
"""
