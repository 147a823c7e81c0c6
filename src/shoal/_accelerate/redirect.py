"""Changes what a Python function does, for everyone who holds it.

Rebinding its name would miss modules that imported it earlier, and the `jit` that wraps it. So its
code is replaced.
"""

import inspect
from collections.abc import Callable
from functools import partial
from types import FunctionType
from typing import Any


def _forward(*args: Any, _target: Callable[..., Any], **kwargs: Any) -> Any:
    return _target(*args, **kwargs)


def can_redirect(function: object) -> bool:
    return isinstance(function, FunctionType) and function.__closure__ is None


def redirect(function: Any, replacement: Callable[..., Any]) -> Callable[..., Any]:
    """Makes `function(...)` return `replacement(original, ...)`, and returns `original`."""
    original = FunctionType(
        function.__code__, function.__globals__, function.__name__, function.__defaults__
    )
    original.__kwdefaults__ = function.__kwdefaults__
    function.__signature__ = inspect.signature(function)
    function.__kwdefaults__ = {
        **(function.__kwdefaults__ or {}),
        "_target": partial(replacement, original),
    }
    function.__code__ = _forward.__code__.replace(co_name=function.__name__)
    return original
