"""Custom calls that stand for something else, in a module that is read and never compiled."""

from collections.abc import Mapping, Sequence
from typing import Any

from jax.extend.mlir import ir
from jax.extend.mlir.dialects import stablehlo
from jax.interpreters import mlir

TARGET = "shoal.mark"
Mark = tuple[str, Mapping[str, Any]]
"""An operation's name and attributes. The call's `backend_config` is its place in a list."""


def emit_mark(marks: list[Mark], mark: Mark, values: Sequence[Any], results: Sequence[Any]) -> Any:
    """`results` are abstract values."""
    marks.append(mark)
    types = [ir.RankedTensorType.get(x.shape, mlir.dtype_to_ir_type(x.dtype)) for x in results]
    place = ir.StringAttr.get(str(len(marks) - 1))
    return stablehlo.CustomCallOp(types, values, TARGET, backend_config=place).results
