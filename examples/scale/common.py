"""c = a (b + 1), whose forward kernel saves b + 1. The files beside this give it in each form."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

import shoal


def declare(kernels_for: Callable[[str], list[Any]]) -> shoal.Op:
    """`kernels_for` takes the name of an operation."""

    def operation(name: str, signature: str) -> shoal.Op:
        return shoal.Op(name, signature, *kernels_for(name), dtypes=["float32"])

    scale = operation("scale", "(),()->()")
    scale.define_derivatives(
        forward=operation("scale_forward", "(),()->(),()"),
        keep=[0],
        backward=operation("scale_backward", "(),(),()->(),()"),
    )
    return scale


def demonstrate(scale: shoal.Op, *, needs_gpu: bool = False) -> None:
    a, b = np.random.default_rng(0).standard_normal((2, 1000), np.float32)
    is_runnable = not needs_gpu or jax.default_backend() == "gpu"
    compile_for = [] if is_runnable else ["sm_90"]
    print(shoal.check(scale, a, b, reference=lambda a, b: a * (b + 1), compile_for=compile_for))
    if is_runnable:
        value, gradients = jax.value_and_grad(scale, (0, 1))(2.0, 3.0)
        print(f"scale(2, 3) = {value}, with gradients {gradients[0]} and {gradients[1]}")
