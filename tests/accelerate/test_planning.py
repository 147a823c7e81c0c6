"""The switch takes a fused call apart where the program around it makes that faster."""

import re
from collections import Counter
from functools import partial

import jax
import jax.numpy as jnp
import jax.scipy.linalg
import numpy as np
import pytest
from jax import lax
from jax.numpy.linalg import det, eigh, eigvalsh, inv, qr, slogdet, solve
from jax.sharding import NamedSharding, PartitionSpec

import shoal
from shoal.linalg._determinant import det_from_factors, slogdet_from_factors
from support.functions import assert_close, kernels_in
from support.matrices import well_conditioned

pytestmark = [
    pytest.mark.usefixtures("jaxs_defaults"),
    # In JAX 0.10, a batched positive definite solve trips JAX's own deprecation.
    pytest.mark.filterwarnings("ignore:jax.scipy.linalg.cho_solve. batched 1D:FutureWarning"),
]

solve_pos = partial(jax.scipy.linalg.solve, assume_a="pos")


def system(n, dtype="float64", batch=4):
    """Neither triangle mirrors the other, and each stands for a positive definite matrix."""
    a = well_conditioned((batch, n, n), dtype)
    return a / np.abs(a).max() / n + 2 * np.eye(n, dtype=dtype), a[..., :1]


def in_a_loop(solver):
    return lambda a, b: lax.fori_loop(0, 5, lambda _, x: solver(a, x + b), b)


def in_turn(solver):
    return lambda a, b: solver(a, solver(a, solver(a, b) + b) + b)


def until_small(a, b):
    """The matrix is in the carry, and is shifted anew at each step."""

    def step(state):
        a, x = state
        return a, solve(a + jnp.eye(a.shape[-1]), x)

    return lax.while_loop(lambda state: jnp.abs(state[1]).max() > 1e-2, step, (a, b))[1]


def in_a_custom_solve(a, b):
    return lax.custom_linear_solve(lambda x: a @ x, b, lambda _, x: solve(a, x))


def compiled_kernels(compiled):
    """How often each is called outside all loops, and inside."""
    inner, _, entry = compiled.as_text().partition("\nENTRY")
    return [Counter(re.findall(r'target="shoal_(\w+)_v1"', text)) for text in (entry, inner)]


def run_on_and_off(program, *arguments):
    """Compares the results, and returns the program with the switch on."""
    with shoal.accelerated():
        compiled = jax.jit(program).lower(*arguments).compile()
    jax.tree.map(assert_close, compiled(*arguments), jax.jit(program)(*arguments))
    return compiled


def lowered_kernels(program, platform, n=6):
    with shoal.accelerated():
        lowered = jax.jit(program).trace(*system(n)).lower(lowering_platforms=(platform,))
    return set(re.findall(r"@shoal_(\w+)_v1", lowered.as_text()))


@pytest.mark.parametrize(
    ("program", "factorization", "substitution"),
    [
        (in_a_loop(solve), "lu_factor", "lu_solve"),
        (in_a_loop(solve_pos), "cholesky", "cho_solve"),
        (until_small, "lu_factor", "lu_solve"),
        (lambda a, b: jax.vmap(in_a_loop(solve), (None, 0))(a[0], b), "lu_factor", "lu_solve"),
    ],
    ids=["solve", "solve_pos", "while", "shared"],
)
def test_a_cpu_factors_a_fixed_matrix_before_the_loop(program, factorization, substitution):
    compiled = run_on_and_off(program, *jax.device_put(system(6), jax.devices("cpu")[0]))
    assert compiled_kernels(compiled) == [{factorization: 1}, {substitution: 1}]


@pytest.mark.parametrize(
    ("program", "n", "kernels"),
    [
        (in_turn(solve), 20, {"lu_factor": 1, "lu_solve": 3}),
        (in_turn(partial(solve_pos, lower=True)), 20, {"cholesky": 1, "cho_solve": 3}),
        (
            lambda a, b: (solve_pos(a, b), jax.scipy.linalg.cho_factor(a)[0]),
            20,
            {"cholesky": 1, "cho_solve": 1},
        ),
        (
            lambda a, b: (solve(a[0], b), inv(a[0]), det(a[0]), slogdet(a[0])),
            33,
            {"lu_factor": 1, "lu_solve": 2},
        ),
        (lambda a, _: (jnp.abs(eigh(a)[1]), eigvalsh(a)), 20, {"eigh": 1}),
        (lambda a, _: (qr(a)[0], qr(a, mode="r")), 20, {"qr": 1}),
    ],
    ids=["solve", "solve_pos", "cho_factor", "inv_and_det", "eigh", "qr"],
)
def test_calls_share_one_factorization(program, n, kernels):
    compiled = run_on_and_off(program, *system(n, "complex128"))
    assert sum(compiled_kernels(compiled), Counter()) == kernels


def test_gradient_of_split_solves():
    run_on_and_off(jax.grad(lambda *x: jnp.sum(in_turn(solve)(*x) ** 2), (0, 1)), *system(6))


def test_split_solves_stay_on_their_devices():
    mesh = jax.sharding.Mesh(jax.devices("cpu"), "batch")
    arguments = jax.device_put(system(6), NamedSharding(mesh, PartitionSpec("batch")))
    compiled = run_on_and_off(in_a_loop(solve), *arguments)
    assert compiled_kernels(compiled) == [{"lu_factor": 1}, {"lu_solve": 1}]
    assert "all-gather" not in compiled.as_text()


