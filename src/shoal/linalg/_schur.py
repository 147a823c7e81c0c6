"""The Schur decomposition, and the basis in which it makes any matrix triangular."""

from functools import partial
from typing import Any, NoReturn

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from _shoal_jax_plugin import _native
from shoal._primitive import Arrays, Operation
from shoal.linalg import _arguments as check
from shoal.linalg._guards import made_finite, nan_unless
from shoal.linalg._matmul import product
from shoal.linalg._matrices import adjoint, as_complex, diagonal, shifted, upper_triangle
from shoal.linalg._operations import define


def schur(a: ArrayLike, output: str = "real") -> tuple[Array, Array]:
    """Decomposes a = z t zᴴ, as `jax.scipy.linalg.schur`. It has no derivative.

    Args:
        a: Matrices of shape `(..., n, n)`.
        output: For real matrices, "real" gives real factors, where t has a 2 x 2 block on its
            diagonal for each pair of complex eigenvalues. "complex" gives a triangular t.

    Returns:
        `(t, z)`, with a unitary z. A matrix that is not finite gives NaN.
    """
    check.require_one_of("schur", ("real", "complex"), output=output)
    factors: tuple[Array, Array] = _schur(a, output)
    return factors


@partial(jax.jit, static_argnums=1)
def _schur(a: Any, output: str) -> tuple[Array, Array]:
    t, z = schur_p(*check.as_square("schur", a))
    return _split_pairs(t, z) if output == "complex" else (t, z)


def triangularise(a: Array) -> tuple[Array, Array]:
    """An upper triangular t = zᴴ a z, and z.

    To a derivative, z is a constant. So t has tangents below its diagonal, which the rules of a
    function of t must respect, and no rule divides by a gap between eigenvalues.
    """
    t, z = _split_pairs(*schur_p(lax.stop_gradient(a)))
    return _in_basis(a, t, z), z


def from_basis(z: Array, x: Array, right: Array) -> Array:
    """z x rightᴴ"""
    return product(z, product(x, right, adjoint_b=True))


def to_basis(z: Array, x: Array, right: Array) -> Array:
    """zᴴ x right"""
    return product(z, product(as_complex(x), right), adjoint_a=True)


def primary_function(of_triangle: Operation, a: Array) -> Array:
    """Extends to any matrix a function whose branch cut is the negative real axis."""
    t, z = triangularise(a)
    result = from_basis(z, of_triangle(t)[0], z)
    if jnp.iscomplexobj(a):
        return result
    values = diagonal(t)
    is_on_cut = jnp.any((values.imag == 0) & (values.real < 0), axis=-1)
    return lax.complex(result.real, jnp.where(is_on_cut[..., None, None], result.imag, 0))


@jax.custom_jvp
def _in_basis(a: Array, t: Array, z: Array) -> Array:
    return t


@_in_basis.defjvp
def _in_basis_jvp(primals: Arrays, tangents: Arrays) -> tuple[Array, Array]:
    return _in_basis(*primals), to_basis(primals[2], tangents[0], primals[2])


def _split_pairs(t: Array, z: Array) -> tuple[Array, Array]:
    """From a real Schur form to a complex one, in which real eigenvalues stay exactly real.

    A block [[a, b], [c, a]] has the eigenvector (cos, i sin), with tan² = -c / b.
    """
    if jnp.iscomplexobj(t) or t.shape[-1] == 0:
        return as_complex(t), as_complex(z)
    b, c = diagonal(shifted(t, -1, axis=-1)), diagonal(shifted(t, -1, axis=-2))
    opens = c != 0
    root_b, root_c = jnp.sqrt(jnp.abs(b)), jnp.sqrt(jnp.abs(c))
    length = jnp.hypot(root_b, root_c)
    cosine = jnp.where(opens, root_b / length, 0)
    sine = jnp.where(opens, jnp.sign(b) * root_c / length, 0)
    closes = shifted(opens, 1, axis=-1)
    own = jnp.where(opens | closes, cosine + shifted(cosine, 1, axis=-1), 1)

    def rotate_columns(x: Array) -> Array:
        after = shifted(x, -1, axis=-1) * as_complex(sine)[..., None, :]
        before = shifted(x * as_complex(sine)[..., None, :], 1, axis=-1)
        return x * as_complex(own)[..., None, :] + 1j * (after + before)

    rotated = adjoint(rotate_columns(adjoint(rotate_columns(as_complex(t)))))
    imaginary = jnp.where(opens, root_b * root_c, 0)
    values = lax.complex(diagonal(t), imaginary - shifted(imaginary, 1, axis=-1))
    on_diagonal = lax.expand_dims(jnp.eye(t.shape[-1], dtype=np.bool_), range(t.ndim - 2))
    triangle = jnp.where(on_diagonal, values[..., None], upper_triangle(rotated))
    return triangle, rotate_columns(as_complex(z))


def _schur_in_jax(a: Array) -> Arrays:
    if 0 in a.shape:
        return [a, a]
    a, is_finite = made_finite(a)
    on_cpu = lambda a: [*lax.linalg.schur(a)]  # noqa: E731
    return nan_unless(is_finite, lax.platform_dependent(a, cpu=on_cpu, default=_missing))


def _refuse(a: Array) -> NoReturn:
    raise NotImplementedError(
        "shoal.linalg.schur, which sqrtm, logm and solve_sylvester use, needs a CPU, or a GPU and "
        f"a size of at most {_native.OPERATIONS['schur'].largest_size}. Got shape {a.shape}."
    )


def _refuse_derivative(*_: object) -> NoReturn:
    raise NotImplementedError(
        "shoal.linalg.schur has no derivative. eig, expm, sqrtm, logm and solve_sylvester have."
    )


schur_p = define("schur", _schur_in_jax)
schur_p.define_jvp(_refuse_derivative)

# It fails only if it is lowered, when the platform is known.
_missing = Operation(
    name="missing_schur",
    signature=schur_p.signature,
    result_dtypes=schur_p.result_dtypes,
    fallback=_refuse,
)
