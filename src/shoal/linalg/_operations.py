"""Makes the primitive for one of the native library's operations.

`status=True` adds LAPACK's status as a last result.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import jax
import numpy as np

from _shoal_jax_plugin import _native
from shoal._ops import Kernel, Operation, Signature
from shoal.linalg._contest import beats_jax


def has_kernel(n: Any) -> bool:
    return isinstance(n, int) and 1 <= n <= _native.LARGEST_SIZE


def define(
    fallback: Callable[..., Sequence[jax.Array]],
    signature: str,
    result_dtypes: Callable[[np.dtype[Any]], Sequence[Any]] = lambda dtype: [dtype],
) -> Operation:
    """The operation has the name of its `fallback`."""
    name = fallback.__name__

    def dtypes(dtype: np.dtype[Any], *_: object, status: bool = False, **__: object) -> list[Any]:
        return [*result_dtypes(dtype), *([np.int32] if status else [])]

    return Operation(
        name=name,
        signature=Signature.parse(signature),
        result_dtypes=dtypes,
        fallback=fallback,
        kernel=Kernel(
            target=f"shoal_{name}_v1",
            find_limit=_find_limit,
            beats_jax=partial(beats_jax, name),
            attributes=_native.attributes_of(name),
        ),
        has_columns="k" in signature,
    )


def _find_limit(sizes: Mapping[str, Any]) -> str | None:
    if not has_kernel(sizes["n"]):
        return f"the kernels are for sizes 1 to {_native.LARGEST_SIZE}"
    return "there are no right-hand sides" if sizes.get("k") == 0 else None
