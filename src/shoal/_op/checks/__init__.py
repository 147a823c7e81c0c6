"""`shoal.check`: tests an operation as a careful author would."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import jax

from _shoal_jax_plugin.targets import PLATFORMS
from shoal._op.checks import bounds, derivatives, results, transformations
from shoal._op.checks.trial import NotApplicableError, Trial
from shoal._op.op import Op
from shoal.kernels._numpy import NumPy

_CHECKS: dict[str, Callable[[Trial], None]] = {
    "bounds": bounds.are_kept,
    "written": results.are_written,
    "operands": results.leave_operands_alone,
    "reference": results.match_reference,
    "platforms": results.match_other_platform,
    "jit": transformations.under_jit,
    "vmap": transformations.under_vmap,
    "sums": transformations.sum_their_terms,
    "sharding": transformations.under_sharding,
    "forward": derivatives.forward_rule,
    "jvp": derivatives.forward_mode,
    "vjp": derivatives.reverse_mode,
}


@dataclass(frozen=True)
class Report:
    """Each check is named with its platform or architecture, as in "cpu vmap"."""

    passed: list[str] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)
    """With the reason."""

    def __str__(self) -> str:
        skipped = [f"skipped {name}: {reason}" for name, reason in self.skipped.items()]
        return "\n".join([f"passed: {', '.join(self.passed) or 'none'}", *skipped])


def check(
    op: Op,
    /,
    *operands: Any,
    attributes: Mapping[str, Any] | None = None,
    reference: Callable[..., Any] | None = None,
    tolerance: float | None = None,
    compile_for: Sequence[str] = (),
) -> Report:
    """Tests an operation on every platform that has a device and a kernel.

    Args:
        op: The operation.
        operands: Typical input, at which it is smooth. A batch of different items tests most.
        attributes: Those of the call.
        reference: A function as for `shoal.kernels.NumPy`. By default, the operation's own.
        tolerance: How far results may differ, relative to their size. The default suits the type
            and a well-conditioned problem.
        compile_for: GPU architectures, such as "sm_90" or "gfx942", for which the kernels of the
            operation and of its rules must also compile. They need not be here.

    Returns:
        What passed, and what was skipped and why.

    Raises:
        AssertionError: With every check that failed.
    """
    if not isinstance(op, Op):
        raise TypeError(f"shoal.check needs a shoal.Op, got {type(op).__name__}")
    architectures = [compile_for] if isinstance(compile_for, str) else compile_for
    python_kernel = op._primitive.python_kernel if reference is None else NumPy(reference)
    trial = Trial.of(op, operands, attributes or {}, python_kernel, tolerance)

    report, failures = Report(), []
    for name, run in _list_checks(trial, architectures):
        try:
            run()
        except NotApplicableError as reason:
            report.skipped[name] = str(reason)
        except AssertionError as failure:
            failures.append(f"FAILED {name}: {failure}")
            if isinstance(failure, bounds.OutOfBoundsError):
                break
        else:
            report.passed.append(name)
    if failures:
        raise AssertionError("\n".join([f"{op.__name__} fails its check", *failures, str(report)]))
    if not report.passed:
        raise ValueError(f"no device here can run {op.__name__}. Name a GPU with compile_for.")
    return report


def _list_checks(
    trial: Trial, architectures: Sequence[str]
) -> Iterator[tuple[str, Callable[[], None]]]:
    first = None
    for platform in PLATFORMS:
        try:
            devices = jax.local_devices(backend=platform)
        except RuntimeError:
            continue
        if trial.op._primitive.kernel_for(platform) is None:
            yield platform, partial(_skip, "it has no kernel there")
            continue
        here = replace(trial, platform=platform, devices=devices, peer=first)
        first = first or here
        for name, run in _CHECKS.items():
            yield f"{platform} {name}", partial(_run_on_device, run, here)
    for architecture in architectures:
        yield f"{architecture} compile", partial(results.compile_for, architecture, trial)


def _run_on_device(run: Callable[[Trial], None], trial: Trial) -> None:
    with jax.default_device(trial.devices[0]):
        run(trial)


def _skip(reason: str) -> None:
    raise NotApplicableError(reason)
