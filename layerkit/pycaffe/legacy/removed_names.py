"""Names that numpy, yaml and the standard library have dropped since pycaffe's day."""

import builtins
import collections.abc
import itertools
import math
import sys
import time
from types import ModuleType
from typing import Any

import numpy as np


def _yaml_load(stream: Any, Loader: Any = None) -> Any:
    import yaml

    return yaml.load(stream, Loader or yaml.SafeLoader)


RENAMED_MODULES = {
    "cPickle": "pickle",
    "cStringIO": "io",
    "StringIO": "io",
    "Queue": "queue",
    "ConfigParser": "configparser",
    "__builtin__": "builtins",
    "copy_reg": "copyreg",
    "thread": "_thread",
}

_ABSTRACT_COLLECTIONS = ("Callable", "Iterable", "Mapping", "MutableMapping", "Sequence")

OLD_NAMES: dict[str, dict[str, Any]] = {
    "numpy": {
        **{name: getattr(builtins, name) for name in ("float", "int", "bool", "object", "str")},
        **{"complex": complex, "float_": np.float64, "math": math},
        **{"Inf": np.inf, "Infinity": np.inf, "infty": np.inf, "PINF": np.inf, "NINF": -np.inf},
        **{"NaN": np.nan, "NAN": np.nan, "mat": np.asmatrix, "round_": np.round},
        **{"product": np.prod, "cumproduct": np.cumprod, "alltrue": np.all, "sometrue": np.any},
        **{"unicode": str, "row_stack": np.vstack, "trapz": np.trapezoid, "rank": np.ndim},
        "asfarray": lambda values, dtype=float: np.asarray(values, dtype),
        "asscalar": lambda array: array.item(),
        "in1d": lambda values, *args, **kwargs: np.isin(np.ravel(values), *args, **kwargs),
    },
    "collections": {name: getattr(collections.abc, name) for name in _ABSTRACT_COLLECTIONS},
    "yaml": {"load": _yaml_load},
    "itertools": {
        **{"izip": zip, "imap": map, "ifilter": filter},
        "izip_longest": itertools.zip_longest,
    },
    "sys": {"maxint": sys.maxsize, "setdefaultencoding": lambda name: None},
    "time": {"clock": time.process_time},
}

# numpy 2 exports these, where `from numpy import *` used to leave Python's own.
BUILTINS_IN_NUMPY = frozenset(("max", "min", "abs", "round", "pow", "bool", "long"))


def with_old_names(module: ModuleType) -> ModuleType:
    """A copy of `module` to import names from, as it used to be."""
    old_names = OLD_NAMES[module.__name__]
    copy = ModuleType(module.__name__)
    vars(copy).update(vars(module), **old_names)
    if module is np:
        exported = {*np.__all__, *old_names} - BUILTINS_IN_NUMPY
        vars(copy)["__all__"] = sorted(exported)
    return copy
