"""Has JAX lower a function of one item to StableHLO, and reads that.

JAX has by then resolved custom derivatives, libraries' primitives and its own changes between
releases. Only the primitives that would call a vendor's library get other rules here.
"""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.extend.core import Primitive, primitives
from jax.extend.mlir import passmanager
from jax.extend.mlir.dialects import stablehlo
from jax.interpreters import mlir

from shoal import _compat
from shoal._accelerate.primitives import TRANSLATIONS
from shoal._fuse.compiler.callees import InlinedOp
from shoal._fuse.compiler.ir import Block
from shoal._fuse.compiler.loops import trim_loops
from shoal._fuse.compiler.prune import prune
from shoal._fuse.compiler.read import read
from shoal._fuse.compiler.recompute import recompute
from shoal._fuse.compiler.rules import RULES
from shoal._fuse.demand import ONE_OPERATION
from shoal._fuse.solvers import run_operation, solver_p
from shoal._op.primitive import KernelPrimitive
from shoal._primitive import Operation
from shoal._primitive.marks import Mark, emit_mark
from shoal._primitive.primitive import Arrays
from shoal.kernels._cpp import Cpp
from shoal.linalg._arguments import DTYPES

_Context = _compat.LoweringRuleContext
_Rule = Callable[..., Any]

_CUMULATIVE: dict[Primitive, Callable[..., Array]] = {
    primitives.cumsum_p: lax.add,
    primitives.cumprod_p: lax.mul,
    primitives.cummax_p: lax.max,
    primitives.cummin_p: lax.min,
    primitives.cumlogsumexp_p: jnp.logaddexp,
}
# JAX has a formula for each, beside its kernels.
_FORMULAS = primitives.threefry2x32_p, primitives.lgamma_p, primitives.digamma_p

_register_passes = cache(stablehlo.register_stablehlo_passes)


def read_item(
    context: _Context, platform: str, function: Callable[..., Arrays], avals: Sequence[Any]
) -> Block:
    """The function in array form, with only what its results need."""
    marks: list[Mark] = []
    module = _compat.lower_apart(context, platform, function, avals, _list_rules(platform, marks))
    # StableHLO has its own formulas for the special functions.
    _register_passes()
    passes = passmanager.PassManager.parse("builtin.module(func.func(chlo-legalize-to-stablehlo))")
    passes.run(module.operation)
    block = read(module, marks, RULES)
    prune(block)
    for simplify in recompute, trim_loops:
        simplify(block)
        prune(block)
    return block


def _list_rules(platform: str, marks: list[Mark]) -> dict[Primitive, _Rule]:
    def mark(context: _Context, values: Sequence[Any], name: str, /, **attributes: Any) -> Any:
        return emit_mark(marks, (name, attributes), values, context.avals_out)

    def refuse(what: str, context: _Context, *values: Any, **_: object) -> Any:
        return mark(context, values, "unsupported", what=what)

    def lower_solver(context: _Context, *values: Any, name: str, options: Any, **_: object) -> Any:
        return mark(context, values, "solver", name=name, options=dict(options))

    def lower_op(op: KernelPrimitive, context: _Context, *values: Any, **params: Any) -> Any:
        kernel = op.kernel_for(platform)
        instance = op.instance(platform, context.avals_in, **params)
        if not isinstance(kernel, Cpp):
            return refuse(f"{op.name}, whose kernel is not a Cpp", context, *values)
        if not all(x.item_bytes for x in instance.arrays):
            return refuse(f"{op.name} on an empty item", context, *values)
        if op.declaration.sums or op.declaration.in_place or not kernel._is_inlinable:
            what = f"{op.name}, which has sums, updates in place, scratch memory or lanes"
            return refuse(what, context, *values)
        callee = InlinedOp(instance, kernel._function_of(instance), kernel._source.current())
        return mark(context, values, "inlined_op", callee=callee)

    def lower_linalg(name: str, context: _Context, *values: Any, **params: Any) -> Any:
        translation = TRANSLATIONS[name]
        if translation is None:
            return refuse(str(_compat.find(name)), context, *values)
        avals: Sequence[Any] = context.avals_in
        if avals[0].dtype.name not in (*DTYPES, "int32") or not translation.covers(**params):
            return refuse(f"{_compat.find(name)} with this type or these options", context, *values)
        # Beyond the limit, the operation's form in JAX would bring it back here.
        operation = translation.operation
        shapes = translation.operand_shapes(*(x.shape for x in avals), **params)
        if limit := operation.find_limit(shapes):
            return refuse(f"{_compat.find(name)}, since {limit}", context, *values)
        return _in_jax(translation.evaluate)(context, *values, **params)

    def lower_next_after(context: _Context, *values: Any) -> Any:
        """diffrax has a chain of 100, which folds if it is not made a formula."""
        if context.avals_out[0].dtype.itemsize < 4:
            return _default_rule(primitives.nextafter_p)(context, *values)
        return mark(context, values, "next_after")

    rules: dict[Any, _Rule] = {
        **{each: _default_rule(each) for each in _FORMULAS},
        **{each: _in_jax(partial(_accumulate, combine)) for each, combine in _CUMULATIVE.items()},
        **{_compat.find(name): partial(lower_linalg, name) for name in TRANSLATIONS},
        **{x.primitive: _in_jax(partial(run_operation, x)) for x in Operation.instances()},
        **{x.primitive: partial(lower_op, x) for x in KernelPrimitive.instances()},
        primitives.nextafter_p: lower_next_after,
        solver_p: lower_solver,
        _compat.find(_compat.PURE_CALLBACK): lambda context, *x, **_: mark(context, x, "callback"),
        _compat.find(_compat.CUSTOM_VMAP): partial(refuse, "custom_vmap"),
        _compat.find("shoal._fuse.primitive:fused_p"): _in_jax(
            lambda *operands, region: region.evaluate(True, *operands)
        ),
    }
    return rules


def _in_jax(function: Callable[..., Arrays]) -> _Rule:
    return mlir.lower_fun(function, multiple_results=True)


def _default_rule(primitive: Primitive) -> _Rule:
    rule = _compat.find_lowering(primitive, "no platform")
    assert rule is not None
    return rule


def _accumulate(combine: Callable[..., Array], x: Array, *, axis: int, reverse: bool) -> Arrays:
    """One thread does best to go along the axis."""
    if x.shape[axis] <= 1:
        return [x]
    rows = jnp.moveaxis(jnp.flip(x, axis) if reverse else x, axis, 0)
    with jax.named_scope(ONE_OPERATION):
        _, rest = lax.scan(lambda total, row: (combine(total, row),) * 2, rows[0], rows[1:])
    whole = jnp.moveaxis(jnp.concatenate([rows[:1], rest]), 0, axis)
    return [jnp.flip(whole, axis) if reverse else whole]
