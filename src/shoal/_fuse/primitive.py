"""The primitive of a fused call. Each of its rules makes a new region, and binds that."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.extend.core import JaxprEqn, Primitive
from jax.interpreters import ad, batching, mlir, partial_eval

from _shoal_jax_plugin.targets import PLATFORMS
from shoal import _compat
from shoal._accelerate import state
from shoal._codegen.dtypes import is_inexact
from shoal._fuse import lowering
from shoal._fuse.planning import foresee_decline
from shoal._fuse.region import Mapped, Region, Selected, Tangent, Transposed, zeros_of
from shoal._primitive import checks, routing
from shoal._primitive.primitive import Arrays

fused_p = Primitive("shoal_fused")
fused_p.multiple_results = True


def bind(region: Region, operands: Arrays) -> list[Array]:
    return [*fused_p.bind(*operands, region=region)] if region.results else []


def _batch(
    _axis: object, operands: Arrays, axes: Sequence[int | None], *, region: Region
) -> tuple[Arrays, list[int | None]]:
    mapped = {i for i, axis in enumerate(axes) if axis is not None}
    if not mapped:
        return bind(region, operands), [None] * len(region.results)
    out_axes = [0 if needs & mapped else None for needs in region.needs]
    own, common = (
        Selected(region, [i for i, axis in enumerate(out_axes) if axis == wanted])
        for wanted in (0, None)
    )
    moved = [
        jnp.expand_dims(x, 0) if axis is None else jnp.moveaxis(x, axis, 0)
        for x, axis in zip(operands, axes, strict=True)
    ]
    flags = [axis is not None for axis in axes]
    results: dict[int | None, Iterator[Array]] = {
        0: iter(bind(Mapped(own, [*map(jax.typeof, moved)], flags), moved))
    }
    if common.results:
        common.fallback = True  # It runs once, so it is a kernel only if that pays.
        results[None] = iter(bind(common, [*map(_any_item, moved, region.operands)]))
    return [next(results[axis]) for axis in out_axes], out_axes


def _any_item(x: Array, aval: Any) -> Array:
    """For results that do not depend on which. A real one cannot make dead code loop or fail."""
    is_unsharded = all(axis is None for axis in jax.typeof(x).sharding.spec[:1])
    return x[0] if is_unsharded and x.shape[0] != 0 else zeros_of(aval)


def _jvp(primals: Arrays, tangents: Sequence[Any], *, region: Region) -> tuple[Arrays, list[Any]]:
    moving = {i for i, x in enumerate(tangents) if not isinstance(x, ad.Zero)}
    moving &= {i for i, x in enumerate(region.operands) if is_inexact(x.dtype)}
    wanted = [
        i for i, x in enumerate(region.results) if is_inexact(x.dtype) and region.needs[i] & moving
    ]
    needed = sorted(moving & {i for place in wanted for i in region.needs[place]})
    given = [tangents[i] for i in needed]
    if wanted and (reason := foresee_decline(region)):
        # A derivative's region repeats the function, which only a kernel can afford.
        routing.record_traced(lowering.decline(region.name, region.operands, reason, True))
        function = region.restrict(True, primals, needed, range(len(region.results)))
        results, derived = jax.jvp(function, [primals[i] for i in needed], given)
        derived = [derived[i] for i in wanted]
    else:
        derived = bind(Tangent(region, needed, wanted), [*primals, *given])
        results = bind(region, primals)
    found = dict(zip(wanted, derived, strict=True))
    zeros = [ad.Zero(x.to_tangent_aval()) for x in region.results]
    return results, [found.get(i, zero) for i, zero in enumerate(zeros)]


def _transpose(cotangents: Sequence[Any], *operands: Any, region: Region) -> list[Array | None]:
    linear = [i for i, x in enumerate(operands) if ad.is_undefined_primal(x)]
    given = [i for i, x in enumerate(cotangents) if not isinstance(x, ad.Zero)]
    if not given:
        return [None] * len(operands)
    known = [x for i, x in enumerate(operands) if i not in linear]
    results = bind(Transposed(region, linear, given), [*known, *(cotangents[i] for i in given)])
    found = dict(zip(linear, results, strict=True))
    return [found.get(i) for i in range(len(operands))]


def _drop_unused(used: Sequence[bool], *arguments: Any) -> tuple[list[bool], JaxprEqn | None]:
    """Newer JAX passes more before the equation."""
    equation: JaxprEqn = arguments[-1]
    wanted = [i for i, flag in enumerate(used) if flag]
    inputs = [bool(wanted)] * len(equation.invars)
    if len(wanted) in (0, len(used)):
        return inputs, equation if wanted else None
    params = {"region": Selected(equation.params["region"], wanted)}
    return inputs, equation.replace(outvars=[equation.outvars[i] for i in wanted], params=params)


def _evaluate_plainly(*operands: Array, region: Region) -> Arrays:
    with state.without_fusing():
        return region.evaluate(True, *operands)


checks.check_as(fused_p, _evaluate_plainly)
fused_p.def_impl(partial(_compat.run_eagerly, fused_p))
fused_p.def_abstract_eval(lambda *_, region: [*region.results])
batching.fancy_primitive_batchers[fused_p] = _batch
ad.primitive_jvps[fused_p] = _jvp
ad.primitive_transposes[fused_p] = _transpose
partial_eval.dce_rules[fused_p] = _drop_unused
mlir.register_lowering(fused_p, partial(lowering.lower, None))
for _platform in PLATFORMS:
    mlir.register_lowering(fused_p, partial(lowering.lower, _platform), platform=_platform)
