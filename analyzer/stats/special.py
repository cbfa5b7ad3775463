"""The functions of `scipy.special` that memtoll uses, loaded in a tenth of the time.

Importing that package loads all of numpy, its Fortran and testing tools included, which is a fifth of a small
report's time. These very functions are in its compiled module, which needs none of that.
"""

import importlib
import importlib.util
import sys
import threading
from contextlib import suppress
from types import ModuleType
from typing import TYPE_CHECKING

__all__ = [
    "bdtr",
    "betaincinv",
    "fdtrc",
    "gammaln",
    "ndtr",
    "ndtri",
    "stdtr",
    "stdtrit",
    "xlog1py",
    "xlogy",
]

_PACKAGE = "scipy.special"


def _source() -> ModuleType:
    """The package itself if it is loaded or its layout has changed, or a thread might see it empty."""
    if _PACKAGE not in sys.modules and threading.active_count() == 1:
        spec = importlib.util.find_spec(_PACKAGE)
        assert spec is not None
        sys.modules[_PACKAGE] = importlib.util.module_from_spec(spec)  # so that its `__init__` is not run
        try:
            with suppress(ImportError, AttributeError):
                compiled = importlib.import_module(f"{_PACKAGE}._ufuncs")
                if all(hasattr(compiled, name) for name in __all__):
                    return compiled
        finally:
            del sys.modules[_PACKAGE]
    return importlib.import_module(_PACKAGE)


if TYPE_CHECKING:
    from scipy.special import bdtr, betaincinv, fdtrc, gammaln, ndtr, ndtri, stdtr, stdtrit, xlog1py, xlogy
else:
    _module = _source()
    globals().update({name: getattr(_module, name) for name in __all__})
