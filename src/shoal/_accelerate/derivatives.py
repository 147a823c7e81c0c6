"""The derivatives of JAX's own decompositions, where its rules lose accuracy.

Results still come from JAX's primitives, and complex vectors keep the phase that its rules give.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.interpreters import ad
from jax.lax.linalg import eigh_p, qr_p, svd_p

from shoal._primitive import Arrays, Tangents
from shoal._primitive.routing import intercepting
from shoal.linalg._arguments import DTYPES
from shoal.linalg._eigh import eigh_tangents
from shoal.linalg._matrices import Uplo, hermitian
from shoal.linalg._operations import has_kernel
from shoal.linalg._qr import has_pullback, qr_derivative
from shoal.linalg._svd import singular_value_tangents, svd_tangents

_Rule = Callable[..., Any]


def install(is_on: Callable[[], bool]) -> None:
    for primitive, rule in (qr_p, _qr_jvp), (eigh_p, _eigh_jvp), (svd_p, _svd_jvp):
        ad.primitive_jvps[primitive] = partial(_choose, is_on, rule, ad.primitive_jvps[primitive])


def _choose(
    is_on: Callable[[], bool], rule: _Rule, jaxs: _Rule, /, *args: Any, **params: Any
) -> Any:
    if not is_on():
        return jaxs(*args, **params)
    with intercepting():
        return rule(jaxs, *args, **params)


def _qr_jvp(jaxs: _Rule, primals: Arrays, tangents: Tangents, **params: Any) -> Any:
    """Shoal's where that has a pullback. Otherwise JAX's, but not with products in TF32."""
    (a,), (d_a,) = primals, tangents
    if (
        a.dtype.name in DTYPES
        and has_pullback(a, params["full_matrices"])
        and not params["pivoting"]
    ):
        results = qr_p.bind(a, **params)
        return results, qr_derivative(results, d_a)
    with jax.default_matmul_precision("highest"):
        return jaxs(primals, tangents, **params)


def _eigh_jvp(jaxs: _Rule, primals: Arrays, tangents: Tangents, **params: Any) -> Any:
    (a,), (d_a,) = primals, tangents
    if not (_is_covered(a, params) and params["sort_eigenvalues"]):
        return jaxs(primals, tangents, **params)
    v, w = eigh_p.bind(hermitian(a, Uplo.MEAN), **params)  # as in JAX's rule
    return [v, w], eigh_tangents([w, v], d_a, None)[::-1]


def _svd_jvp(jaxs: _Rule, primals: Arrays, tangents: Tangents, **params: Any) -> Any:
    (a,), (d_a,) = primals, tangents
    has_vectors = params["compute_uv"]
    has_extra_vectors = has_vectors and params["full_matrices"] and a.shape[-2] != a.shape[-1]
    if has_extra_vectors or not _is_covered(a, params):
        return jaxs(primals, tangents, **params)
    s, u, vh = svd_p.bind(a, **params | {"full_matrices": False, "compute_uv": True})
    if not has_vectors:
        return [s], [singular_value_tangents([u, s, vh], d_a)]
    d_u, d_s, d_vh = svd_tangents([u, s, vh], d_a, _own_components)
    return [s, u, vh], [d_s, d_u, d_vh]


def _own_components(vectors: Array, tangents: Array) -> Array:
    return jnp.sum(jnp.conj(vectors) * tangents, axis=-2, keepdims=True)


def _is_covered(a: Array, params: dict[str, Any]) -> bool:
    return a.dtype.name in DTYPES and has_kernel(*a.shape[-2:]) and not params["subset_by_index"]
