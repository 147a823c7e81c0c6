"""Hard matrices for QR, eigh and the SVD, and LAPACK's test ratios for their results."""

import numpy as np

from support.matrices import adjoint, nan_outside, normal, widen
from support.ratios import assert_small, epsilon, norm


def families(shape, dtype, copies=1):
    """Random, graded, clustered, rank-deficient and extremely scaled."""
    (m, n), info, rank = shape, np.finfo(dtype), min(shape)
    generator = np.random.default_rng(shape)
    noise = widen(normal((copies, m, n), dtype))
    left, _, right = np.linalg.svd(noise, full_matrices=False)

    def with_values(values):
        return left * values @ (adjoint(left) if m == n else right)

    grading = np.geomspace(1, float(info.eps) ** 2, max(shape))
    band = np.eye(m, n) + np.eye(m, n, 1)
    matrices = [
        noise,
        noise * grading[:m, None] * grading[:n],
        noise * grading[::-1][:m, None] * grading[::-1][:n],
        noise * float(info.eps) ** generator.uniform(0, 4, noise.shape) * band,
        with_values(np.geomspace(1, float(info.eps), rank)),
        with_values(1 + info.eps * generator.integers(0, 9, rank)),
        with_values(np.arange(rank) % 2 * 1.0),
        np.ones_like(noise),
        np.zeros_like(noise),
        0 * noise + np.eye(m, n, 1),
        0 * noise + 2 * np.eye(m, n, 1) + np.eye(m, n) * np.abs(np.arange(n) - n // 2),
        noise / np.linalg.norm(noise, 2, (1, 2), True) * (float(info.max) / 1.01),
        noise * (float(info.tiny) / float(info.eps)),
    ]
    return np.concatenate(matrices).astype(dtype)


def crowded_spectra(n, dtype):
    """Hermitian, with rows of like sizes, and with values that coincide or nearly do."""
    generator, eps, i = np.random.default_rng(n), float(np.finfo(dtype).eps), np.arange(n)
    bands = [
        (2 + 0 * i, -1 + 0 * i),
        (1 + np.abs(i % 7 - 3), np.where(i % 7 == 6, eps**0.5, 1)),  # Wilkinson's, glued
        (1 + i % 2, eps ** generator.uniform(0.3, 1, n)),
        (1 + eps * generator.integers(0, 9, n), 16 * eps * generator.normal(size=n)),
        (generator.choice([-1, 1], n), generator.integers(-1, 2, n)),
        (1 + i / n, 0 * i),
    ]
    tridiagonal = np.array(
        [np.diag(d) + np.diag(e[:-1], 1) + np.diag(e[:-1], -1) for d, e in bands]
    )
    q = np.linalg.qr(widen(normal((n, n), dtype)))[0]
    return np.concatenate([tridiagonal, q @ tridiagonal[1:4] @ adjoint(q)]).astype(dtype)


def orthogonality_ratio(q):
    product = adjoint(widen(q)) @ widen(q)
    return norm(product - np.eye(q.shape[-1])) / (q.shape[-2] * epsilon(q))


def scale_of(a):
    """Of each matrix, so that checks near the type's limits do not overflow themselves."""
    largest = np.maximum(np.abs(a.real), np.abs(a.imag)).max(axis=(1, 2), keepdims=True)
    return 2.0 ** -np.frexp(widen(largest))[1]


def _ratio(a, scaled_error):
    size = np.maximum(norm(a * scale_of(a)), 0.5)
    return norm(scaled_error) / (max(a.shape[1:]) * size * epsilon(a))


def qr_ratio(a, q, r):
    """Each of these is the worse of the residual's and the orthogonality's."""
    residual = widen(q) @ (r * scale_of(a)) - a * scale_of(a)
    return np.maximum(_ratio(a, residual), orthogonality_ratio(q))


def svd_ratio(a, u, s, vh):
    rank = s.shape[-1]
    residual = u[..., :rank] * (s[:, None] * scale_of(a)) @ vh[:, :rank] - a * scale_of(a)
    return np.max([_ratio(a, residual), orthogonality_ratio(u), orthogonality_ratio(vh.mT)], axis=0)


def eigh_ratio(a, w, v):
    return svd_ratio(a, v, w, adjoint(v))


def values_ratio(a, found, expected):
    return _ratio(a, found[:, None] * scale_of(a) - expected[:, None] * scale_of(a))


def leading_entries(vectors):
    is_large = np.abs(vectors) ** 2 * vectors.shape[-2] > 0.77
    return np.take_along_axis(vectors, is_large.argmax(axis=-2)[..., None, :], axis=-2)


def assert_conventional(vectors):
    leading = leading_entries(vectors)
    assert np.all(np.abs(leading.imag) < 4 * epsilon(vectors) * leading.real)


def check_qr(backend, a, full=False):
    q, r = backend.qr(a, full)
    assert q.shape[-1] == (a.shape[1] if full else min(a.shape[1:]))
    assert_small(qr_ratio(a, q, r))
    assert not np.tril(r, -1).any()
    assert not np.diagonal(r, axis1=1, axis2=2).imag.any()


def check_qr_variants(backend, shape, dtype, batch, columns):
    """Against LAPACK's own results, with their signs."""
    a, b = normal((batch, *shape), dtype), normal((batch, shape[0], columns), dtype, seed=1)
    q, r = np.linalg.qr(widen(a), "complete")
    packed_t, true_taus = np.linalg.qr(widen(a), "raw")
    tolerance = 30 * max(shape) * epsilon(a) * np.linalg.cond(a[..., : min(shape)])[:, None, None]
    packed, taus = backend.qr_reflectors(a)
    is_adjoint = columns % 2 == 1
    for found, expected in [
        (packed, packed_t.mT),
        (taus[:, None], true_taus[:, None]),
        (backend.qr_triangle(a), r[:, : min(shape)]),
        (
            backend.apply_reflectors(packed, taus, b, is_adjoint),
            (adjoint(q) if is_adjoint else q) @ b,
        ),
    ]:
        assert found.shape == expected.shape
        assert np.all(np.abs(found - expected) < tolerance)


def check_eigh(backend, a, source=2):
    hermitian = a / 2 + adjoint(a) / 2
    given = a if source == 2 else nan_outside(hermitian, source)
    w, v = backend.eigh(given, source)
    assert_small(eigh_ratio(hermitian, w, v))
    assert_conventional(v)
    assert np.all(w[:, :-1] <= w[:, 1:])
    assert_small(values_ratio(hermitian, backend.eigvalsh(given, source), w))


def check_svd(backend, a, full=False):
    u, s, vh = backend.svd(a, full)
    rank = min(a.shape[1:])
    assert (u.shape[2], vh.shape[1]) == (a.shape[1:] if full else (rank, rank))
    assert_small(svd_ratio(a, u, s, vh))
    assert_conventional(vh[:, :rank].mT)
    assert np.all(s[:, :-1] >= s[:, 1:])
    assert not np.signbit(s).any()
    assert_small(values_ratio(a, backend.svdvals(a), s))


def check_factorizations(backend, a, variant):
    """`variant` picks the options. Any six in a row try every pair of them."""
    check_qr(backend, a, full=variant % 2 == 1)
    check_svd(backend, a, full=variant % 2 == 0)
    if a.shape[1] == a.shape[2]:
        check_eigh(backend, a, source=variant % 3)
