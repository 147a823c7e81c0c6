"""The types that a kernel can take, and what each language calls them."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

DType = np.dtype[Any]
# In a signature, the real part of the generic type.
REAL = "real"


class Spelling(NamedTuple):
    cpp: str
    triton: str | None


SPELLINGS = {
    "bool": Spelling("bool", "u1"),
    **{f"int{bits}": Spelling(f"int{bits}_t", f"i{bits}") for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": Spelling(f"uint{bits}_t", f"u{bits}") for bits in (8, 16, 32, 64)},
    "bfloat16": Spelling("shoal::BFloat16", "bf16"),
    "float16": Spelling("shoal::Float16", "fp16"),
    "float32": Spelling("float", "fp32"),
    "float64": Spelling("double", "fp64"),
    "complex64": Spelling("shoal::Complex<float>", None),
    "complex128": Spelling("shoal::Complex<double>", None),
}


def as_dtype(given: Any) -> DType:
    try:
        dtype: DType = jnp.dtype(given)
        if given is not None and dtype.name in SPELLINGS:
            return dtype
    except TypeError:
        pass
    raise ValueError(f"{given!r} is not one of the types {', '.join(SPELLINGS)}")


def resolve_dtype(word: str | None, generic: DType | None) -> DType:
    """From the word before an array's parenthesis in a signature."""
    if generic is not None and word in (None, REAL):
        return real_part_of(generic) if word else generic
    return as_dtype(word)


def is_inexact(dtype: DType) -> bool:
    return jnp.issubdtype(dtype, jnp.inexact)


def is_half(dtype: DType) -> bool:
    return dtype.itemsize == 2 and dtype.kind not in "iu"


def real_part_of(dtype: DType) -> DType:
    return np.finfo(dtype).dtype if dtype.kind == "c" else dtype


def keeps_kind(source: DType, target: DType) -> bool:
    """Whether converting can do no more than round."""

    def rank(dtype: DType) -> int:
        return {"b": 0, "u": 1, "i": 1, "c": 3}.get(dtype.kind, 2)

    return rank(source) <= rank(target)
