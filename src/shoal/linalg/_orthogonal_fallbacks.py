"""QR, eigh and the SVD on JAX's own primitives, for the sizes and platforms that have no kernel.

Those primitives see only finite matrices, since an infinity can hang them. Their singular values
can be negative zeros.
"""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax import lax

from shoal.linalg._matrices import hermitian, lower_triangle, upper_triangle
from shoal.linalg._phases import conventional_phases

Results = list[jax.Array]


def qr(a: jax.Array, *, full: bool) -> Results:
    a, is_finite = _made_finite(a)
    scales = _scale_of(a, -2)
    q, r = lax.linalg.qr(_divided(a, scales), full_matrices=full)
    q, r = _nan_unless(is_finite, [q, r * scales.astype(r.dtype)])
    return [q, upper_triangle(r)]


def qr_triangle(a: jax.Array) -> Results:
    return qr(a, full=False)[1:]


def qr_reflectors(a: jax.Array) -> Results:
    a, is_finite = _made_finite(a)
    scales = _scale_of(a, -2)
    turned, taus = jnp.linalg.qr(_divided(a, scales), mode="raw")
    packed = lower_triangle(turned.mT) + upper_triangle(turned.mT * scales.astype(a.dtype))
    return _nan_unless(is_finite, [packed, taus])


def apply_reflectors(a: jax.Array, taus: jax.Array, b: jax.Array, *, adjoint: bool) -> Results:
    return [lax.linalg.ormqr(a, taus, b, transpose=adjoint)]


def eigh(a: jax.Array, *, source: int) -> Results:
    a, is_finite = _made_finite(hermitian(a, source))
    scale = _scale_of(a)
    vectors, values = lax.linalg.eigh(_divided(a, scale), symmetrize_input=False)
    if a.shape[-1] != 0:
        vectors *= conventional_phases(vectors)
    return _nan_unless(is_finite, [values * scale[..., 0], vectors])


def eigvalsh(a: jax.Array, *, source: int) -> Results:
    return eigh(a, source=source)[:1]


def svd(a: jax.Array, *, full: bool) -> Results:
    a, is_finite = _made_finite(a)
    scale = _scale_of(a)
    u, s, vh = lax.linalg.svd(_divided(a, scale), full_matrices=full)
    if (rank := s.shape[-1]) != 0:
        phases = conventional_phases(vh[..., :rank, :].mT)
        u *= _extended(jnp.conj(phases), u.shape[-1])
        vh *= _extended(phases, vh.shape[-2]).mT
    return _nan_unless(is_finite, [u, jnp.abs(s) * scale[..., 0], vh])


def svdvals(a: jax.Array) -> Results:
    a, is_finite = _made_finite(a)
    scale = _scale_of(a)
    s = lax.linalg.svd(_divided(a, scale), compute_uv=False)
    return _nan_unless(is_finite, [jnp.abs(s) * scale[..., 0]])


def _made_finite(a: jax.Array) -> tuple[jax.Array, jax.Array]:
    is_finite = jnp.all(jnp.isfinite(a), axis=(-2, -1))
    return jnp.where(is_finite[..., None, None], a, 0), is_finite


def _nan_unless(is_finite: jax.Array, results: Sequence[jax.Array]) -> Results:
    return [
        jnp.where(lax.expand_dims(is_finite, range(is_finite.ndim, x.ndim)), x, jnp.nan)
        for x in results
    ]


def _scale_of(a: jax.Array, axes: int | tuple[int, int] = (-2, -1)) -> jax.Array:
    """A power of two near the largest entry. JAX's solvers fail near the ends of the range."""
    parts = jnp.maximum(jnp.abs(a.real), jnp.abs(a.imag))
    info = jnp.finfo(a.dtype)
    largest = jnp.minimum(jnp.max(parts, axes, keepdims=True, initial=info.tiny), 1 / info.tiny)
    bits = lax.bitcast_convert_type(largest, f"int{info.bits}")
    return lax.bitcast_convert_type(bits & -(1 << info.nmant), info.dtype)


def _divided(a: jax.Array, scale: jax.Array) -> jax.Array:
    return a * (1 / scale).astype(a.dtype)


def _extended(phases: jax.Array, count: int) -> jax.Array:
    widths = [*[(0, 0)] * (phases.ndim - 1), (0, count - phases.shape[-1])]
    return jnp.pad(phases, widths, constant_values=1)
