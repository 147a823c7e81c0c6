"""Simpler forms of a scalar operation.

Every rewrite is exact, but that x + 0 is x even for -0, and x * 0 is 0 even for a NaN or an
infinity. Those are for constants, and make the zeros of a sparse Jacobian free.
"""

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from shoal._codegen.dtypes import DType, is_half, real_part_of
from shoal._fuse.compiler import complex_parts
from shoal._fuse.compiler.inference import COMPARISONS
from shoal._fuse.compiler.ir import BOOL, Value

if TYPE_CHECKING:
    from shoal._fuse.compiler.builder import Builder


COMMUTATIVE = {"add", "multiply", "equal", "not_equal", "bit_and", "bit_or", "bit_xor"}
_FLOAT32 = np.dtype(np.float32)


def simplify(b: "Builder", name: str, dtype: DType, operands: Sequence[Value]) -> Value | None:
    """None if the operation has to run as it is. A constant is the last of commuting operands."""
    if name not in ("select", "bitcast", "widen", "narrow", "barrier"):
        if is_half(dtype) or is_half(operands[0].dtype):
            return _in_float32(b, name, dtype, operands)
        if name == "convert" and (result := _convert(b, operands[0], dtype)):
            return result
        if operands[0].dtype == BOOL and name in _ON_BOOLEANS:
            return _ON_BOOLEANS[name](b, *operands)
    if all(x.constant is not None for x in operands):
        with np.errstate(all="ignore"):
            folded = _fold(name, dtype, [x.constant for x in operands])
        if folded is not None:
            return b.constant(folded, dtype)
    if result := _distribute(b, name, dtype, operands):
        return result
    if name in _IDENTITIES and (result := _IDENTITIES[name](b, *operands)):
        return result
    is_split = dtype.kind == "c" and name in complex_parts.RULES
    return complex_parts.RULES[name](b, *operands) if is_split else None


def _in_float32(b: "Builder", name: str, dtype: DType, operands: Sequence[Value]) -> Value:
    wide = [b.apply("widen", x, dtype=_FLOAT32) if is_half(x.dtype) else x for x in operands]
    if is_half(dtype):
        return b.apply("narrow", b.apply(name, *wide, dtype=_FLOAT32), dtype=dtype)
    return b.apply(name, *wide, dtype=dtype)


def _convert(b: "Builder", x: Value, dtype: DType) -> Value | None:
    """Leaves only conversions among integers and reals."""
    if x.dtype == dtype:
        return x
    if x.dtype == BOOL:
        return b.apply("select", x, b.constant(1, dtype), b.constant(0, dtype))
    if dtype == BOOL and x.dtype.kind == "c":
        return b.apply("bit_or", *(b.convert(b.apply(part, x), BOOL) for part in ("real", "imag")))
    if dtype == BOOL:
        return b.apply("not_equal", x, b.constant(0, x.dtype))
    part = real_part_of(dtype)
    if dtype.kind == "c":
        parts = [x, b.constant(0, part)]
        if x.dtype.kind == "c":
            parts = [b.apply("real", x), b.apply("imag", x)]
        return b.apply("complex", *(b.convert(each, part) for each in parts))
    return b.convert(b.apply("real", x), dtype) if x.dtype.kind == "c" else None


_ON_BOOLEANS: dict[str, Callable[..., Value]] = {
    **dict.fromkeys(["add", "maximum"], lambda b, x, y: b.apply("bit_or", x, y)),
    **dict.fromkeys(["multiply", "minimum"], lambda b, x, y: b.apply("bit_and", x, y)),
    "multiply_add": lambda b, x, y, z: b.apply("add", b.apply("multiply", x, y), z),
    "not_equal": lambda b, x, y: b.apply("bit_xor", x, y),
    "equal": lambda b, x, y: b.negation(b.apply("bit_xor", x, y)),
    "less": lambda b, x, y: b.apply("bit_and", b.negation(x), y),
    "less_equal": lambda b, x, y: b.apply("bit_or", b.negation(x), y),
}

