"""LAPACK's test ratios: errors in units of what rounding alone may cause, computed in double."""

import numpy as np

from support.matrices import adjoint, nan_outside, normal, oriented, widen, with_unit_determinant

THRESHOLD = 30


def norm(a):
    return np.abs(a).sum(axis=-2).max(axis=-1)


def epsilon(array):
    return np.finfo(array.dtype).eps / 2


def assert_small(ratios):
    # Written so that NaN fails.
    assert np.all(ratios < THRESHOLD), f"the worst ratio is {np.max(ratios)}"


def factor_ratio(a, lu, pivots):
    m, n = a.shape[-2:]
    k = min(m, n)
    exchanged = widen(a).reshape(-1, m, n)
    for matrix, steps in zip(exchanged, pivots.reshape(-1, k), strict=True):
        for i, j in enumerate(steps):
            assert i <= j < m
            matrix[[i, j]] = matrix[[j, i]]
    lower = np.tril(widen(lu), -1)[..., :k] + np.eye(m, k)
    residual = lower @ np.triu(widen(lu))[..., :k, :] - exchanged.reshape(a.shape)
    return norm(residual) / (n * norm(widen(a)) * epsilon(lu))


def solve_ratio(a, x, b):
    residual = np.abs(widen(a) @ widen(x) - b).sum(axis=-2)
    return residual / (norm(widen(a))[..., None] * np.abs(widen(x)).sum(axis=-2) * epsilon(x))


def inverse_ratio(a, inverse):
    n = a.shape[-1]
    a, x = widen(a), widen(inverse)
    return norm(x @ a - np.eye(n)) / (n * norm(a) * norm(x) * epsilon(inverse))


def cholesky_ratio(a, lower):
    residual = widen(lower) @ adjoint(widen(lower)) - a
    return norm(residual) / (a.shape[-1] * norm(widen(a)) * epsilon(lower))


def conditioned_ratio(a, error):
    """For a relative error that may grow with the condition of `a`."""
    return error / (a.shape[-1] * np.linalg.cond(widen(a), 1).real * epsilon(a))


def det_ratio(a, det):
    return conditioned_ratio(a, np.abs(det / np.linalg.det(widen(a)) - 1))


def slogdet_ratio(a, sign, log):
    true_sign, true_log = np.linalg.slogdet(widen(a))
    log_error = np.abs(log - true_log) / np.maximum(1, np.abs(true_log))
    return conditioned_ratio(a, np.maximum(np.abs(sign - true_sign), log_error))


def assert_factors(a, lu, pivots):
    assert_small(factor_ratio(a, lu, pivots))
    # Partial pivoting bounds the multipliers.
    bound = np.sqrt(2) if np.iscomplexobj(a) else 1
    assert np.abs(np.tril(widen(lu), -1)).max() <= bound + 8 * epsilon(lu)


def assert_solves(a, x, b, trans=0):
    assert_small(solve_ratio(oriented(a, trans), x, b))


def check_single_operand_kernels(backend, a, with_adjugate=True):
    lu, pivots, status = backend.lu_factor(a)
    assert_factors(a, lu, pivots)
    inverse, inverse_status = backend.inv(a)
    assert_small(inverse_ratio(a, inverse))
    assert not status.any()
    assert not inverse_status.any()

    assert_small(slogdet_ratio(a, *backend.slogdet(a)))

    a = with_unit_determinant(a)
    assert_small(det_ratio(a, backend.det(a)))
    if with_adjugate:
        adjugate = np.linalg.det(widen(a))[:, None, None] * np.linalg.inv(widen(a))
        assert_small(conditioned_ratio(a, norm(backend.adjugate(a) - adjugate) / norm(adjugate)))
    return lu, pivots


def check_solvers(backend, a, factors, columns, transposes):
    b = normal((*a.shape[:-1], columns), a.dtype)
    for trans in transposes:
        x, status = backend.solve(a, b, trans)
        assert_solves(a, x, b, trans)
        assert not status.any()
        assert_solves(a, backend.lu_solve(*factors, b, trans), b, trans)


def assert_cholesky_factor(a, factor, upper):
    lower = adjoint(factor) if upper else factor
    assert not np.triu(lower, 1).any()
    diagonal = np.diagonal(lower, axis1=-2, axis2=-1)
    assert np.all((diagonal.real > 0) & (diagonal.imag == 0))
    assert_small(cholesky_ratio(a, lower))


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
