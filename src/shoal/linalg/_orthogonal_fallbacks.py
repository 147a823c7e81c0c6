"""QR, eigh and the SVD on JAX's own primitives, for the sizes and platforms that have no kernel.

Those primitives see only finite matrices, since an infinity can hang them. Their singular values
can be negative zeros.

A call that stands in for JAX's QR or eigh takes JAX's results unscaled and unchecked. It would
otherwise be slower with the switch on than off.
"""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax import lax

from shoal._primitive.routing import is_standing_in
from shoal.linalg._eigenpairs import find_eigenpairs
from shoal.linalg._matrices import (
    adjoint,
    divided,
    hermitian,
    identity_like,
    lower_triangle,
    scale_of,
    upper_triangle,
)
from shoal.linalg._phases import conventional_phases
from shoal.linalg._product import product
from shoal.linalg._reflectors import find_reflectors

Results = list[jax.Array]


def qr(a: jax.Array, *, full: bool) -> Results:
    if 0 in a.shape or is_standing_in():
        return list(lax.linalg.qr(a, full_matrices=full))
    a, is_finite = _made_finite(a)
    packed, taus = _reflect(a)
    count = a.shape[-2] if full else taus.shape[-1]
    q = lax.linalg.householder_product(_extended(packed[..., : taus.shape[-1]], count, 0), taus)
    q, r = _nan_unless(is_finite, [q, packed[..., :count, :]])
    return [q, upper_triangle(r)]


def qr_triangle(a: jax.Array) -> Results:
    return qr(a, full=False)[1:]


def qr_reflectors(a: jax.Array) -> Results:
    a, is_finite = _made_finite(a)
    return _nan_unless(is_finite, _reflect(a))


def apply_reflectors(a: jax.Array, taus: jax.Array, b: jax.Array, *, adjoint: bool) -> Results:
    return [lax.linalg.ormqr(a, taus, b, transpose=adjoint)]


def eigh(a: jax.Array, *, source: int) -> Results:
    a, is_finite = _made_finite(hermitian(a, source))
    if is_standing_in():
        vectors, values = lax.linalg.eigh(a, symmetrize_input=False)
    else:
        scale = _least_scale(a)
        values, vectors = find_eigenpairs(divided(a, scale))
        values *= scale[..., 0]
    if a.shape[-1] != 0:
        vectors *= conventional_phases(vectors)
    # XLA would otherwise make these again for each of a Jacobian's tangents.
    return [*map(lax.optimization_barrier, _nan_unless(is_finite, [values, vectors]))]


def eigvalsh(a: jax.Array, *, source: int) -> Results:
    return eigh(a, source=source)[:1]


def svd(a: jax.Array, *, full: bool) -> Results:
    a, is_finite = _made_finite(a)
    scale = _least_scale(a)
    u, s, vh = lax.linalg.svd(divided(a, scale), full_matrices=full)
    if (rank := s.shape[-1]) != 0:
        u, vh = lax.platform_dependent(u, vh, cpu=lambda *sound: sound, default=_orthonormalised)
        phases = conventional_phases(vh[..., :rank, :].mT)
        u *= _extended(jnp.conj(phases), u.shape[-1], 1)
        vh *= _extended(phases, vh.shape[-2], 1).mT
    return _nan_unless(is_finite, [u, jnp.abs(s) * scale[..., 0], vh])


def svdvals(a: jax.Array) -> Results:
    a, is_finite = _made_finite(a)
    scale = _least_scale(a)
    s = lax.linalg.svd(divided(a, scale), compute_uv=False)
    return _nan_unless(is_finite, [jnp.abs(s) * scale[..., 0]])


def _least_scale(a: jax.Array) -> jax.Array:
    """Brings a small matrix up to 1, and a large one down only until its squares are finite.

    Any further down, its small values could underflow.
    """
    scale = scale_of(a)
    return jnp.clip(1, scale * 2.0 ** (13 - jnp.finfo(a.dtype).maxexp // 2), scale)


def _orthonormalised(u: jax.Array, vh: jax.Array) -> tuple[jax.Array, jax.Array]:
    """One Newton-Schulz step, since a GPU's Jacobi method can fail LAPACK's test without it."""

    def step(q: jax.Array) -> jax.Array:
        gram = product(adjoint(q), q)
        return q - product(q, gram - identity_like(gram)) / 2

    return step(u), step(vh.mT).mT


def _reflect(a: jax.Array) -> Results:
    scales = scale_of(a, -2)
    packed, taus = find_reflectors(divided(a, scales))
    return [lower_triangle(packed) + upper_triangle(packed * scales.astype(a.dtype)), taus]


def _made_finite(a: jax.Array) -> tuple[jax.Array, jax.Array]:
    is_finite = jnp.all(jnp.isfinite(a), axis=(-2, -1))
    return jnp.where(is_finite[..., None, None], a, 0), is_finite


def _nan_unless(is_finite: jax.Array, results: Sequence[jax.Array]) -> Results:
    return [
        jnp.where(lax.expand_dims(is_finite, range(is_finite.ndim, x.ndim)), x, jnp.nan)
        for x in results
    ]


def _extended(a: jax.Array, columns: int, filling: int) -> jax.Array:
    widths = [*[(0, 0)] * (a.ndim - 1), (0, columns - a.shape[-1])]
    return jnp.pad(a, widths, constant_values=filling)
