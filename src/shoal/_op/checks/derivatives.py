"""Checks of derivative rules against central differences, one operand at a time."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from shoal._codegen.dtypes import is_inexact
from shoal._op.checks.trial import (
    HostArrays,
    NotApplicableError,
    Trial,
    default_tolerance,
    require_all,
    size_of_items,
    widen,
)
from shoal._op.derivatives import MissingRuleError

_ITEMS = 16
_WIDER = {
    "bfloat16": "float32",
    "float16": "float32",
    "float32": "float64",
    "complex64": "complex128",
}


@dataclass(frozen=True)
class _Probe:
    """The floating-point results as a function of one operand, along one direction."""

    operand: int
    function: Callable[[jax.Array], list[jax.Array]]
    point: Any
    direction: Any
    slopes: HostArrays
    allowances: HostArrays
    """How far a right derivative may be from each slope."""


def forward_rule(trial: Trial) -> None:
    rules = trial.op._rules
    if rules is None or rules.forward is None:
        raise NotApplicableError("it has no forward rule")
    found = trial.run(lambda *operands: jax.vjp(trial.call, *operands)[0])
    trial.compare(found, trial.run(), "that of the operation itself")


def forward_mode(trial: Trial) -> None:
    with _probing(trial) as probes:
        for probe in probes:
            _, tangents = jax.jvp(probe.function, (probe.point,), (probe.direction,))
            parts = zip(map(widen, tangents), probe.slopes, probe.allowances, strict=True)
            for i, (found, slope, allowance) in enumerate(parts):
                fault = f"tangent {i} along operand {probe.operand} differs from finite differences"
                require_all(_is_within(found, slope, allowance), fault, found, slope)


def reverse_mode(trial: Trial) -> None:
    """For each item, the cotangent's product with a direction is the same on both sides."""
    random = np.random.default_rng(1)
    with _probing(trial) as probes:
        for probe in probes:
            results, pull_back = jax.vjp(probe.function, probe.point)
            weights = [_normal_like(random, x).astype(x.dtype) for x in results]
            found = _product([pull_back(weights)[0]], [probe.direction])
            expected = _product(weights, probe.slopes)
            allowance = _product([np.abs(widen(x)) for x in weights], probe.allowances)
            fault = f"the cotangent of operand {probe.operand} differs from finite differences"
            require_all(_is_within(found, expected, allowance), fault, found, expected)


def rule_calls(trial: Trial) -> list[Callable[..., Any]]:
    """Functions of the operands that between them call every rule."""
    rules, operands = trial.op._rules, _differentiable(trial)
    if rules is None or not operands:
        return []
    function = _of_one_operand(trial, trial.call, operands[0])

    def push_forward(*points: jax.Array) -> Any:
        return jax.jvp(function, (points[operands[0]],), (points[operands[0]],))

    def pull_back(*points: jax.Array) -> Any:
        results, transposed = jax.vjp(function, points[operands[0]])
        return transposed(results)

    return [push_forward] * bool(rules.jvp) + [pull_back] * bool(rules.backward)


@contextmanager
def _probing(trial: Trial) -> Iterator[Iterator[_Probe]]:
    """In the widest type that the operation takes, where differences say most."""
    if trial.op._rules is None:
        raise NotApplicableError("it has no derivative rules")
    spread = trial.spread(_ITEMS)
    declaration, dtype = trial.op._declaration, trial.instance.dtype
    while dtype is not None and _WIDER.get(dtype.name) in [x.name for x in declaration.dtypes]:
        dtype = np.dtype(_WIDER[dtype.name])
    dtypes = declaration.array_dtypes(dtype)
    wide = spread.with_operands(
        [x.astype(to) for x, to in zip(spread.operands, dtypes, strict=False)]
    )
    is_wide = any(jax.dtypes.canonicalize_dtype(x) != x for x in dtypes)
    with jax.enable_x64(True) if is_wide else nullcontext():
        try:
            yield (_probe(wide, operand) for operand in _differentiable(wide))
        except MissingRuleError as error:
            raise NotApplicableError(str(error)) from None


def _probe(trial: Trial, operand: int) -> _Probe:
    point, function = trial.operands[operand], _of_one_operand(trial, trial.call_apart, operand)
    dtypes = [x.dtype for x in trial.instance.arrays if is_inexact(x.dtype)]
    coarsest = max(dtypes, key=lambda dtype: float(jnp.finfo(dtype).eps))
    eps = float(jnp.finfo(coarsest).eps)
    step = eps ** (1 / 3)
    # Relative to each entry, so that no step crosses zero.
    scale = np.where(point == 0, size_of_items(widen(point), 1), np.abs(widen(point)))
    direction = _normal_like(np.random.default_rng(operand), point) * np.where(scale, scale, 1)
    direction = direction.astype(point.dtype)

    def at(steps: int) -> HostArrays:
        moved = (widen(point) + steps * step * widen(direction)).astype(point.dtype)
        return list(map(widen, function(jnp.asarray(moved))))

    slopes, allowances = [], []
    tolerance = default_tolerance(coarsest) if trial.tolerance is None else trial.tolerance
    for far_left, left, right, far_right in zip(*map(at, (-2, -1, 1, 2)), strict=True):
        with np.errstate(invalid="ignore"):
            slope, coarse = (right - left) / (2 * step), (far_right - far_left) / (4 * step)
            truncation = np.abs(slope - coarse)
        rounding = 8 * eps / step * size_of_items(right, 1)
        slopes.append(slope)
        allowances.append(
            2 * truncation + rounding + max(tolerance, step) * size_of_items(slope, 1)
        )
    return _Probe(operand, function, jnp.asarray(point), jnp.asarray(direction), slopes, allowances)


def _differentiable(trial: Trial) -> list[int]:
    if not any(is_inexact(x.dtype) for x in trial.instance.results):
        return []
    return [i for i, x in enumerate(trial.operands) if is_inexact(x.dtype)]


def _of_one_operand(
    trial: Trial, call: Callable[..., list[jax.Array]], operand: int
) -> Callable[[jax.Array], list[jax.Array]]:
    def function(value: jax.Array) -> list[jax.Array]:
        operands = [value if i == operand else x for i, x in enumerate(trial.operands)]
        return [x for x in call(*operands) if is_inexact(x.dtype)]

    return function


def _normal_like(random: np.random.Generator, like: Any) -> Any:
    real, imaginary = random.standard_normal((2, *like.shape))
    return real + 1j * imaginary if like.dtype.kind == "c" else real


def _product(left: Any, right: Any) -> Any:
    """For each item, as JAX pairs a cotangent with a tangent: with no conjugate."""
    pairs = zip(left, right, strict=True)
    return sum((widen(x) * widen(y)).real.reshape(len(x), -1).sum(axis=1) for x, y in pairs)


def _is_within(found: Any, expected: Any, allowance: Any) -> Any:
    is_known = np.isfinite(expected) & np.isfinite(allowance)
    if not np.any(is_known):
        raise NotApplicableError("the results are not finite around these operands")
    with np.errstate(invalid="ignore"):
        return (np.abs(found - expected) <= allowance) | ~is_known
