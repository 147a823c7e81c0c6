"""Turns a native kernel into a JAX primitive that every transformation understands."""

from shoal._ops.formula import Formula
from shoal._ops.kernel import Kernel, Workload
from shoal._ops.operation import Operation
from shoal._ops.signature import Signature

__all__ = ["Formula", "Kernel", "Operation", "Signature", "Workload"]
