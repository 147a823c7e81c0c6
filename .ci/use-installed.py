"""Uses each part of an installation, whose Python files must be in the folder that is named.

Run it with SHOAL_ACCELERATE=1.
"""

import pathlib
import sys

import jax
import jax.numpy as jnp
import numpy as np

a = jnp.tile(jnp.array([[0.0, 2.0], [4.0, 0.0]]), (99, 1, 1))
assert "shoal_inv" in jax.jit(jnp.linalg.inv).lower(a).as_text()
shoal = sys.modules["shoal"]
assert pathlib.Path(str(shoal.__file__)).is_relative_to(sys.argv[1]), shoal.__file__

np.testing.assert_allclose(jax.vmap(jax.grad(shoal.linalg.det))(a)[-1], [[0, -4], [-2, 0]])
np.testing.assert_allclose(jnp.linalg.svdvals(a)[-1], [4, 2])
source = """#include "shoal/solvers.h"
template <class T> void det(const T (&a)[2][2], T& d) {
  T copy[2][2] = {{a[0][0], a[0][1]}, {a[1][0], a[1][1]}};
  d = shoal::det(copy);
}"""
np.testing.assert_allclose(shoal.Op("det", "(2,2)->()", source)(a), -8)

assert shoal.plugin.library_path().is_file()
assert (shoal.include_dir() / "shoal/pjrt.h").is_file()
assert (shoal.cmake_dir() / "shoalConfig.cmake").is_file()
