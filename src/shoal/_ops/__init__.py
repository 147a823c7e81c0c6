"""Turns a native kernel into a JAX primitive that every transformation understands."""

from shoal._ops.operation import Operation
from shoal._ops.signature import Signature

__all__ = ["Operation", "Signature"]
