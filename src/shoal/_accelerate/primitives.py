"""The lowering layer: JAX's own linear-algebra primitives, on Shoal's kernels."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NoReturn

import jax
from jax import Array
from jax.interpreters import mlir

from _shoal_jax_plugin import _native
from _shoal_jax_plugin.targets import PLATFORMS
from shoal import _compat
from shoal._installation import GPU_RUNTIMES
from shoal._primitive import Operation, routing
from shoal._primitive.signature import Shape
from shoal.linalg._arguments import DTYPES
from shoal.linalg._banded import tridiagonal_solve_p
from shoal.linalg._cholesky import cholesky_p
from shoal.linalg._eig import eig_p, eigvals_p
from shoal.linalg._eigh import eigh_p
from shoal.linalg._lu import lu_factor_p
from shoal.linalg._matrices import Trans, Uplo, adjoint, transposed
from shoal.linalg._pivots import extend_pivots, pivots_to_permutation_p
from shoal.linalg._qr import apply_reflectors_p, qr_p, qr_reflectors_p
from shoal.linalg._schur import schur_p
from shoal.linalg._svd import svd_p, svdvals_p
from shoal.linalg._triangular import solve_triangular_p


@dataclass(frozen=True)
class _Translation:
    operation: Operation
    evaluate: Callable[..., Sequence[Array]]
    """Takes the primitive's operands and parameters."""
    operand_shapes: Callable[..., Sequence[Shape]] = lambda *shapes, **_: shapes
    """The operation's, from the primitive's and its parameters."""
    covers: Callable[..., bool] = lambda **_: True
    """Whether the operation does what the primitive's parameters ask."""


def _lu(a: Array) -> list[Array]:
    lu, pivots = lu_factor_p(a, status=False)
    return [lu, pivots, *_permutation(pivots, permutation_size=a.shape[-2])]


def _permutation(pivots: Array, *, permutation_size: int) -> Sequence[Array]:
    return pivots_to_permutation_p(extend_pivots(pivots, permutation_size))


def _triangular_solve(
    a: Array,
    b: Array,
    *,
    left_side: bool,
    lower: bool,
    transpose_a: bool,
    conjugate_a: bool,
    unit_diagonal: bool,
) -> Sequence[Array]:
    plain = Trans.CONJUGATE if conjugate_a else Trans.NONE
    # x op(a) = b is op(a)^T x^T = b^T.
    (x,) = solve_triangular_p(
        a,
        b if left_side else b.mT,
        upper=not lower,
        trans=transposed(plain) if bool(transpose_a) == bool(left_side) else int(plain),
        unit_diagonal=bool(unit_diagonal),
        by_rows=not left_side,
    )
    return [x if left_side else x.mT]


def _qr(a: Array, *, full_matrices: bool, **_: object) -> Sequence[Array]:
    return qr_p(a, full=bool(full_matrices))


def _ormqr(a: Array, taus: Array, c: Array, *, left: bool, transpose: bool) -> Sequence[Array]:
    # c Q is (Q^H c^H)^H.
    (x,) = apply_reflectors_p(
        a[..., : taus.shape[-1]],
        taus,
        c if left else adjoint(c),
        adjoint=bool(transpose) == bool(left),
    )
    return [x if left else adjoint(x)]


def _eigh(a: Array, *, lower: bool, **_: object) -> Sequence[Array]:
    return eigh_p(a, source=int(Uplo.LOWER if lower else Uplo.UPPER))[::-1]


def _svd(a: Array, *, full_matrices: bool, compute_uv: bool, **_: object) -> Sequence[Array]:
    if not compute_uv:
        return svdvals_p(a)
    u, s, vh = svd_p(a, full=bool(full_matrices))
    return [s, u, vh]


def _eig(a: Array, *, compute_right_eigenvectors: bool, **_: object) -> Sequence[Array]:
    return eig_p(a) if compute_right_eigenvectors else eigvals_p(a)


def _wants_no_left_vectors(
    *, compute_left_eigenvectors: bool, implementation: Any, **_: object
) -> bool:
    return not compute_left_eigenvectors and implementation is None


def _schur(a: Array, *, compute_schur_vectors: bool, **_: object) -> Sequence[Array]:
    return schur_p(a)[: 2 if compute_schur_vectors else 1]


def _leaves_the_method_open(*, subset_by_index: Any, algorithm: Any, **_: object) -> bool:
    return subset_by_index is None and (algorithm is None or algorithm.name == "DEFAULT")


def _as_columns(shape: Shape, is_left: bool) -> Shape:
    return shape if is_left else (*shape[:-2], shape[-1], shape[-2])


_SCHUR = "jax.lax.linalg:schur_p"

