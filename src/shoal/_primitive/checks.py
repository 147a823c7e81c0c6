"""What `checkify` finds in an operation.

JAX has no public way to add a rule. Where one of its private names has moved, it finds nothing.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
from jax.extend.core import Primitive

from shoal import _compat
from shoal._primitive.operation import Operation
from shoal._primitive.primitive import Arrays

_FOUND = [_compat.find(name) for name in _compat.CHECKIFY]
_rules, _check_for_nan, _check_program, _USER_CHECKS = _FOUND

HOLDING = {name: found is not None for name, found in zip(_compat.CHECKIFY, _FOUND, strict=True)}
"""Whether each name is as expected."""


def define_checks() -> None:
    for operation in Operation.instances():
        define_check(operation)


def define_check(operation: Operation, in_jax: Callable[..., Arrays] | None = None) -> None:
    """A NaN among the results is an error, unless the caller has asked for the status.

    An intercepted call must have the errors of JAX's solver and no others. `in_jax` is that solver,
    for the operation's arguments. Without it, JAX's has no errors.
    """
    if all(HOLDING.values()):
        _rules[operation.primitive] = partial(_check, operation, in_jax)


def check_as(primitive: Primitive, in_jax: Callable[..., Any]) -> None:
    """Gives a primitive the errors of a function of its operands and parameters."""

    def check(*arguments: Any, **params: Any) -> Any:
        start = 1 + next(i for i, x in enumerate(arguments) if isinstance(x, frozenset | set))
        (*context, error, enabled), operands = arguments[:start], arguments[start:]
        if not enabled - _USER_CHECKS:
            return error, primitive.bind(*operands, **params)
        program = jax.make_jaxpr(partial(in_jax, **params))(*operands)
        return _check_program(*context, program, enabled, error, *operands)

    if all(HOLDING.values()):
        _rules[primitive] = check


def _check(
    operation: Operation,
    in_jax: Callable[..., Arrays] | None,
    *arguments: Any,
    intercepted: bool,
    **params: Any,
) -> Any:
    count = len(operation.signature.operands)
    # Rules take a context first from JAX 0.11.
    (*context, error, enabled), operands = arguments[:-count], arguments[-count:]
    if intercepted and in_jax and enabled - _USER_CHECKS:
        program = jax.make_jaxpr(partial(in_jax, **params))(*operands)
        return _check_program(*context, program, enabled, error, *operands)
    if params.get("status") or (intercepted and operation.is_solver):
        return error, operation(*operands, intercepted=intercepted, **params)
    return _check_for_nan(operation.primitive, *arguments, intercepted=intercepted, **params)
