"""Takes a region as far as a kernel's source, or finds why it is left to JAX."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
from jax.extend.core import Primitive
from jax.interpreters import mlir

from _shoal_jax_plugin.targets import PLATFORMS
from shoal import _compat
from shoal._accelerate import state
from shoal._codegen.dtypes import SPELLINGS
from shoal._fuse import launch
from shoal._fuse.choice import choose, require_gain
from shoal._fuse.compiler.ir import Block, DeclinedError
from shoal._fuse.demand import count_demand
from shoal._fuse.estimate import estimate_jax
from shoal._fuse.item import read_item
from shoal._fuse.region import Region
from shoal._fuse.sums import Runs
from shoal._primitive import routing

_Context = _compat.LoweringRuleContext


def plan_region(
    platform: str | None, context: _Context, region: Region
) -> tuple[Runs, Block, launch.Plan, tuple[float, float]]:
    """The times are estimates for plain JAX and for the kernel."""
    if platform not in PLATFORMS:
        raise DeclinedError("there is no kernel for this platform")
    assert platform is not None
    for aval in *region.operands, *region.results:
        if aval.dtype.name not in SPELLINGS:
            raise DeclinedError(f"it has an array of type {aval.dtype}")
    devices = _compat.count_automatic_devices(context)
    runs = Runs(region, platform, devices)
    batches, count = runs.operand_batches(), max(math.prod(runs.batch) // devices, 1)
    item = runs.function(partial(region.evaluate, False))
    try:
        with routing.hidden(), state.without_fusing():
            function = read_item(context, platform, item, runs.item_avals())
        plan = partial(launch.plan, function, platform, runs.batch, batches, devices)
        chosen, time = choose(function, plan, platform, count)
    except RecursionError:
        raise DeclinedError("its loops and branches are nested too deeply") from None
    shared = [i for i, own in enumerate(batches) if math.prod(own) == 1]
    plain_time = partial(estimate_jax, count_demand(function, count, shared), platform)
    if region.fallback:
        require_gain(platform, time, plain_time(is_switched=state.is_on()))
    return runs, function, chosen, (plain_time(is_switched=False), time)


def foresee_decline(region: Region) -> str | None:
    """Why lowering would decline it on the default device, if that can be told while tracing."""
    sizes = [n for x in (*region.operands, *region.results) for n in x.shape]
    is_known = all(isinstance(n, int) for n in sizes) and jax.sharding.get_abstract_mesh().empty
    if not (region.fallback and region.batch and is_known and all(region.batch)):
        return None

    def plan(context: _Context) -> None:
        plan_region(context.module_context.platforms[0], context, region)

    try:
        jax.jit(partial(_with_context_p.bind, function=plan)).lower(False)
    except DeclinedError as error:
        return str(error)
    return None


def _call_with_context(context: _Context, x: Any, *, function: Callable[[_Context], None]) -> Any:
    function(context)
    return [x]


# Planning needs a lowering rule's context.
_with_context_p = Primitive("shoal_with_context")
_with_context_p.def_abstract_eval(lambda x, **_: x)
mlir.register_lowering(_with_context_p, _call_with_context)
