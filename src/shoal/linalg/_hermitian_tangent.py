"""The tangent of the Hermitian matrix that an array stands for.

On a GPU, XLA gives the transpose of a small matrix a pass over memory of its own, but fuses the
same moves if they are written as a gather. This is a primitive so that a gradient gets that too.
"""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from shoal._primitive import Operation, Signature
from shoal.linalg._matrices import Uplo, hermitian

# From here XLA transposes in tiles, which it does fuse.
_TILED_SIZE = 16


def hermitian_tangent(d_a: jax.Array, source: int) -> jax.Array:
    n = d_a.shape[-1]
    if source == Uplo.MEAN and isinstance(n, int) and 1 < n < _TILED_SIZE:
        return _mean(d_a)[0]
    return hermitian(d_a, source)


def _evaluate(a: jax.Array) -> list[jax.Array]:
    return [jax.lax.platform_dependent(a, cpu=lambda a: hermitian(a, Uplo.MEAN), default=_gathered)]


def _gathered(a: jax.Array) -> jax.Array:
    n = a.shape[-1]
    mirror = np.arange(n * n, dtype=np.int32).reshape(n, n).T
    entries = a.reshape(*a.shape[:-2], n * n)
    return a / 2 + jnp.conj(entries.at[..., mirror].get(mode="promise_in_bounds")) / 2


def _jvp(primals: Sequence[jax.Array], tangents: Sequence[Any]) -> tuple[Any, Any]:
    return _mean(*primals), _mean(*tangents)


_mean = Operation(
    name="hermitian_mean",
    signature=Signature.parse("(n,n)->(n,n)"),
    result_dtypes=lambda dtype, **_: [dtype],
    fallback=_evaluate,
)
_mean.define_jvp(_jvp)
_mean.define_transpose(lambda cotangent, _: _mean(cotangent))
