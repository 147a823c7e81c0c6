"""V f(w) V^H, with derivatives that exist at repeated eigenvalues.

In the eigenvectors' basis, the derivative along E has entries f[w_i, w_j] E_ij. The second, along E
and F, has the sums over k of f[w_i, w_k, w_j] (E_ik F_kj + F_ik E_kj), and so on.

Each is evaluated with V and w held constant. What it would gain if A moved is an operation of its
own, a remainder: its value is zero, and its derivative is the next order plus the next remainder.
"""

import itertools
from collections.abc import Callable, Sequence
from functools import cache, partial, reduce
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.interpreters import ad
from jax.typing import ArrayLike

from shoal._primitive import Arrays, Jvp, Operation, Signature, Tangents
from shoal._primitive.sharding import unbroadcast
from shoal.linalg import _arguments as check
from shoal.linalg._divided_differences import divided_differences
from shoal.linalg._eigh import eigh_p
from shoal.linalg._matmul import product
from shoal.linalg._matrices import Uplo, hermitian

_HIGHEST_ORDER = 3


def hermitian_function(f: Callable[[Array], Array], a: ArrayLike) -> Array:
    """V f(w) Vᴴ, where (a + aᴴ) / 2 = V diag(w) Vᴴ.

    Its first three derivatives are right at repeated eigenvalues, and so are those with respect to
    whatever `f` closes over.

    Args:
        f: An elementwise function of real numbers, such as `jnp.sqrt`, that JAX can differentiate
            in forward mode. Its values may be complex.
        a: Matrices of shape `(..., n, n)`.
    """
    if not callable(f):
        raise TypeError(
            f"shoal.linalg.hermitian_function needs a function as f, got {type(f).__name__}"
        )
    check.require_arrays("hermitian_function", a)
    (matrices,) = check.as_square("hermitian_function", a)
    w, v = eigh_p(jax.lax.stop_gradient(matrices), source=int(Uplo.MEAN))
    table = _tabulate(f, w)
    dtype = np.result_type(table.dtype, v.dtype)
    result: Array = _assemble(matrices.astype(dtype), v.astype(dtype), w, table.astype(dtype))
    return result


def _tabulate(f: Callable[[Array], Array], w: Array) -> Array:
    def checked(x: Array) -> Array:
        y = jnp.asarray(f(x))
        if y.shape != x.shape:
            raise ValueError(
                "shoal.linalg.hermitian_function needs an elementwise f, which made shape "
                f"{y.shape} of eigenvalues with shape {x.shape}"
            )
        return y.astype(np.result_type(x.dtype, np.complex64) if jnp.iscomplexobj(y) else x.dtype)

    def derivatives(order: int, x: Array) -> list[Array]:
        if order == 0:
            return [checked(x)]
        lower, slopes = jax.jvp(partial(derivatives, order - 1), (x,), (jnp.ones_like(x),))
        return [*lower, slopes[-1]]

    return jnp.stack(derivatives(_HIGHEST_ORDER, w), axis=-2)


@jax.jit
def _assemble(a: Array, v: Array, w: Array, table: Array) -> Array:
    point = hermitian(a, Uplo.MEAN), v, w, jax.lax.stop_gradient(table)
    return product(v * table[..., :1, :], v, adjoint_b=True) + _remainder(point, [table, None])


# A derivative, paired with a cotangent, is linear in each of: the table, every direction, and that
# cotangent. These are its slots. The one that is None is the result, and a transpose moves that.
Slots = Sequence[Array | None]


def _remainder(point: Arrays, slots: Slots) -> Array:
    """`point` is A, V, w and the table that guides the divided differences."""
    result = next(i for i, slot in enumerate(slots) if slot is None)
    operation = _define_remainder(len(slots), result)
    return operation(*point, *(slot for slot in slots if slot is not None))[0]


@cache
def _define_remainder(count: int, result: int) -> Operation:
    cores = ["(t,n)", *["(n,n)"] * (count - 1)]
    result_core = cores.pop(result)
    operation = Operation(
        name="hermitian_remainder",
        signature=Signature.parse(f"(n,n),(n,n),(n),(t,n),{','.join(cores)}->{result_core}"),
        result_dtypes=lambda dtype, *_, **__: [dtype],
        fallback=lambda a, _v, _w, guide, *_: [jnp.zeros_like(a if result else guide)],
    )
    operation.define_jvp(partial(_remainder_jvp, result))
    operation.define_transpose(partial(_remainder_transpose, result))
    return operation


def _split(result: int, operands: Sequence[Any]) -> tuple[Sequence[Any], list[Any]]:
    point, given = operands[:4], operands[4:]
    return point, [*given[:result], None, *given[result:]]


def _remainder_jvp(result: int, primals: Arrays, tangents: Tangents) -> Jvp:
    (point, slots), ((d_a, *_), d_slots) = _split(result, primals), _split(result, tangents)
    zero = _remainder(point, slots)
    terms = [
        _remainder(point, [*slots[:i], tangent, *slots[i + 1 :]])
        for i, tangent in enumerate(d_slots)
        if tangent is not None
    ]
    if d_a is not None:
        longer = [slots[0], d_a, *slots[1:]]
        terms += [_any_slot(point, longer, zero), _remainder(point, longer)]
    return [zero], [reduce(jnp.add, terms)]


def _remainder_transpose(result: int, cotangent: Array, *operands: Any) -> Tangents:
    point, slots = _split(result, operands)
    linear = next(i for i, slot in enumerate(slots) if ad.is_undefined_primal(slot))
    aval = slots[linear].aval
    slots[result], slots[linear] = cotangent, None
    pulled = unbroadcast(_remainder(point, slots), aval)
    return [pulled if ad.is_undefined_primal(x) else None for x in operands]


def _any_slot(point: Arrays, slots: Slots, like: Array) -> Array:
    """The derivative, or its transpose, whose result has the type of `like`."""
    *given, cotangent = slots

    def derivative(missing: Array) -> Array:
        return _derivative(*point[1:], *(missing if x is None else x for x in given))

    if cotangent is None:
        return derivative(like)
    value, pull_back = jax.vjp(derivative, like)
    pulled: Array = pull_back(cotangent + jnp.zeros_like(value))[0]
    return pulled


def _derivative(v: Array, w: Array, guide: Array, table: Array, *directions: Array) -> Array:
    order, rank = len(directions), w.ndim - 1
    if order > _HIGHEST_ORDER:
        raise NotImplementedError(
            f"shoal.linalg.hermitian_function has derivatives up to order {_HIGHEST_ORDER}"
        )
    rotated = [product(product(v, each, adjoint_a=True), v) for each in directions]

    def link(place: int, direction: Array) -> Array:
        others = [rank + i for i in range(order + 1) if i not in (place, place + 1)]
        return jax.lax.expand_dims(direction, others)

    chains = [
        reduce(jnp.multiply, itertools.starmap(link, enumerate(each)))
        for each in itertools.permutations(rotated)
    ]
    terms = divided_differences(w, table, guide, order) * reduce(jnp.add, chains)
    core = jnp.sum(terms, axis=tuple(range(rank + 1, rank + order)))
    return product(product(v, core), v, adjoint_b=True)
