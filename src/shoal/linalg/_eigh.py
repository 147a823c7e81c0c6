"""The Hermitian eigenproblem. Its vectors move as dV = V W, with W skew-Hermitian."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from shoal._compat import EighResult
from shoal._primitive import Arrays, Jvp, Tangents
from shoal._primitive.routing import is_intercepted
from shoal.linalg import _arguments as check
from shoal.linalg._eigenpairs import find_eigenpairs
from shoal.linalg._guards import least_scale, made_finite, nan_unless
from shoal.linalg._hermitian_tangent import hermitian_tangent
from shoal.linalg._matmul import product
from shoal.linalg._matrices import Uplo, divided, hermitian
from shoal.linalg._operations import define
from shoal.linalg._phases import conventional_phases, phase_drift
from shoal.linalg._pullbacks import Derivative
from shoal.linalg._repeated_values import all_needed, is_repeated, mark_undefined
from shoal.linalg._spectral import Drift, real_column_products, reciprocal_gaps


def eigh(a: ArrayLike, UPLO: str | None = None, symmetrize_input: bool = True) -> EighResult:
    """Eigenvalues and eigenvectors of Hermitian matrices, as `jax.numpy.linalg.eigh`.

    Args:
        a: Matrices of shape `(..., n, n)`.
        UPLO: The triangle that is read if `symmetrize_input` is false: "L", the default, or "U".
        symmetrize_input: Whether to decompose (a + aᴴ) / 2.

    Returns:
        `(eigenvalues, eigenvectors)`: ascending values, and a column for each. A matrix that is
        not finite gives NaN.
    """
    check.require_arrays("eigh", a)
    return EighResult(*_eigh(a, "eigh", _uplo("eigh", UPLO, symmetrize_input)))


def eigvalsh(a: ArrayLike, UPLO: str | None = "L", *, symmetrize_input: bool = True) -> Array:
    """The eigenvalues of `eigh` alone, as `jax.numpy.linalg.eigvalsh`."""
    check.require_arrays("eigvalsh", a)
    values: Array = _eigh(a, "eigvalsh", _uplo("eigvalsh", UPLO, symmetrize_input))[0]
    return values


def _uplo(function: str, triangle: str | None, symmetrize_input: bool) -> Uplo:
    check.require_one_of(function, (None, "L", "U"), UPLO=triangle)
    if check.as_flag(function, symmetrize_input=symmetrize_input):
        return Uplo.MEAN
    return Uplo.UPPER if triangle == "U" else Uplo.LOWER


@partial(jax.jit, static_argnums=(1, 2))
def _eigh(a: Any, function: str, source: Uplo) -> list[Array]:
    operation = eigh_p if function == "eigh" else eigvalsh_p
    return list(operation(*check.as_square(function, a), source=int(source)))


def _eigh_jvp(primals: Arrays, tangents: Tangents, *, source: int) -> Jvp:
    results = eigh_p(*primals, source=source)
    return results, eigh_tangents(results, hermitian_tangent(tangents[0], source), phase_drift)


def eigh_tangents(results: Arrays, d_a: Array, drift_of: Drift | None) -> Arrays:
    """Without `drift_of`, W has a zero diagonal."""
    w, v = results
    d_v, d_w = eigh_derivative([v, w.astype(v.dtype)], d_a)
    if drift_of and jnp.iscomplexobj(v):
        v = all_needed(v, is_repeated(w))
        d_v -= v * drift_of(v, d_v)
    return [d_w.real, d_v]


def _eigenpair_tangents(results: Arrays, d_a: Array) -> Arrays:
    """V^H dA V = dw + W w - w W. `results` is (V, w), with w in the type of V."""
    v, w = results[0], results[1].real
    is_undefined = is_repeated(w)
    v = all_needed(v, is_undefined)
    moved = product(d_a, v)
    skew = product(v, moved, adjoint_a=True) * reciprocal_gaps(w).astype(v.dtype)
    d_w, skew = mark_undefined(is_undefined, real_column_products(v, moved), skew)
    return [product(v, skew), d_w.astype(v.dtype)]


def _eigvalsh_jvp(primals: Arrays, tangents: Tangents, *, source: int) -> Jvp:
    w, v = eigh_p(*primals, source=source)
    v = all_needed(v, is_repeated(w))
    return [w], [real_column_products(v, product(hermitian_tangent(tangents[0], source), v))]


def _eigh_in_jax(a: Array, *, source: int) -> Arrays:
    a, is_finite = made_finite(hermitian(a, source))
    if is_intercepted():
        vectors, values = lax.linalg.eigh(a, symmetrize_input=False)
    else:
        scale = least_scale(a)
        values, vectors = find_eigenpairs(divided(a, scale))
        values *= scale[..., 0]
    if a.shape[-1] != 0:
        vectors *= conventional_phases(vectors)
    # XLA would otherwise make these again for each of a Jacobian's tangents.
    return [*map(lax.optimization_barrier, nan_unless(is_finite, [values, vectors]))]


def _eigvalsh_in_jax(a: Array, *, source: int) -> Arrays:
    return _eigh_in_jax(a, source=source)[:1]


eigh_p = define("eigh", _eigh_in_jax)
eigh_p.define_jvp(_eigh_jvp)
# The values alone have a derivative where they are repeated, which the kernel would make NaN.
eigh_derivative = Derivative("eigh", _eigenpair_tangents, needs_first=True)

eigvalsh_p = define("eigvalsh", _eigvalsh_in_jax)
eigvalsh_p.define_jvp(_eigvalsh_jvp)
