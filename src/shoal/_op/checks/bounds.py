"""The check that a kernel stays inside its arrays. See shoal/op/bounds.h."""

import re
from collections.abc import Callable
from contextvars import copy_context
from typing import Any

import jax

from shoal._op.checks.derivatives import rule_calls
from shoal._op.checks.results import list_calls
from shoal._op.checks.trial import HostArrays, NotApplicableError, Trial
from shoal._op.op import checking_bounds
from shoal.kernels._cpp import Cpp


class OutOfBoundsError(AssertionError):
    """After this, running the kernel unguarded could spoil the process."""


def are_kept(trial: Trial) -> None:
    if trial.platform != "cpu" or not isinstance(trial.kernel, Cpp):
        raise NotApplicableError("it needs a Cpp kernel on the CPU")

    def run_guarded(function: Callable[..., Any]) -> HostArrays:
        checking_bounds.set(True)
        return trial.run(function)

    try:
        guarded, *_ = [copy_context().run(run_guarded, x) for x in (trial.call, *rule_calls(trial))]
    # JAX raises the second from a function that it has run before.
    except (jax.errors.JaxRuntimeError, ValueError) as error:
        if match := re.search(r"shoal (\w+): the kernel threw: out of bounds: (.*)", str(error)):
            raise OutOfBoundsError(_explain(trial, match[1], match[2])) from None
        raise
    try:
        trial.compare(guarded, trial.run(), "that with nothing around its arrays")
    except AssertionError as failure:
        raise AssertionError(
            f"it reads outside an array, or memory that it has not written: {failure}"
        ) from None


def _explain(trial: Trial, name: str, fault: str) -> str:
    for kernel, instance in list_calls(trial, "cpu"):
        if instance.name == name and isinstance(kernel, Cpp):
            return f"{name}: {kernel._source.translate(fault, kernel._source.current())}"
    return f"{name}: {fault}"
