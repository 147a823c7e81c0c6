"""A primitive without a kernel, which chooses among JAX's operations once its batch is known."""

from collections.abc import Callable
from typing import Any

import jax

from shoal._primitive.operation import Operation
from shoal._primitive.primitive import Arrays


class Formula(Operation):
    """Its `fallback` gets operands whose batches broadcast, and gives each result the whole batch.

    Under `jacfwd` and `jacrev`, thousands of tangents share one matrix. That makes one large
    product, which copies of the matrix would turn into many small ones.
    """

    def _evaluate(
        self, run: Callable[..., Arrays], devices: int, *operands: jax.Array, **params: Any
    ) -> Arrays:
        return run(*operands, **params)
