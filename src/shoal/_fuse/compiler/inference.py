"""What is known of a scalar operation's result before it runs: its type and its bounds."""

import operator
from collections.abc import Callable, Sequence

import numpy as np

from shoal._codegen.dtypes import DType, real_part_of
from shoal._fuse.compiler.ir import BOOL, Value

Bounds = tuple[int, int]
COMPARISONS = {"equal", "not_equal", "less", "less_equal"}


def result_dtype(name: str, operands: Sequence[Value]) -> DType:
    dtype = operands[-1].dtype
    if name in COMPARISONS or name == "is_finite":
        return BOOL
    if name == "complex":
        return np.result_type(dtype, np.complex64)
    return real_part_of(dtype) if name in ("real", "imag", "abs") else dtype


def range_of(dtype: DType) -> Bounds | None:
    if dtype.kind not in "iu":
        return None
    bits = 8 * dtype.itemsize
    return (0, 2**bits - 1) if dtype.kind == "u" else (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1)


def either(a: Value, b: Value) -> Bounds | None:
    return a.bounds and b.bounds and (min(a.bounds + b.bounds), max(a.bounds + b.bounds))


_MONOTONIC: dict[str, Callable[..., int]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "maximum": max,
    "minimum": min,
}


def find_bounds(name: str, dtype: DType, operands: Sequence[Value]) -> Bounds | None:
    """None unless they are narrower than the type's, which also means that nothing overflows."""
    if (whole := range_of(dtype)) is None:
        return None
    if name == "select":
        return either(*operands[1:])
    a, b = operands[0].bounds, operands[-1].bounds
    if a is None or b is None:
        return None
    if name in _MONOTONIC:
        corners = [_MONOTONIC[name](x, y) for x in a for y in b]
    elif name == "convert":
        corners = [*a]
    elif name in ("divide", "remainder") and a[0] >= 0 and b[0] > 0:
        corners = [a[0] // b[1], a[1] // b[0]] if name == "divide" else [0, min(a[1], b[1] - 1)]
    else:
        return None
    least, greatest = min(corners), max(corners)
    return (least, greatest) if whole[0] <= least and greatest <= whole[1] else None
