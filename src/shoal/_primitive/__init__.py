"""Turns a native kernel into a JAX primitive that every transformation understands."""

from shoal._primitive.formula import Formula
from shoal._primitive.operation import Operation
from shoal._primitive.primitive import Arrays, Jvp, Tangents
from shoal._primitive.signature import Signature
from shoal._primitive.target import Target, Workload

__all__ = ["Arrays", "Formula", "Jvp", "Operation", "Signature", "Tangents", "Target", "Workload"]
