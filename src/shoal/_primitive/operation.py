"""A primitive that runs one of Shoal's own kernels, or JAX's operations where that is better."""

import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.core import ShapedArray
from jax.interpreters import ad

from shoal import _compat
from shoal._primitive import routing
from shoal._primitive.custom_call import custom_call
from shoal._primitive.folding import Folding
from shoal._primitive.primitive import Arrays, BatchedPrimitive, broadcast_batch, lower_function
from shoal._primitive.signature import Shape
from shoal._primitive.target import Target, Workload


@dataclass(eq=False)
class Operation(BatchedPrimitive):
    fallback: Callable[..., Arrays]
    """The operation in JAX, for where there is no kernel. Its operands' batches are equal."""
    kernel: Target | None = None
    has_columns: bool = False
    """Whether each column of the first result depends on that column alone of the last operand.

    If so, the keyword argument `by_rows=True` gives the kernel both of them transposed.
    """

    derive_sizes: Callable[..., Mapping[str, Any]] = lambda *_: {}
    """The sizes that only results have, from the others and the keyword arguments."""
    is_pullback: bool = False
    """Whether its kernel only joins the steps of a derivative rule, which are its fallback."""

    @property
    def is_solver(self) -> bool:
        """Whether it is one step for whatever analyses a program, as a factorization is."""
        return self.kernel is not None and not self.is_pullback

    def __call__(self, *operands: jax.Array, **params: Any) -> Arrays:
        params.setdefault("intercepted", routing.is_intercepted())
        return super().__call__(*operands, **params)

    def define_jvp(self, rule: Callable[..., Any]) -> None:
        def jvp(*arguments: Any, intercepted: bool, **params: Any) -> Any:
            with routing.intercepting(intercepted):
                return rule(*arguments, **params)

        super().define_jvp(jvp)

    def define_transpose(self, rule: Callable[..., Any]) -> None:
        """`rule(cotangent, *operands, **params)` pulls back the first result's cotangent."""

        def transpose(
            cotangents: Sequence[Any], *operands: Any, intercepted: bool, **params: Any
        ) -> Any:
            if isinstance(cotangents[0], ad.Zero):
                return [None] * len(operands)
            with routing.intercepting(intercepted):
                return rule(cotangents[0], *operands, **params)

        ad.primitive_transposes[self.primitive] = transpose

    def find_limit(self, shapes: Sequence[Shape]) -> str | None:
        """The limit of its kernel that these operands exceed, if any."""
        return self.kernel.find_limit(self.signature.sizes(shapes)) if self.kernel else None

    def reason_to_decline(
        self,
        platform: str | None,
        context: _compat.LoweringRuleContext,
        shapes: Sequence[Shape],
        intercepted: bool,
    ) -> str | None:
        """Why a call that is being lowered must use the fallback, if it must.

        A call intercepted from JAX must also leave the program as portable.
        """
        if self.kernel is None or platform is None:
            return "there is no kernel for this platform"
        if limit := self.find_limit(shapes):
            return limit
        if _compat.is_exporting(context):
            # The exporter allows targets by name, and knows only those that it asked for.
            is_allowed = self.kernel.is_exportable(self.signature.sizes(shapes)) and not intercepted
            return None if is_allowed else "the program is being exported"

        devices = _compat.count_automatic_devices(context)
        batch, workload = self._workload(platform, context, shapes)
        if intercepted and self.has_columns and 1 < devices > math.prod(batch):
            return "only JAX can split one matrix's right-hand sides among devices"
        if self.kernel.yields_to_jax(workload, intercepted):
            return "JAX has measured faster at this shape"
        return None

    def reason_kernel_is_missing(
        self, platform: str, context: _compat.LoweringRuleContext, params: Mapping[str, Any]
    ) -> str | None:
        """For a call intercepted from JAX, which must not fail where JAX would not."""
        if self.kernel is None:
            return None
        avals: Sequence[Any] = context.avals_in
        _, workload = self._workload(platform, context, [aval.shape for aval in avals])
        if error := self.kernel.find_build_error(workload, self.kernel.pick_attributes(params)):
            _warn_once(platform, self.name, error)
            return "the kernel cannot be built for this device"
        return None

    def as_stored(self, operands: Sequence[Any], params: Mapping[str, Any]) -> tuple[Any, ...]:
        """As the kernel gets them. The compiler cancels a transpose against the caller's own."""
        stored = list(operands)
        for name, place in ("by_rows", -1), ("transpose_a", 0), ("transpose_b", 1):
            if params.get(name):
                stored[place] = stored[place].mT
        return tuple(stored)

    def _sizes(self, shapes: Sequence[Shape], params: Mapping[str, Any]) -> Mapping[str, Any]:
        sizes = self.signature.sizes(shapes)
        return {**sizes, **self.derive_sizes(sizes, params)}

    def _workload(
        self, platform: str, context: _compat.LoweringRuleContext, shapes: Sequence[Shape]
    ) -> tuple[Shape, Workload]:
        """The kernel's whole batch, and one device's part of the call."""
        devices = _compat.count_automatic_devices(context)
        sizes, batches = self.signature.sizes(shapes), self.signature.batches(shapes)
        batch = jnp.broadcast_shapes(*batches)
        if self.has_columns:
            folding = Folding(batch, batches[:-1], devices)
            batch = folding.batch
            sizes[str(self.signature.operands[-1][-1])] *= folding.count
        avals: Sequence[Any] = context.avals_in
        share = (math.prod(batch) + devices - 1) // devices
        return batch, Workload(
            platform, avals[0].dtype, share, sizes, _compat.is_exporting(context)
        )

    def _lower(
        self,
        platform: str | None,
        context: _compat.LoweringRuleContext,
        *values: Any,
        intercepted: bool,
        **params: Any,
    ) -> Any:
        avals: Sequence[Any] = context.avals_in
        shapes = [aval.shape for aval in avals]
        reason = self.reason_to_decline(platform, context, shapes, intercepted)
        if intercepted and platform and not reason:
            reason = self.reason_kernel_is_missing(platform, context, params)
        call = routing.Call.of(self.name, avals, reason)
        is_one_call = self.is_solver or (self.is_pullback and not reason)
        if is_one_call and (results := routing.emit_placeholder(call, context, values)):
            return results
        run = self.fallback
        if self.kernel and platform and not reason:
            workload = self._workload(platform, context, shapes)[1]
            workspace = self.kernel.workspace_bytes(workload, self.kernel.pick_attributes(params))
            run = partial(self._call_kernel, self.kernel, workspace)
        devices = _compat.count_automatic_devices(context)
        evaluate = partial(self._evaluate, run, devices, **params)
        with routing.intercepting(intercepted):
            return lower_function(evaluate, context, values)

    def _evaluate(
        self, run: Callable[..., Arrays], devices: int, *operands: jax.Array, **params: Any
    ) -> Arrays:
        """`run` needs operands whose batches are equal."""
        run = partial(run, **params)
        batches = self.signature.batches([x.shape for x in operands])
        batch = jnp.broadcast_shapes(*batches)
        folding = Folding(batch, batches[:-1], devices, params.get("by_rows", False))
        if not self.has_columns or folding.is_trivial:
            return run(*(broadcast_batch(x, batch) for x in operands))
        *sharers, columns = operands
        solution, *others = run(
            *map(folding.share, sharers),
            folding.fold(broadcast_batch(columns, batch)),
        )
        return [folding.unfold(solution, columns.shape[-1]), *map(folding.repeat, others)]

    def _call_kernel(
        self, kernel: Target, workspace_bytes: int, *operands: jax.Array, **params: Any
    ) -> Arrays:
        by_rows = params.get("by_rows", False)
        results = [ShapedArray(*kind) for kind in self._result_types(operands, **params)]
        count = len(results)
        operands = self.as_stored(operands, params)
        if by_rows:
            results[0] = ShapedArray(operands[-1].shape, results[0].dtype)
        batch = results[0].shape[: results[0].ndim - len(self.signature.results[0])]
        if workspace_bytes:
            # Only an array that has the batch dimensions can be split among devices.
            results.append(ShapedArray((*batch, workspace_bytes), np.dtype(np.uint8)))
        attributes = {name: np.int32(params[name]) for name in kernel.attributes}
        # Tells a GPU's handler that `custom_call` has put barriers around it.
        attributes["isolated"] = np.int32(1)
        outputs = custom_call(kernel.name, batch, operands, results, attributes)
        return [outputs[0].mT if by_rows else outputs[0], *outputs[1:count]]


_warned_platforms: set[str] = set()


def _warn_once(platform: str, name: str, error: str) -> None:
    if platform not in _warned_platforms:
        _warned_platforms.add(platform)
        warnings.warn(
            f"Shoal cannot build its {name} kernel for this {platform} device. It leaves that "
            f"call to JAX, and without further warning any other like it. {error}",
            RuntimeWarning,
            stacklevel=1,
        )