# Those that NumPy does as a kernel would, for the kinds of type that are named.
_FOLDS: dict[str, tuple[str, Callable[..., Any]]] = {
    **{name: ("iufc", getattr(np, name)) for name in ("add", "subtract", "equal", "not_equal")},
    **{name: ("iuf", getattr(np, name)) for name in ("multiply", "abs", "less", "less_equal")},
    **{name: ("iu", getattr(np, name)) for name in ("maximum", "minimum")},
    **{name: ("f", getattr(np, name)) for name in ("divide", "floor", "ceil")},
    **{name: ("c", getattr(np, name)) for name in ("real", "imag")},
    **{f"bit_{name}": ("biu", getattr(np, f"bitwise_{name}")) for name in ("and", "or", "xor")},
    "negate": ("iufc", np.negative),
    "square_root": ("f", np.sqrt),
    "next_after": ("f", np.nextafter),
    "is_finite": ("f", np.isfinite),
    "complex": ("f", complex),
}


def _fold(name: str, dtype: DType, numbers: Sequence[Any]) -> Any:
    first = numbers[0]
    if name == "bitcast":
        return first.view(dtype)
    if name in ("widen", "narrow") or (
        name == "convert" and (dtype.kind == "f" or first.dtype.kind != "f")
    ):
        return first.astype(dtype)
    # A CPU takes a subnormal number as zero, and NumPy does not.
    if any(x.dtype.kind == "f" and 0 < abs(x) < np.finfo(x.dtype).tiny for x in numbers):
        return None
    kinds, function = _FOLDS.get(name, ("", int))
    return function(*numbers) if first.dtype.kind in kinds else None


def _distribute(b: "Builder", name: str, dtype: DType, operands: Sequence[Value]) -> Value | None:
    """Sees through `where(p, 1, 0) == 0`, and its like."""
    unknown = [x for x in operands if x.constant is None]
    choice = unknown[0].made_by("select") if len(unknown) == 1 else None
    if name not in ("convert", *COMPARISONS) or choice is None:
        return None
    condition, *sides = choice.operands
    if any(x.constant is None for x in sides):
        return None
    results = [
        b.apply(name, *(side if x is unknown[0] else x for x in operands), dtype=dtype)
        for side in sides
    ]
    return b.apply("select", condition, *results)


def _is(x: Value, number: Any) -> bool:
    return x.constant is not None and bool(x.constant == number)


def _negated(condition: Value) -> Value | None:
    op = condition.made_by("bit_xor")
    return (
        op.operands[0] if op and op.operands[0].dtype == BOOL and _is(op.operands[1], 1) else None
    )


def _select(b: "Builder", condition: Value, yes: Value, no: Value) -> Value | None:
    if condition.constant is not None or yes is no:
        return yes if condition.constant else no
    if opposite := _negated(condition):
        return b.apply("select", opposite, no, yes)
    if yes.dtype == BOOL and no.constant is not None:
        both = (b.negation(condition), yes) if no.constant else (condition, yes)
        return b.apply("bit_or" if no.constant else "bit_and", *both)
    return None


def _multiply(b: "Builder", x: Value, y: Value) -> Value | None:
    if x.constant is not None:  # then both are, and complex
        x, y = (y, x) if _is(x, 1) or _is(x, 0) else (x, y)
    if _is(y, -1) and y.dtype.kind in "if":
        return b.apply("negate", x)
    return x if _is(y, 1) else y if _is(y, 0) else None


def _multiply_add(b: "Builder", x: Value, y: Value, z: Value) -> Value | None:
    if x.dtype.kind == "c":
        return None
    is_trivial = _is(z, 0) or any(_is(factor, n) for factor in (x, y) for n in (0, 1))
    if is_trivial or x.dtype.kind in "iu" or (x.constant is not None and y.constant is not None):
        return b.apply("add", b.apply("multiply", x, y), z)
    return None


