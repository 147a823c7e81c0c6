"""An operation's attributes: static values that reach a kernel when it runs."""

import numbers
from collections.abc import Iterator, Mapping
from typing import Any

import jax
import numpy as np

from shoal._codegen.dtypes import SPELLINGS, DType

WORD = 8


class Values(Mapping[str, Any]):
    """The attributes of one call. In JAX's caches, 0.0 differs from -0.0 and NaN equals itself."""

    def __init__(self, values: dict[str, Any]) -> None:
        self._values = values
        self._identity = repr(
            {name: x.item() if isinstance(x, np.generic) else x for name, x in values.items()}
        )

    def __getitem__(self, name: str) -> Any:
        return self._values[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Values) and self._identity == other._identity

    def __hash__(self) -> int:
        return hash(self._identity)

    def __repr__(self) -> str:
        return self._identity


class Attributes:
    """Each is declared by its type, or by a default that has it."""

    def __init__(self, operation: str, declared: Mapping[str, Any]) -> None:
        self._operation, self.declared = operation, dict(declared)
        self.types = {name: x if isinstance(x, type) else type(x) for name, x in declared.items()}
        for name, kind in self.types.items():
            if not isinstance(name, str) or not name.isidentifier():
                raise ValueError(f"{operation}: an attribute's name must be a word, got {name!r}")
            if not _is_supported(kind):
                raise TypeError(
                    f"{operation}: the attribute {name} must be a bool, int, float, str or NumPy "
                    f"real scalar, got {kind.__name__}"
                )
        self._defaults = {
            name: self._convert(name, x) for name, x in declared.items() if not isinstance(x, type)
        }

    def bind(self, given: Mapping[str, Any]) -> Values:
        if unknown := given.keys() - self.types.keys():
            raise TypeError(
                f"{self._operation} has no attribute {min(unknown)}. "
                f"It has {', '.join(self.types) or 'none'}."
            )
        values = self._defaults | {name: self._convert(name, x) for name, x in given.items()}
        if missing := self.types.keys() - values.keys():
            raise TypeError(f"{self._operation} needs the attribute {min(missing)}")
        return Values({name: values[name] for name in self.types})

    def _convert(self, name: str, value: Any) -> Any:
        kind, subject = self.types[name], f"{self._operation}: the attribute {name}"
        if isinstance(value, jax.Array):
            raise TypeError(
                f"{subject} is static, and got a JAX array. Pass a Python value, or make it an "
                "operand."
            )
        if _category(type(value)) not in _ACCEPTED[_category(kind)]:
            raise TypeError(f"{subject} must be {kind.__name__}, got {value!r}")
        if _category(kind) is int:
            limits = np.iinfo(np.int32 if kind is int else kind)
            if not limits.min <= value <= limits.max:
                raise ValueError(f"{subject} is {limits.dtype}, which cannot hold {value}")
        if kind is str and "\0" in value:
            raise ValueError(f"{subject} is a C string, which cannot hold a null character")
        return kind(value)


_ACCEPTED: dict[type | None, tuple[type, ...]] = {
    bool: (bool,),
    int: (int,),
    float: (int, float),
    str: (str,),
}


def _category(kind: type) -> type | None:
    bases = {bool: (bool, np.bool_), int: numbers.Integral, float: numbers.Real, str: str}
    return next((key for key, base in bases.items() if issubclass(kind, base)), None)  # type: ignore[arg-type]


def _is_supported(kind: type) -> bool:
    if not issubclass(kind, np.generic):
        return kind in _ACCEPTED
    return _category(kind) is not None and kind is not np.float16 and kind.__name__ in SPELLINGS


def as_native(value: Any, dtype: DType | None) -> np.generic | str:
    """What a kernel of the type `dtype` gets. A Python float has that type's precision."""
    if isinstance(value, np.generic | str):
        return value
    if isinstance(value, float):
        is_narrow = dtype is not None and dtype.name in (
            "bfloat16",
            "float16",
            "float32",
            "complex64",
        )
        return np.float32(value) if is_narrow else np.float64(value)
    return np.bool_(value) if isinstance(value, bool) else np.int32(value)


def encode(value: np.generic | str) -> bytes:
    """Pads to whole words. Strings of similar length get the same space, and so the same kernel."""
    if isinstance(value, np.generic):
        return value.tobytes().ljust(WORD, b"\0")
    text = value.encode()
    return text.ljust(max(8 * WORD, 1 << len(text).bit_length()), b"\0")
