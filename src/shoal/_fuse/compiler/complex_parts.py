"""Writes complex arithmetic as real arithmetic, so that each part folds by itself.

A product with a real or a sparse matrix then costs less. But the sign of a zero chooses the side of
a branch cut, as in log(-2 z), so a zero part is folded only where that sign stays right.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING

from shoal._fuse.compiler.ir import Value

if TYPE_CHECKING:
    from shoal._fuse.compiler.builder import Builder


def _parts(b: "Builder", z: Value) -> tuple[Value, Value]:
    return b.apply("real", z), b.apply("imag", z)


def _is_zero(x: Value) -> bool:
    return x.constant is not None and bool(x.constant == 0)


def _kept(b: "Builder", *values: Value) -> list[Value]:
    """Zeros among them will not fold, unless they are all constants."""
    if all(x.constant is not None for x in values):
        return [*values]
    return [b.apply("barrier", x) if _is_zero(x) else x for x in values]


def _by_parts(name: str) -> Callable[..., Value]:
    def apply(b: "Builder", *operands: Value) -> Value:
        parts = zip(*(_parts(b, z) for z in operands), strict=True)
        return b.apply("complex", *(b.apply(name, *_kept(b, *each)) for each in parts))

    return apply


def _select(b: "Builder", condition: Value, yes: Value, no: Value) -> Value:
    parts = zip(_parts(b, yes), _parts(b, no), strict=True)
    return b.apply("complex", *(b.apply("select", condition, *each) for each in parts))


def _multiply(b: "Builder", z: Value, w: Value) -> Value:
    (x, y), (u, v) = _parts(b, z), _parts(b, w)
    if _is_zero(y) and _is_zero(v):
        return b.apply("complex", b.apply("multiply", x, u), b.apply("add", y, v))
    x, y, u, v = _kept(b, x, y, u, v)
    real = b.apply("multiply_add", x, u, b.apply("negate", b.apply("multiply", y, v)))
    # These are not contracted, so that z conj(z) is real.
    terms = [b.apply("multiply", x, v), b.apply("multiply", y, u)]
    terms = [each if each.constant is not None else b.apply("barrier", each) for each in terms]
    return b.apply("complex", real, b.apply("add", *terms))


def _multiply_add(b: "Builder", z: Value, w: Value, total: Value) -> Value:
    """For a product of arrays. Its sums start at +0, and so never end at -0."""
    (x, y), (u, v), (real, imag) = _parts(b, z), _parts(b, w), _parts(b, total)

    def add(first: Value, second: Value, rest: Value) -> Value:
        if _is_zero(first) or _is_zero(second):
            return rest
        return b.apply("multiply_add", *_kept(b, first, second, rest))

    real = add(b.apply("negate", y), v, add(x, u, real))
    return b.apply("complex", real, add(y, u, add(x, v, imag)))


RULES: dict[str, Callable[..., Value]] = {
    **{name: _by_parts(name) for name in ("add", "subtract", "negate")},
    "select": _select,
    "multiply": _multiply,
    "multiply_add": _multiply_add,
}
