"""LAPACK's test ratios: errors in units of what rounding alone may cause, computed in double."""

import numpy as np

from support.matrices import normal, oriented, widen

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


def check_single_operand_kernels(backend, a):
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