def _divide(b: "Builder", x: Value, y: Value) -> Value | None:
    if y.dtype.kind == "f" and y.constant is not None:
        fraction, exponent = math.frexp(y.constant)
        if abs(fraction) == 0.5 and abs(exponent) < 100:
            return b.apply("multiply", x, b.constant(1 / y.constant, y.dtype))
    return x if _is(y, 1) else None


def _power(b: "Builder", x: Value, y: Value) -> Value | None:
    if _is(y, 0):
        return b.constant(1, x.dtype)
    return x if _is(y, 1) else b.apply("multiply", x, x) if _is(y, 2) else None


def _is_below(x: Value, y: Value, *, or_equal: bool) -> bool:
    return bool(x.bounds and y.bounds and x.bounds[1] < y.bounds[0] + or_equal)


def _is_natural(x: Value) -> bool:
    return bool(x.bounds and x.bounds[0] >= 0)


def _order(b: "Builder", x: Value, y: Value, *, or_equal: bool) -> Value | None:
    if _is_below(x, y, or_equal=or_equal):
        return b.constant(True, BOOL)
    return b.constant(False, BOOL) if _is_below(y, x, or_equal=not or_equal) else None


def _equality(b: "Builder", x: Value, y: Value, *, wanted: bool) -> Value | None:
    if x is y and x.bounds:
        return b.constant(wanted, BOOL)
    are_apart = _is_below(x, y, or_equal=False) or _is_below(y, x, or_equal=False)
    return b.constant(not wanted, BOOL) if are_apart else None


def _extreme(x: Value, y: Value, *, is_greater: bool) -> Value | None:
    for low, high in (x, y), (y, x):
        is_ordered = (
            low.constant is not None
            and high.constant is not None
            and (low.constant < high.constant)
        )
        if low is high or is_ordered or _is_below(low, high, or_equal=True):
            return high if is_greater else low
        if _is(low, -np.inf) if is_greater else _is(high, np.inf):
            return high if is_greater else low
    return None


def _logic(x: Value, y: Value, *, absorbing: bool) -> Value | None:
    if x.dtype == BOOL and y.constant is not None:
        return y if _is(y, absorbing) else x
    return x if x is y else None


def _complex(_: "Builder", x: Value, y: Value) -> Value | None:
    real, imag = x.made_by("real"), y.made_by("imag")
    return real.operands[0] if real and imag and real.operands == imag.operands else None


def _operand_of(name: str, place: int) -> Callable[..., Value | None]:
    return lambda _, x: op.operands[place] if (op := x.made_by(name)) else None


_IDENTITIES: dict[str, Callable[..., Value | None]] = {
    "select": _select,
    "add": lambda _, x, y: x if _is(y, 0) else None,
    "subtract": lambda _, x, y: x if _is(y, 0) else None,
    "multiply": _multiply,
    "multiply_add": _multiply_add,
    "divide": _divide,
    "remainder": lambda _, x, y: x if _is_below(x, y, or_equal=False) and _is_natural(x) else None,
    "power": _power,
    "negate": _operand_of("negate", 0),
    "complex": _complex,
    "real": _operand_of("complex", 0),
    "imag": _operand_of("complex", 1),
    "less": lambda b, x, y: _order(b, x, y, or_equal=False),
    "less_equal": lambda b, x, y: _order(b, x, y, or_equal=True),
    "equal": lambda b, x, y: _equality(b, x, y, wanted=True),
    "not_equal": lambda b, x, y: _equality(b, x, y, wanted=False),
    "maximum": lambda _, x, y: _extreme(x, y, is_greater=True),
    "minimum": lambda _, x, y: _extreme(x, y, is_greater=False),
    "bit_and": lambda _, x, y: _logic(x, y, absorbing=False),
    "bit_or": lambda _, x, y: _logic(x, y, absorbing=True),
    "bit_xor": lambda _, x, y: x if _is(y, 0) else _negated(x) if _is(y, 1) else None,
}
