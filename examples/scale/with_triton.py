"""Triton kernels. Needs `pip install "jax-shoal[triton]"`."""
# Triton reads a kernel's annotations as its own types.
# ruff: noqa: ANN001, ANN201
# mypy: ignore-errors

import triton
import triton.language as tl
from common import declare, demonstrate

import shoal

BLOCK = 1024


@triton.jit
def own_elements(count, block: tl.constexpr):
    i = tl.program_id(0).to(tl.int64) * block + tl.arange(0, block)
    return i, i < count


@triton.jit
def primal(a, b, c, count, block: tl.constexpr):
    i, exists = own_elements(count, block)
    tl.store(c + i, tl.load(a + i, exists) * (tl.load(b + i, exists) + 1), exists)


@triton.jit
def forward(a, b, c, b_plus_one, count, block: tl.constexpr):
    i, exists = own_elements(count, block)
    saved = tl.load(b + i, exists) + 1
    tl.store(b_plus_one + i, saved, exists)
    tl.store(c + i, tl.load(a + i, exists) * saved, exists)


@triton.jit
def backward(a, b_plus_one, c_bar, a_bar, b_bar, count, block: tl.constexpr):
    i, exists = own_elements(count, block)
    cotangent = tl.load(c_bar + i, exists)
    tl.store(a_bar + i, cotangent * tl.load(b_plus_one + i, exists), exists)
    tl.store(b_bar + i, cotangent * tl.load(a + i, exists), exists)


FUNCTIONS = {"scale": primal, "scale_forward": forward, "scale_backward": backward}

scale = declare(
    lambda name: [
        shoal.kernels.Triton(FUNCTIONS[name], items_per_block=BLOCK, constants={"block": BLOCK})
    ]
)

if __name__ == "__main__":
    demonstrate(scale, needs_gpu=True)
