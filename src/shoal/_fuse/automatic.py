"""Fuses the loops and jitted functions that `vmap` meets, while the switch is fusing.

Their `vmap` rules get the jaxpr of one item. If lowering then leaves it to JAX, JAX's own rule goes
inside, and meets its parts.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from pathlib import Path
from typing import Any

import jax
from jax import Array
from jax.extend.core import Primitive, jaxprs_in_params, primitives
from jax.interpreters import batching

from shoal import _compat
from shoal._accelerate import state
from shoal._accelerate.primitives import TRANSLATIONS
from shoal._codegen.dtypes import SPELLINGS
from shoal._fuse.function import bind_fused, is_key
from shoal._primitive import Operation
from shoal._primitive.primitive import Arrays

Axes = Sequence[int | None]

_CONTROL = primitives.scan_p, primitives.while_p, primitives.cond_p
_JAX_FOLDER = f"{Path(jax.__file__).parent}/"

# Whether the next rule is for the very operation that has been left to JAX.
_is_left = ContextVar("is_left", default=False)


def install() -> dict[str, bool]:
    """Returns whether each rule is as expected."""
    rules, holding = batching.fancy_primitive_batchers, {}
    solvers = [*map(_compat.find, TRANSLATIONS), *(x.primitive for x in Operation.instances())]
    for primitive in primitives.scan_p, primitives.while_p, primitives.jit_p:
        holding[f"the vmap rule of {primitive}"] = primitive in rules
        if primitive in rules:
            rules[primitive] = partial(_batch, primitive, rules[primitive], {*_CONTROL, *solvers})
    return holding


def _batch(
    primitive: Primitive,
    original: Callable[..., tuple[Arrays, Axes]],
    gaining: set[Primitive],
    axis: Any,
    operands: Arrays,
    axes: Axes,
    /,
    **params: Any,
) -> tuple[Arrays, Axes]:
    if _is_left.get() or not state.is_fusing():
        with _leaving(False):
            return original(axis, operands, axes, **params)
    jaxprs = [*jaxprs_in_params(params)]
    is_worth = primitive is not primitives.jit_p or _is_users(jaxprs[0], gaining)
    if not (is_worth and _is_plain(axis, operands, axes, jaxprs)):
        return original(axis, operands, axes, **params)

    # A result must be mapped only if JAX's is: `out_axes=None` and `custom_vmap` can tell.
    jaxs_axes: list[int | None] = []
    with state.without_fusing():
        jax.eval_shape(lambda *x: jaxs_axes.extend(original(axis, x, axes, **params)[1]), *operands)

    def item(*given: Array) -> Arrays:
        return [*primitive.bind(*given, **params)]

    item.__name__ = params.get("name", primitive.name)
    with _leaving(True):  # in case it cannot be bound
        results = jax.vmap(partial(bind_fused, item, partial(_leaving, True)), (*axes,))(*operands)
    pairs = [*zip(results, jaxs_axes, strict=True)]
    return [x[0] if i is None else x for x, i in pairs], [i if i is None else 0 for _, i in pairs]


@contextmanager
def _leaving(is_left: bool) -> Iterator[None]:
    token = _is_left.set(is_left)
    try:
        yield
    finally:
        _is_left.reset(token)


def _is_users(jaxpr: Any, gaining: set[Primitive]) -> bool:
    """Whether a jitted function has more than XLA fuses, and is not one of JAX's own."""

    def can_gain(inner: Any) -> bool:
        return any(
            each.primitive in gaining or any(map(can_gain, jaxprs_in_params(each.params)))
            for each in inner.eqns
        )

    return _JAX_FOLDER not in str(jaxpr.debug_info.func_src_info) and can_gain(jaxpr)


def _is_plain(axis: Any, operands: Arrays, axes: Axes, jaxprs: Sequence[Any]) -> bool:
    """Whether it means the same for a batch as for each item, and nobody is looking inside."""
    is_debugging = jax.debug_nans.value or jax.debug_infs.value
    is_mapped = any(i is not None for i in axes) and isinstance(axis.size, int) and axis.size > 0
    if is_debugging or not is_mapped or axis.spmd_name or any(x.effects for x in jaxprs):
        return False
    avals = [*map(jax.typeof, operands), *(x.aval for each in jaxprs for x in each.outvars)]
    return all(
        isinstance(x, jax.core.ShapedArray)
        and (is_key(x) or x.dtype.name in SPELLINGS)
        and all(isinstance(n, int) for n in x.shape)
        for x in avals
    )
