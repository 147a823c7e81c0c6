"""What the fallbacks of decompositions and `expm` put around JAX's primitives.

Those see only finite matrices, since an infinity can hang them. An intercepted QR or `eigh` takes
JAX's results unscaled and unchecked. It would otherwise be slower with the switch on than off.
"""

from collections.abc import Sequence

import jax.numpy as jnp
from jax import Array, lax

from shoal._primitive import Arrays
from shoal.linalg._matrices import scale_of


def made_finite(a: Array) -> tuple[Array, Array]:
    is_finite = jnp.all(jnp.isfinite(a), axis=(-2, -1))
    return jnp.where(is_finite[..., None, None], a, 0), is_finite


def nan_unless(is_finite: Array, results: Sequence[Array]) -> Arrays:
    return [
        jnp.where(lax.expand_dims(is_finite, range(is_finite.ndim, x.ndim)), x, jnp.nan)
        for x in results
    ]


def least_scale(a: Array) -> Array:
    """Brings a small matrix up to 1, and a large one down only until its squares are finite.

    Any further down, its small values could underflow.
    """
    scale = scale_of(a)
    return jnp.clip(1, scale * 2.0 ** (13 - jnp.finfo(a.dtype).maxexp // 2), scale)
