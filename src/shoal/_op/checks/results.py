"""Checks of what one call leaves in memory."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Jaxpr, jaxprs_in_params

from shoal._codegen.dtypes import is_inexact
from shoal._codegen.instance import Instance
from shoal._op.checks.derivatives import rule_calls
from shoal._op.checks.trial import HostArrays, NotApplicableError, Trial, require_all, widen
from shoal._op.derivatives import LinearMap
from shoal._op.primitive import KernelPrimitive
from shoal._primitive.primitive import BatchedPrimitive
from shoal.kernels._kernel import Kernel
from shoal.kernels._numpy import NumPy


def are_written(trial: Trial) -> None:
    """Runs twice, into donated memory with different contents. Those must not show through."""
    if isinstance(trial.kernel, NumPy):
        raise NotApplicableError("a NumPy function returns its results")
    op, instance = trial.op, trial.instance
    fresh = {i: x for i, x in enumerate(instance.results) if not x.has_start}
    if not fresh:
        raise NotApplicableError("every result is a sum, or starts as an operand")

    def overwrite(_: object, *operands: jax.Array) -> Any:
        results = op._primitive(*operands, writes_in_place=True, **trial.params)
        return [results[i] for i in fresh]

    into = jax.jit(overwrite, donate_argnums=0, keep_unused=True)

    def run(is_poisoned: bool) -> HostArrays:
        contents = [
            jnp.full((*instance.batch, *x.core), np.nan if is_inexact(x.dtype) else 1, x.dtype)
            if is_poisoned
            else jnp.zeros((*instance.batch, *x.core), x.dtype)
            for x in fresh.values()
        ]
        return trial.run(lambda *operands: into(contents, *operands))

    for i, x, y in zip(fresh, run(True), run(False), strict=True):
        is_written = np.isnan(widen(x)) == np.isnan(widen(y)) if is_inexact(x.dtype) else x == y
        require_all(is_written, f"result {i} is left unwritten, or read before it is written,")


def leave_operands_alone(trial: Trial) -> None:
    def operands_after_call(*operands: jax.Array) -> Sequence[jax.Array]:
        jax.block_until_ready(trial.call(*operands))
        return operands

    for i, (x, y) in enumerate(zip(trial.run(operands_after_call), trial.operands, strict=True)):
        if x.tobytes() != y.tobytes():
            raise AssertionError(f"the kernel writes to operand {i}")


def match_reference(trial: Trial) -> None:
    if trial.reference is None or trial.reference is trial.kernel:
        raise NotApplicableError("there is no other function to compare with; pass reference=")
    expected = trial.reference._run(trial.instance, [x.copy() for x in trial.operands])
    found = trial.run()
    shaped = [y.reshape(x.shape) for x, y in zip(found, expected, strict=True)]
    trial.compare(found, shaped, "the reference")


def match_other_platform(trial: Trial) -> None:
    if trial.peer is None:
        raise NotApplicableError("it is the first platform, with which any others are compared")
    trial.compare(trial.run(), trial.peer.run(), f"that on {trial.peer.platform}")


def compile_for(architecture: str, trial: Trial) -> None:
    if not architecture.startswith(("sm_", "gfx")):
        raise ValueError(f'compile_for takes names like "sm_90" or "gfx942", got {architecture!r}')
    platform = "cuda" if architecture.startswith("sm_") else "rocm"
    calls = list_calls(trial, platform)
    compiled = [kernel._compile(instance, architecture) for kernel, instance in calls]
    if not any(compiled):
        raise NotApplicableError(f"Shoal compiles no kernel of it for {platform}")


def list_calls(trial: Trial, platform: str) -> list[tuple[Kernel, Instance]]:
    """Of the operation's kernel, and of its rules'."""
    programs = [jax.make_jaxpr(x)(*trial.operands) for x in (trial.call, *rule_calls(trial))]
    return [call for program in programs for call in _find_calls(program.jaxpr, platform)]


def _find_calls(program: Jaxpr, platform: str) -> Iterator[tuple[Kernel, Instance]]:
    for equation in program.eqns:
        owner = BatchedPrimitive.owner_of(equation.primitive)
        operands = [x.aval for x in equation.invars]
        inner = list(jaxprs_in_params(equation.params))
        if isinstance(owner, KernelPrimitive) and (kernel := owner.kernel_for(platform)):
            yield kernel, owner.instance(platform, operands, **equation.params)
        elif isinstance(owner, LinearMap):
            inner = [
                jax.make_jaxpr(partial(owner.push_forward, **equation.params))(*operands).jaxpr
            ]
        for each in inner:
            yield from _find_calls(each, platform)