TRANSLATIONS: dict[str, _Translation | None] = {
    "jax.lax.linalg:lu_p": _Translation(lu_factor_p, _lu),
    "jax.lax.linalg:lu_pivots_to_permutation_p": _Translation(
        pivots_to_permutation_p,
        _permutation,
        lambda pivots, permutation_size: [(*pivots[:-1], permutation_size)],
    ),
    "jax.lax.linalg:cholesky_p": _Translation(
        cholesky_p,
        partial(cholesky_p, source=int(Uplo.LOWER), upper=False, status=False),
    ),
    "jax.lax.linalg:triangular_solve_p": _Translation(
        solve_triangular_p,
        _triangular_solve,
        lambda a, b, left_side, **_: [a, _as_columns(b, left_side)],
    ),
    "jax.lax.linalg:qr_p": _Translation(qr_p, _qr, covers=lambda pivoting, **_: not pivoting),
    _compat.GEQRF: _Translation(qr_reflectors_p, qr_reflectors_p),
    _compat.ORMQR: _Translation(
        apply_reflectors_p,
        _ormqr,
        lambda a, taus, c, left, **_: [(*a[:-1], taus[-1]), taus, _as_columns(c, left)],
    ),
    "jax.lax.linalg:eigh_p": _Translation(eigh_p, _eigh, covers=_leaves_the_method_open),
    "jax.lax.linalg:svd_p": _Translation(svd_p, _svd, covers=_leaves_the_method_open),
    "jax.lax.linalg:eig_p": _Translation(eig_p, _eig, covers=_wants_no_left_vectors),
    _SCHUR: _Translation(schur_p, _schur, covers=lambda sort_eig_vals, **_: not sort_eig_vals),
    "jax.lax.linalg:tridiagonal_solve_p": _Translation(
        tridiagonal_solve_p,
        lambda *operands, **_: tridiagonal_solve_p(*operands),
        covers=lambda perturb_singular: not perturb_singular,
    ),
    # These are only listed by `explain`.
    **dict.fromkeys(
        f"jax.lax.linalg:{name}_p"
        for name in ("cholesky_update", "hessenberg", "householder_product", "tridiagonal")
    ),
}


def install(is_on: Callable[[], bool]) -> dict[str, bool]:
    """Returns whether each name is as expected."""
    tables = [_compat.PLATFORM_LOWERINGS, _compat.DEFAULT_LOWERINGS]
    holding = {name: _compat.find(name) is not None for name in tables}
    if not all(holding.values()):
        return holding
    for name, translation in TRANSLATIONS.items():
        primitive = _compat.find(name)
        rules = {platform: _compat.find_lowering(primitive, platform) for platform in PLATFORMS}
        if name == _SCHUR and rules["cpu"]:
            rules = {platform: rule or _refuse_schur for platform, rule in rules.items()}
        if translation:
            holding[name] = all(rules.values())
        for platform, rule in rules.items():
            if rule is not None:
                lower = partial(_lower, is_on, primitive.name, translation, platform, rule)
                mlir.register_lowering(primitive, lower, platform=platform)
    return holding


def _refuse_schur(*_: object, **__: object) -> NoReturn:
    """In place of the rule that JAX lacks on a GPU."""
    raise NotImplementedError(
        "JAX has no rule for the primitive 'schur' on a GPU. With Shoal's switch on, it runs up to "
        f"size {_native.OPERATIONS['schur'].largest_size}, unless sorted or exported."
    )


def _lower(
    is_on: Callable[[], bool],
    name: str,
    translation: _Translation | None,
    platform: str,
    rule: Callable[..., Any],
    context: _compat.LoweringRuleContext,
    /,
    *values: Any,
    **params: Any,
) -> Any:
    if not is_on():
        return rule(context, *values, **params)
    reason = _reason_to_decline(translation, platform, context, params)
    if translation and not reason:
        rule = mlir.lower_fun(translation.evaluate, multiple_results=True)
    call = routing.Call.of(name, context.avals_in, reason)
    return routing.emit_placeholder(call, context, values) or rule(context, *values, **params)


def _reason_to_decline(
    translation: _Translation | None,
    platform: str,
    context: _compat.LoweringRuleContext,
    params: dict[str, Any],
) -> str | None:
    if translation is None:
        return "there is no kernel for this operation"
    avals: Sequence[Any] = context.avals_in
    if avals[0].dtype.name not in (*DTYPES, "int32"):
        return "there is no kernel for this type"
    if not translation.covers(**params):
        return "there is no kernel for these options"
    shapes = translation.operand_shapes(*(aval.shape for aval in avals), **params)
    reason = translation.operation.reason_to_decline(platform, context, shapes, intercepted=True)
    if reason or platform not in GPU_RUNTIMES:
        return reason
    return _reason_a_kernel_is_missing(partial(translation.evaluate, **params), platform, context)


def _reason_a_kernel_is_missing(
    evaluate: Callable[..., Sequence[Array]], platform: str, context: _compat.LoweringRuleContext
) -> str | None:
    """Only tracing tells which kernels a translation calls, and with which options."""
    avals: Sequence[Any] = context.avals_in
    with jax.sharding.use_abstract_mesh(jax.sharding.AbstractMesh((), ())):
        traced = jax.make_jaxpr(evaluate)(*(jax.ShapeDtypeStruct(x.shape, x.dtype) for x in avals))
    for equation in traced.eqns:
        if isinstance(operation := Operation.owner_of(equation.primitive), Operation):
            inner = context.replace(avals_in=[x.aval for x in equation.invars])
            if reason := operation.reason_kernel_is_missing(platform, inner, equation.params):
                return reason
    return None
