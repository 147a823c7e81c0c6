"""LAPACK's test ratios: errors in units of what rounding alone may cause, computed in double."""

import numpy as np

from support.matrices import adjoint, nan_outside, normal, oriented, widen

THRESHOLD = 30


def norm(a):
    return np.abs(a).sum(axis=-2).max(axis=-1)


def epsilon(array):
    return np.finfo(array.dtype).eps / 2


def assert_small(ratios):
    # Written so that NaN fails.
    assert np.all(ratios < THRESHOLD), f"the worst ratio is {np.max(ratios)}"


def assert_factors(a, lu, pivots):
    m, n = a.shape[-2:]
    k = min(m, n)
    exchanged = widen(a).reshape(-1, m, n)
    for matrix, steps in zip(exchanged, pivots.reshape(-1, k), strict=True):
        for i, j in enumerate(steps):
            assert i <= j < m
            matrix[[i, j]] = matrix[[j, i]]
    lower = np.tril(widen(lu), -1)[..., :k] + np.eye(m, k)
    residual = lower @ np.triu(widen(lu))[..., :k, :] - exchanged.reshape(a.shape)
    assert_small(norm(residual) / (n * norm(widen(a)) * epsilon(lu)))
    # Partial pivoting bounds the multipliers.
    assert np.abs(lower).max() <= (np.sqrt(2) if np.iscomplexobj(a) else 1) + 8 * epsilon(lu)


def assert_solves(a, x, b, trans=0):
    a = oriented(widen(a), trans)
    residual = np.abs(a @ widen(x) - b).sum(axis=-2)
    assert_small(residual / (norm(a)[..., None] * np.abs(widen(x)).sum(axis=-2) * epsilon(x)))


def assert_inverts(a, inverse):
    n = a.shape[-1]
    a, x = widen(a), widen(inverse)
    assert_small(norm(x @ a - np.eye(n)) / (n * norm(a) * norm(x) * epsilon(inverse)))


def assert_relative(a, error, like):
    """For a relative error that may grow with the condition of `a`."""
    assert_small(error / (a.shape[-1] * np.linalg.cond(widen(a), 1).real * epsilon(like)))


def check_single_operand_kernels(backend, a, with_adjugate=True):
    lu, pivots, status = backend.lu_factor(a)
    assert_factors(a, lu, pivots)
    inverse, inverse_status = backend.inv(a)
    assert_inverts(a, inverse)
    assert not status.any()
    assert not inverse_status.any()

    sign, log = backend.slogdet(a)
    true_sign, true_log = np.linalg.slogdet(widen(a))
    assert_relative(a, np.abs(sign - true_sign), a)
    assert_relative(a, np.abs(log - true_log) / np.maximum(1, np.abs(true_log)), a)

    # Scaled so that the determinant is representable.
    a = (a * np.exp(-true_log / a.shape[-1])[:, None, None]).astype(a.dtype)
    true_det = np.linalg.det(widen(a))
    assert_relative(a, np.abs(backend.det(a) / true_det - 1), a)
    if with_adjugate:
        true_adjugate = true_det[:, None, None] * np.linalg.inv(widen(a))
        assert_relative(a, norm(backend.adjugate(a) - true_adjugate) / norm(true_adjugate), a)
    return lu, pivots


def check_solvers(backend, a, factors, columns, transposes):
    b = normal((*a.shape[:-1], columns), a.dtype)
    for trans in transposes:
        x, status = backend.solve(a, b, trans)
        assert_solves(a, x, b, trans)
        assert not status.any()
        assert_solves(a, backend.lu_solve(*factors, b, trans), b, trans)


def assert_cholesky_factor(a, factor, upper):
    lower = widen(adjoint(factor) if upper else factor)
    assert not np.triu(lower, 1).any()
    diagonal = np.diagonal(lower, axis1=-2, axis2=-1)
    assert np.all((diagonal.real > 0) & (diagonal.imag == 0))
    residual = lower @ adjoint(lower) - a
    assert_small(norm(residual) / (a.shape[-1] * norm(widen(a)) * epsilon(factor)))


def check_cholesky_family(backend, a, columns, variant):
    """`variant` picks the options. Any six in a row try every pair of source and triangle."""
    source, upper = variant % 3, variant % 2 == 1
    b = normal((*a.shape[:-1], columns), a.dtype)
    factor, status = backend.cholesky(a if source == 2 else nan_outside(a, source), source, upper)
    assert_cholesky_factor(a, factor, upper)
    assert not status.any()
    assert_solves(a, backend.cho_solve(nan_outside(factor, upper), b, upper), b)
    x, status = backend.solve_pos(nan_outside(a, source % 2), b, source % 2)
    assert_solves(a, x, b)
    assert not status.any()


def check_triangular_solve(backend, batch, n, dtype, columns, variant):
    """`variant` picks the options. Any 32 in a row try them all."""
    upper, by_rows, unit = (bool(variant & bit) for bit in (1, 2, 16))
    trans = variant // 4 % 4
    a = normal((batch, n, n), dtype) / n**0.5
    b = normal((batch, n, columns), dtype)
    eye = np.eye(n, dtype=bool)
    a = np.where(eye, 1 if unit else a + 2 * np.sign(a.real), np.triu(a) if upper else np.tril(a))
    x = backend.solve_triangular(
        nan_outside(a, upper, not unit),
        b,
        upper=upper,
        trans=trans,
        unit_diagonal=unit,
        by_rows=by_rows,
    )
    assert_solves(a, x, b, trans)


def check_rectangular_factors(backend, shape, dtype):
    a = normal((3, *shape), dtype)
    a[2, :, min(shape) - 1] = 0
    lu, pivots, status = backend.lu_factor(a)
    assert_factors(a[:2], lu[:2], pivots[:2])
    np.testing.assert_array_equal(status, np.array([0, 0, min(shape)], np.int32), strict=True)


def check_permutations(backend, batch, n):
    pivots = np.random.default_rng(n).integers(-1, n + 1, (batch, n), np.int32)
    expected = np.tile(np.arange(n), (batch, 1))
    for order, steps in zip(expected, pivots, strict=True):
        for i, j in enumerate(steps):
            if 0 <= j < n:
                order[[i, j]] = order[[j, i]]
    np.testing.assert_array_equal(backend.pivots_to_permutation(pivots), expected)
