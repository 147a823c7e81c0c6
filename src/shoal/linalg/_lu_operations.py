"""The primitives of the LU family. `status=True` adds LAPACK's status as a last result."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from shoal import _native
from shoal._ops import Operation, Signature
from shoal.linalg import _lu_fallbacks as fallbacks


def has_kernel(n: Any) -> bool:
    return isinstance(n, int) and 1 <= n <= _native.LARGEST_SIZE


def _define(
    name: str, signature: str, result_dtypes: Callable[[np.dtype[Any]], Sequence[Any]]
) -> Operation:
    def dtypes(dtype: np.dtype[Any], *_: object, status: bool = False, **__: object) -> list[Any]:
        return [*result_dtypes(dtype), *([np.int32] if status else [])]

    def find_target(sizes: Mapping[str, Any]) -> str | None:
        return f"shoal_{name}_v1" if has_kernel(sizes["n"]) and sizes.get("k") != 0 else None

    has_columns = "k" in signature
    return Operation(
        name=name,
        signature=Signature.parse(signature),
        result_dtypes=dtypes,
        find_target=find_target,
        fallback=getattr(fallbacks, name),
        attributes=["trans"] if has_columns else [],
        has_columns=has_columns,
    )


lu_factor = _define("lu_factor", "(n,n)->(n,n),(n),()", lambda dtype: [dtype, np.int32])
lu_solve = _define("lu_solve", "(n,n),(n),(n,k)->(n,k)", lambda dtype: [dtype])
solve = _define("solve", "(n,n),(n,k)->(n,k),()", lambda dtype: [dtype])
inv = _define("inv", "(n,n)->(n,n),()", lambda dtype: [dtype])
adjugate = _define("adjugate", "(n,n)->(n,n)", lambda dtype: [dtype])
det = _define("det", "(n,n)->()", lambda dtype: [dtype])
slogdet = _define("slogdet", "(n,n)->(),()", lambda dtype: [dtype, np.finfo(dtype).dtype])
