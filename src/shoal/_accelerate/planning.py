"""Chooses the form in which to lower each call intercepted from JAX, from the whole program.

The program is not rewritten. Every form of a call gives the same results, to rounding, so a wrong
choice costs only speed.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from contextvars import ContextVar
from functools import cache, partial
from typing import Any

from jax.extend.core import Jaxpr
from jax.interpreters import mlir

from _shoal_jax_plugin.targets import PLATFORMS
from shoal import _compat
from shoal._accelerate import rows, splitting
from shoal._accelerate.redirect import can_redirect, redirect
from shoal._accelerate.uses import group_by_matrix
from shoal._primitive import routing
from shoal._primitive.primitive import Arrays, lower_function

# The calls that are not to be lowered as they are, by `_key`.
_Plan = dict[Hashable, Callable[..., Arrays]]

_PRIMITIVES = splitting.PRIMITIVES | rows.PRIMITIVES

# Gives the plan, for a platform, of the program that is being lowered.
_find_plan: ContextVar[Callable[[str], _Plan]] = ContextVar("find_plan", default=lambda _: {})


def install(is_on: Callable[[], bool]) -> dict[str, bool]:
    """Returns whether each name is as expected."""
    lower_program = _compat.find(_compat.LOWER_PROGRAM)
    if not can_redirect(lower_program):
        return {_compat.LOWER_PROGRAM: False}
    redirect(lower_program, partial(_lower_program, is_on))
    for primitive in _PRIMITIVES:
        for platform in PLATFORMS:
            mlir.register_lowering(primitive, partial(_lower, primitive, platform), platform)
    return {_compat.LOWER_PROGRAM: True}


def _lower_program(
    is_on: Callable[[], bool], original: Callable[..., Any], /, *args: Any, **kwargs: Any
) -> Any:
    """The plan is made when a rule first asks, so other programs do not pay for it."""
    jaxpr = _compat.find_program(args) if is_on() else None
    token = _find_plan.set(cache(partial(_make_plan, jaxpr)))
    try:
        return original(*args, **kwargs)
    finally:
        _find_plan.reset(token)


def _make_plan(jaxpr: Jaxpr | None, platform: str) -> _Plan:
    if jaxpr is None:
        return {}
    # On a GPU, XLA leaves every call in its loop, JAX's too.
    hoists = platform == "cpu"
    return {
        _key(use.primitive, use.avals, use.params): form
        for uses in group_by_matrix(jaxpr, _PRIMITIVES | splitting.FACTORIZATIONS, hoists=hoists)
        for use in uses
        if (form := rows.find_form(use, platform) or splitting.find_form(use, uses, platform))
    }


def _key(primitive: Any, avals: Sequence[Any], params: Mapping[str, Any]) -> Hashable:
    """A rule cannot tell such calls apart, since JAX lowers one of them and reuses the result."""
    return primitive, *((each.shape, each.dtype) for each in avals), *sorted(params.items())


def _lower(
    primitive: Any,
    platform: str,
    context: _compat.LoweringRuleContext,
    *values: Any,
    **params: Any,
) -> Any:
    plan = _find_plan.get()(platform) if params["intercepted"] else {}
    form = plan.get(_key(primitive, context.avals_in, params))
    if form is None:
        return primitive.owner._lower(platform, context, *values, **params)
    del params["intercepted"]
    with routing.intercepting():
        return lower_function(partial(form, **params), context, values)
