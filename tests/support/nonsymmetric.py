"""Matrices that are hard for the general eigenproblem, and LAPACK's ratios for it."""

import numpy as np
import scipy.optimize

from support.matrices import adjoint, normal, widen
from support.ratios import assert_small, epsilon, norm


def ring(blocks, coupling):
    """Exchanges of two entries, coupled in a ring. Francis's usual shifts stall on it."""
    a = np.kron(np.eye(blocks), [[0.0, 1], [1, 0]])
    a[np.arange(2, 2 * blocks + 1, 2) % (2 * blocks), np.arange(1, 2 * blocks, 2)] += coupling
    return a


def hard_matrices(n, dtype, seed=0):
    """By name. Each has shape (n, n)."""
    a, b = widen(normal((2, n, n), dtype, seed))
    q, info = np.linalg.qr(b)[0], np.finfo(dtype)
    grades = np.geomspace(1, info.eps, n)
    jordan = np.eye(n) + np.eye(n, k=1)
    order = np.random.default_rng(seed).permutation(n)
    turns = np.kron(np.eye(n), [[0.6, 0.8], [-0.8, 0.6]])[:n, :n]
    found = {
        "random": a,
        "zero": 0 * a,
        "identity": np.eye(n),
        "ones": np.ones((n, n)),
        "rank one": a[:, :1] * b[:1],
        "symmetric": a + adjoint(a),
        "skew": a - a.T,
        "skew tridiagonal": np.eye(n, k=1) - np.eye(n, k=-1),
        "unitary": q,
        "cyclic": np.roll(np.eye(n), 1, axis=0),
        "ring": ring(n, 1e-3)[:n, :n] if n % 2 else ring(n // 2, 1e-3),
        "companion": np.vstack([a[:1], np.eye(n)[:-1]]),
        "sparse": a * (np.abs(b) > 1.2),
        "permuted triangle": np.triu(a)[order][:, order],
        "Jordan": jordan,
        "lower Jordan": jordan.T,
        "hidden Jordan": q @ jordan @ adjoint(q),
        "hidden nilpotent": q @ np.eye(n, k=1) @ adjoint(q),
        "repeated pairs": q @ turns @ adjoint(q),
        "defective pairs": turns + np.eye(n, k=2),
        "clustered": q @ np.diag(1 + info.eps * np.arange(n)) @ adjoint(q),
        "graded down": grades[:, None] * a * grades,
        "graded up": (grades[:, None] * a * grades)[::-1, ::-1],
        "graded rows": grades[:, None] * a,
        "graded columns": a * grades,
        "unbalanced": grades[:, None] * a / grades,
        "huge": a / np.abs(a).max() * float(info.max) / (4 * n),
        "tiny": a * float(info.tiny) / info.eps,
    }
    return {name: np.asarray(x).astype(dtype) for name, x in found.items()}


def _scaled(a, *others):
    """In double precision, and over a power of two near the largest entry of `a`."""
    scale = 2.0 ** -np.frexp(np.abs(widen(a)).max(axis=(-2, -1)))[1]
    return [widen(x) * scale.reshape(-1, *[1] * (x.ndim - 1)) for x in (a, *others)]


def schur_ratios(a, t, z):
    n, unit = a.shape[-1], epsilon(t)
    (a, t), z = _scaled(a, t), widen(z)
    residual = norm(z @ t @ adjoint(z) - a) / np.maximum(norm(a), 1e-300)
    return np.stack([residual, norm(adjoint(z) @ z - np.eye(n))]) / (n * unit)


def eig_ratios(a, w, v):
    n, unit = a.shape[-1], epsilon(w)
    (a, w), v = _scaled(a, w), widen(v)
    residual = norm(a @ v - v * w[:, None]) / (np.maximum(norm(a), 1e-300) * norm(v))
    return np.stack([residual, np.abs(np.linalg.norm(v, axis=-2) - 1).max(axis=-1)]) / (n * unit)


def check_schur(a, t, z):
    assert_small(schur_ratios(a, t, z))
    assert not np.tril(t, -1 if np.iscomplexobj(t) else -2).any()
    main, below, above = (np.diagonal(t, k, -2, -1) for k in (0, -1, 1))
    opens = below != 0
    assert not (opens[:, 1:] & opens[:, :-1]).any()
    assert (main[:, 1:] == main[:, :-1])[opens].all()
    assert (np.sign(below) == -np.sign(above))[opens].all()


def check_eig(a, w, v):
    assert_small(eig_ratios(a, w, v))
    positive = np.where(v.imag == 0, v.real, 0).max(axis=-2)
    np.testing.assert_allclose(positive, np.abs(v).max(axis=-2), rtol=8 * epsilon(w))
    if not np.iscomplexobj(a):
        opens = w.imag[:, :-1] > 0
        assert opens.sum() == (w.imag < 0).sum()
        np.testing.assert_array_equal(w[:, 1:][opens], w[:, :-1][opens].conj())
        np.testing.assert_array_equal(v.mT[:, 1:][opens], v.mT[:, :-1][opens].conj())
        assert not v.mT[w.imag == 0].imag.any()


def assert_same_values(found, expected, rtol=0.0, atol=0.0):
    """In any order."""
    found, expected = np.asarray(found, complex), np.asarray(expected, complex)
    costs = np.abs(found[:, None] - expected) / (atol + rtol * np.abs(expected) + 1e-300)
    order = scipy.optimize.linear_sum_assignment(np.minimum(costs, 1e100).T)[1]
    np.testing.assert_allclose(found[order], expected, rtol=rtol, atol=atol)
