"""Turns a native kernel into a JAX primitive that every transformation understands."""

from shoal._primitive.formula import Formula
from shoal._primitive.kernel import Kernel, Workload
from shoal._primitive.operation import Operation
from shoal._primitive.signature import Signature

__all__ = ["Formula", "Kernel", "Operation", "Signature", "Workload"]
