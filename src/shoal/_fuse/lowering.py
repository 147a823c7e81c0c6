"""Lowers a fused call to one kernel, or to plain JAX.

Only lowering knows the platform, the whole batch, and which results are used.
"""

import warnings
from collections.abc import Sequence
from functools import cache, partial
from typing import Any, NoReturn

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.interpreters import mlir

from shoal import _compat
from shoal._accelerate import state
from shoal._codegen import host_compiler
from shoal._fuse import launch
from shoal._fuse.compiler.ir import DeclinedError
from shoal._fuse.launch import BuildError, Launchable
from shoal._fuse.planning import plan_region
from shoal._fuse.region import Region
from shoal._fuse.sums import Runs
from shoal._primitive import routing
from shoal._primitive.primitive import Arrays, lower_function


def decline(name: str, avals: Sequence[Any], reason: str, fallback: bool) -> routing.FusedCall:
    if not fallback:
        raise NotImplementedError(f"shoal.fuse cannot fuse {name}: {reason}") from None
    return routing.FusedCall.of(f"fuse({name})", avals, reason)


def lower(
    platform: str | None, context: _compat.LoweringRuleContext, *values: Any, region: Region
) -> Any:
    plain = partial(mlir.lower_fun(partial(region.evaluate, True), multiple_results=True), context)
    if _compat.is_exporting(context) or 0 in region.batch:
        return plain(*values)
    try:
        runs, kernel, times = _build(platform, context, region)
    except DeclinedError as error:
        call = decline(region.name, region.operands, str(error), region.fallback)
        routing.emit_placeholder(call, context, None, (0, 0))
        return plain(*values)
    call = routing.FusedCall.of(f"fuse({region.name})", region.operands, None, **kernel.describe())
    if marked := routing.emit_placeholder(call, context, values, times):
        return marked

    def run(*operands: Array) -> Arrays:
        results, flags = kernel(runs.cut(operands))
        return [*runs.join(results), *map(jnp.any, flags)]

    results = lower_function(run, context, values)
    if len(results) == len(region.results):
        return results

    def check(is_flagged: Array, *arrays: Array) -> Arrays:
        """An item has called the host, most likely to raise an error. JAX knows how."""
        found, operands = arrays[: len(region.results)], arrays[len(region.results) :]
        again = partial(region.evaluate, True, *operands)
        chosen: Arrays = lax.cond(is_flagged, lambda: [*again()], lambda: [*found])
        return chosen

    *found, flag = results
    avals = [jax.core.ShapedArray((), bool), *region.results, *context.avals_in]
    inner = context.replace(avals_in=avals, tokens_out=None)
    with state.without_fusing():
        return mlir.lower_fun(check, multiple_results=True)(inner, flag, *found, *values)


def _build(
    platform: str | None, context: _compat.LoweringRuleContext, region: Region
) -> tuple[Runs, Launchable, tuple[float, float]]:
    """The times are estimates for plain JAX and for the kernel."""
    if platform == "cpu":
        try:
            host_compiler.find_compiler()
        except FileNotFoundError as error:
            _decline_loudly(str(error), region.fallback)
    runs, function, chosen, times = plan_region(platform, context, region)
    try:
        return runs, launch.prepare(function, chosen), times
    except BuildError as error:
        _decline_loudly(f"its kernel could not be built. {error}", region.fallback)


def _decline_loudly(reason: str, warns: bool) -> NoReturn:
    """For a fault of the installation, which the user could not tell from the function."""
    if warns:
        _warn_once(f"shoal.fuse leaves a function to JAX: {reason}")
    raise DeclinedError(reason) from None


@cache
def _warn_once(message: str) -> None:
    warnings.warn(message, RuntimeWarning, stacklevel=1)
