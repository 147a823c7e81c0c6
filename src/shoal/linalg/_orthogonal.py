"""The public functions for QR, the Hermitian eigenproblem and the SVD."""

from functools import partial
from typing import Any, Literal, overload

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from shoal._compat import EighResult, QRResult, SVDResult
from shoal.linalg import _arguments as check
from shoal.linalg import _matrices
from shoal.linalg import _orthogonal_operations as ops
from shoal.linalg._matrices import Source


@overload
def qr(a: ArrayLike, mode: Literal["r"]) -> Array: ...
@overload
def qr(a: ArrayLike, mode: Literal["reduced", "complete", "raw", "full"] = ...) -> QRResult: ...
def qr(a: ArrayLike, mode: str = "reduced") -> Array | QRResult:
    """The factorization a = Q R by Householder reflections, as `jax.numpy.linalg.qr`.

    Args:
        a: Matrices of shape `(..., m, n)`.
        mode: "reduced" gives Q min(m, n) columns, and "complete" gives it m. "r" returns R alone.
            "raw" returns LAPACK's packed reflectors, transposed, and their weights.

    Returns:
        `(Q, R)`, with LAPACK's signs. A matrix that is not finite gives NaN.
    """
    check.require_arrays("qr", a)
    check.require_one_of("qr", ("reduced", "complete", "r", "raw", "full"), mode=mode)
    results: Array | QRResult = _qr(a, mode)
    return results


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
    return EighResult(*_eigh(a, "eigh", _source("eigh", UPLO, symmetrize_input)))


def eigvalsh(a: ArrayLike, UPLO: str | None = "L", *, symmetrize_input: bool = True) -> Array:
    """The eigenvalues of `eigh` alone, as `jax.numpy.linalg.eigvalsh`."""
    check.require_arrays("eigvalsh", a)
    values: Array = _eigh(a, "eigvalsh", _source("eigvalsh", UPLO, symmetrize_input))[0]
    return values


@overload
def svd(
    a: ArrayLike,
    full_matrices: bool = ...,
    compute_uv: Literal[True] = ...,
    hermitian: bool = ...,
    subset_by_index: tuple[int, int] | None = ...,
) -> SVDResult: ...
@overload
def svd(
    a: ArrayLike,
    full_matrices: bool = ...,
    compute_uv: bool = ...,
    hermitian: bool = ...,
    subset_by_index: tuple[int, int] | None = ...,
) -> Array | SVDResult: ...
def svd(
    a: ArrayLike,
    full_matrices: bool = True,
    compute_uv: bool = True,
    hermitian: bool = False,
    subset_by_index: tuple[int, int] | None = None,
) -> Array | SVDResult:
    """The singular value decomposition a = U diag(S) Vh, as `jax.numpy.linalg.svd`.

    Args:
        a: Matrices of shape `(..., m, n)`.
        full_matrices: Whether U and Vh are square. If not, they have min(m, n) vectors.
        compute_uv: Whether to return U and Vh too.
        hermitian: Whether to decompose (a + aᴴ) / 2.
        subset_by_index: A range of the values to return. Any but the whole is left to JAX.

    Returns:
        `(U, S, Vh)`, or S alone, which descends. A matrix that is not finite gives NaN.
    """
    check.require_arrays("svd", a)
    flags = (
        check.as_flag("svd", full_matrices=full_matrices),
        check.as_flag("svd", compute_uv=compute_uv),
        check.as_flag("svd", hermitian=hermitian),
    )
    if subset_by_index not in (None, (0, min(jnp.shape(a)[-2:], default=0))):
        return jnp.linalg.svd(a, *flags, subset_by_index)
    results: Array | SVDResult = _svd(a, "svd", *flags)
    return results


def svdvals(x: ArrayLike, /) -> Array:
    """The singular values of `svd` alone, as `jax.numpy.linalg.svdvals`."""
    check.require_arrays("svdvals", x)
    values: Array = _svd(x, "svdvals", False, False, False)
    return values


def _source(function: str, triangle: str | None, symmetrize_input: bool) -> Source:
    check.require_one_of(function, (None, "L", "U"), UPLO=triangle)
    if check.as_flag(function, symmetrize_input=symmetrize_input):
        return Source.MEAN
    return Source.UPPER if triangle == "U" else Source.LOWER


@partial(jax.jit, static_argnums=1)
def _qr(a: Any, mode: str) -> Array | QRResult:
    (a,) = check.as_matrices("qr", a)
    if mode == "r":
        return ops.qr_triangle(a)[0]
    if mode == "raw":
        packed, taus = ops.qr_reflectors(a)
        return QRResult(packed.mT, taus)
    return QRResult(*ops.qr(a, full=mode == "complete"))


@partial(jax.jit, static_argnums=(1, 2))
def _eigh(a: Any, function: str, source: Source) -> list[Array]:
    operation = ops.eigh if function == "eigh" else ops.eigvalsh
    return list(operation(*check.as_square(function, a), source=int(source)))


@partial(jax.jit, static_argnums=(1, 2, 3, 4))
def _svd(
    a: Any, function: str, full: bool, has_vectors: bool, is_hermitian: bool
) -> Array | SVDResult:
    (a,) = (check.as_square if is_hermitian else check.as_matrices)(function, a)
    if is_hermitian:
        a = _matrices.hermitian(a, Source.MEAN)
    return SVDResult(*ops.svd(a, full=full)) if has_vectors else ops.svdvals(a)[0]
