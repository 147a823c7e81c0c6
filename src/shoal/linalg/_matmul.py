"""Products of small matrices."""

from collections.abc import Sequence
from functools import partial, reduce
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.interpreters import ad
from jax.typing import ArrayLike

from shoal._primitive import Formula, routing
from shoal._primitive.sharding import unbroadcast
from shoal.linalg import _arguments as check
from shoal.linalg import _products_in_jax as in_jax
from shoal.linalg._matrices import adjoint
from shoal.linalg._operations import define, is_small

# Whether a, b and their product lie in memory transposed. It affects only speed: the kernel takes
# them so, and XLA cancels its transposes against the caller's.
Layouts = tuple[bool, bool, bool]
_ROW_MAJOR = False, False, False


def matmul(x1: ArrayLike, x2: ArrayLike, /, *, precision: Any = None) -> Array:
    """Multiplies matrices, as `jax.numpy.linalg.matmul`.

    Args:
        x1: One vector of shape `(n,)`, or matrices of shape `(..., m, n)`.
        x2: One vector of shape `(n,)`, or matrices of shape `(..., n, k)`.
        precision: Ignored. Products always have the full precision of their type.
    """
    check.require_arrays("matmul", x1, x2)
    result: Array = _matmul(x1, x2)
    return result


@jax.jit
def _matmul(x1: Any, x2: Any) -> Array:
    a, b = check.promote("matmul", x1, x2)
    if 0 in (a.ndim, b.ndim) or a.shape[-1] != b.shape[-min(b.ndim, 2)]:
        raise ValueError(
            "shoal.linalg.matmul needs shapes (..., m, n) or (n,), and (..., n, k) or (n,), "
            f"got {a.shape} and {b.shape}"
        )
    left, right = a[None] if a.ndim == 1 else a, b[:, None] if b.ndim == 1 else b
    check.require_broadcast("matmul", x1=left.shape[:-2], x2=right.shape[:-2])
    (c,) = _product_p(left, right, layouts=_ROW_MAJOR, fused_terms=0)
    return jnp.squeeze(c, [axis for axis, x in [(-2, a), (-1, b)] if x.ndim == 1])


def product(
    a: Array,
    b: Array,
    *,
    adjoint_a: bool = False,
    adjoint_b: bool = False,
    fused_terms: int = in_jax.MOST_UNROLLED_TERMS,
) -> Array:
    """The product in a derivative rule, of arrays of equal rank and type.

    On a CPU, a sum of up to `fused_terms` is written out, so that XLA fuses it with the work around
    it. The more of that there is, the later the kernel wins.
    """
    a, b = adjoint(a) if adjoint_a else a, adjoint(b) if adjoint_b else b
    if not is_small(*a.shape[-2:], b.shape[-1]) or a.shape[:-2] != b.shape[:-2]:
        return in_jax.dot(a, b)
    return _product_p(a, b, layouts=(adjoint_a, adjoint_b, False), fused_terms=fused_terms)[0]


# For a product with masks on both sides.
triangular_product = partial(product, fused_terms=12)


def by_kernel(a: Array, b: Array, layouts: Layouts) -> Array:
    transpose_a, transpose_b, transpose_result = layouts
    if transpose_result:
        return by_kernel(b.mT, a.mT, (not transpose_b, not transpose_a, False)).mT
    return matmul_p(a, b, transpose_a=transpose_a, transpose_b=transpose_b)[0]


def _choose_form(a: Array, b: Array, *, layouts: Layouts, fused_terms: int) -> list[Array]:
    """Runs at lowering, when `vmap` has given each factor its whole batch.

    `fused_terms` is 0 for a user's own call. In a derivative rule, fusion on a GPU saves more than
    the kernel would.
    """
    if not is_small(*a.shape[-2:], b.shape[-1]):
        return [in_jax.dot(a, b)]
    if a.shape[:-2] != b.shape[:-2]:
        return [in_jax.with_shared_factor(a, b)]
    kernel = partial(by_kernel, layouts=layouts)
    if fused_terms == 0:
        return [kernel(a, b)]
    terms, is_vector = a.shape[-1], b.shape[-1] == 1
    if terms <= in_jax.MOST_UNROLLED_TERMS:
        return [in_jax.unrolled(a, b)]
    on_cpu = in_jax.dot if is_vector else in_jax.unrolled if terms <= fused_terms else kernel
    on_gpu = in_jax.reduced if terms <= 16 or is_vector else in_jax.dot
    # Nobody asked for this kernel by name, so an exported program must not call it.
    with routing.intercepting():
        return [lax.platform_dependent(a, b, cpu=on_cpu, default=on_gpu)]


def bilinear_jvp(
    bilinear: Formula, primals: Sequence[Array], tangents: Sequence[Any], **params: Any
) -> Any:
    (a, b), (d_a, d_b) = primals, tangents
    pairs = [(x, y) for x, y in [(d_a, b), (a, d_b)] if x is not None and y is not None]
    terms = [bilinear(*pair, **params)[0] for pair in pairs]
    return bilinear(a, b, **params), [reduce(jnp.add, terms)]


def _transpose(cotangent: Array, a: Any, b: Any, *, layouts: Layouts, fused_terms: int) -> Any:
    of_a, of_b, of_c = layouts
    multiply = partial(_product_p, fused_terms=fused_terms)
    if ad.is_undefined_primal(a):
        (d_a,) = multiply(cotangent, b.mT, layouts=(of_c, not of_b, of_a))
        return [unbroadcast(d_a, a.aval), None]
    (d_b,) = multiply(a.mT, cotangent, layouts=(not of_a, of_c, of_b))
    return [None, unbroadcast(d_b, b.aval)]


# It is bound only during lowering, and so has no derivative.
matmul_p = define("matmul", lambda a, b, **_: [in_jax.dot(a, b)])

_product_p = Formula(
    name="product",
    signature=matmul_p.signature,
    result_dtypes=matmul_p.result_dtypes,
    fallback=_choose_form,
)
_product_p.define_jvp(partial(bilinear_jvp, _product_p))
_product_p.define_transpose(_transpose)