@pytest.mark.parametrize(
    "program",
    [
        in_a_loop(in_a_custom_solve),
        in_a_loop(jax.checkpoint(solve)),
        lambda a, b: lax.map(lambda each: in_a_loop(solve)(*each), (a, b)),
        lambda a, b: lax.cond(b.sum() > 0, in_turn(solve), lambda _, b: b, a, b),
        lambda a, b: solve(a.mT + 1, solve(a.mT + 1, b)),
        lambda a, b: (solve(a, b), lax.linalg.lu(a)[0]),
    ],
    ids=["custom_solve", "checkpoint", "inner_loop", "branch", "equal_expressions", "lu"],
)
def test_a_repeat_is_found(program):
    assert lowered_kernels(program, "cpu") >= {"lu_factor", "lu_solve"}


@pytest.mark.parametrize(
    "program",
    [
        solve,
        lambda a, b: lax.fori_loop(0, 5, lambda _, x: solve(a + x, b), b),
        lambda a, b: lax.fori_loop(0, 5, lambda i, x: solve(a.at[0].add(i), x), b),
        lambda a, b: lax.map(lambda each: solve(*each), (a, b)),
        lambda a, b: solve(a[0], solve(a[1], b[0])),
        lambda a, b: solve(a + 1, solve(a + 2, b)),
        in_a_loop(shoal.linalg.solve),
    ],
    ids=["alone", "carry", "counter", "map", "slices", "shifts", "direct"],
)
def test_other_solves_stay_fused(program):
    assert lowered_kernels(program, "cpu") == {"solve"}


@pytest.mark.parametrize(
    ("program", "n", "kernels"),
    [
        (in_turn(solve), 16, {"solve"}),
        (in_turn(solve), 17, {"lu_factor", "lu_solve"}),
        (in_a_loop(solve), 64, {"solve"}),
    ],
)
def test_a_gpu_splits_only_where_it_gains(program, n, kernels):
    assert lowered_kernels(program, "cuda", n) == kernels


def test_one_jitted_function_is_split_only_in_the_program_that_repeats_it():
    jitted, arguments = jax.jit(solve), jax.device_put(system(20), jax.devices("cpu")[0])
    with shoal.accelerated():
        assert kernels_in(jitted, *arguments) == ("solve",)
        assert kernels_in(in_turn(jitted), *arguments) == ("lu_factor", "lu_solve")
        assert kernels_in(lambda *x: jitted(*x), *arguments) == ("solve",)


def test_a_split_program_is_exported_without_shoal():
    with shoal.accelerated():
        exported = jax.export.export(jax.jit(in_turn(solve)))(*system(20))
    assert "custom_call @shoal" not in exported.mlir_module()
    assert_close(exported.call(*system(20)), in_turn(np.linalg.solve)(*system(20)))


def lu_solve(a, b, trans):
    return jax.scipy.linalg.lu_solve(jax.scipy.linalg.lu_factor(a[::-1]), b, trans)


@pytest.mark.parametrize(
    ("solver", "substitutions"),
    [
        (lambda a, b: solve(a[::-1], b), 2),
        (partial(lu_solve, trans=1), 2),
        (partial(lu_solve, trans=2), 2),
        (solve_pos, 2),
        (lambda a, b: jax.scipy.linalg.cho_solve((a, True), b), 2),
        (partial(jax.scipy.linalg.solve_triangular, trans="C", unit_diagonal=True), 1),
    ],
    ids=["solve", "transposed_lu", "adjoint_lu", "solve_pos", "cho_solve", "triangular"],
)
def test_a_cpu_solves_for_many_vectors_as_rows(solver, substitutions):
    a, b = system(17, "complex128", batch=70)
    arguments = jax.device_put((a[0], b[..., 0]), jax.devices("cpu")[0])
    text = run_on_and_off(jax.vmap(solver, (None, 0)), *arguments).as_text()
    calls = re.findall(r"= c128\[([\d,]+)\]\S* custom-call.*shoal_solve_triangular_v1", text)
    assert calls == ["70,17"] * substitutions


@pytest.mark.parametrize(
    ("program", "is_fused"),
    [
        (lambda a, b: solve(a[0], jnp.tile(b[0].T, (64, 1)).T), False),
        (lambda a, b: solve(a[0], jnp.tile(b[0].T, (63, 1)).T), True),
        (lambda a, b: solve(a[0], jnp.tile(b[0], (1, 64))), True),
    ],
    ids=["rows", "few", "columns"],
)
def test_only_many_rows_split_a_solve(program, is_fused):
    assert ("solve" in lowered_kernels(program, "cpu")) == is_fused


@pytest.mark.parametrize("dtype", ["float32", "complex64"])
def test_determinants_from_factors_are_the_kernels(dtype):
    diagonals = [
        [1e30, 1e30, 1e-30, -1e-30],
        [1e-30, 1e-30, 1e30, 3e30],
        [1e20, 1e20, 1, 1],
        [1e-30, -1e-30, 1, 1],
        [1e38, 2, 0.75, 1],
        [1e30, 1e30, 0, -2],
        [1, np.nan, 1, 1],
        [1e-30, 1, 1, 3e38 + 3e38j if dtype == "complex64" else 3e38],
    ]
    a = np.array([np.diag(each)[[1, 0, 2, 3]] for each in diagonals], dtype)

    @jax.jit
    def from_factors(a):
        factors = shoal.linalg.lu_factor(a)
        return det_from_factors(*factors), *slogdet_from_factors(*factors)

    expected = shoal.linalg.det(a), *shoal.linalg.slogdet(a)
    for found, kernels in zip(from_factors(a), expected, strict=True):
        np.testing.assert_allclose(found, kernels, rtol=1e-6, atol=1e-6 * (found.dtype != dtype))
