"""Makes the primitive for one of the native library's operations.

`status=True` adds LAPACK's status as a last result.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from typing import Any

import jax
import numpy as np

from _shoal_jax_plugin import _native
from shoal._installation import GPU_RUNTIMES, local_gpus, local_ordinals
from shoal._primitive import Operation, Signature, Target, Workload
from shoal.linalg._matrices import extents

# As the native library takes it: operation, type, shape, batch and right-hand sides.
_Problem = tuple[str, str, tuple[int, int], int, int]

# The limit of QR, `eigh` and the SVD in 0.1.0.
_LARGEST_EXPORTED_DECOMPOSITION = 128

_ELEMENTS: dict[str | None, Callable[[np.dtype[Any]], Any]] = {
    None: lambda dtype: dtype,
    "real": lambda dtype: np.finfo(dtype).dtype,
    "complex": lambda dtype: np.result_type(dtype, np.complex64),
    "int32": lambda _: np.int32,
    "status": lambda _: np.int32,
}


def has_kernel(*sizes: Any, largest: int = _native.LARGEST_SIZE) -> bool:
    return all(isinstance(size, int) and 1 <= size <= largest for size in sizes)


def is_small(*sizes: Any) -> bool:
    """Products and pullbacks have kernels for no other sizes."""
    return has_kernel(*sizes, largest=_native.LARGEST_SMALL_SIZE)


def define(name: str, fallback: Callable[..., Sequence[jax.Array]]) -> Operation:
    """From its row in cpp/linalg/table.h, and its form in JAX."""
    row = _native.OPERATIONS[name]
    signature = Signature.parse(row.signature)
    return Operation(
        name=name,
        signature=signature,
        result_dtypes=partial(_result_dtypes, signature.types[len(signature.operands) :]),
        fallback=fallback,
        kernel=Target(
            name=f"shoal_{name}_v1",
            find_limit=partial(_find_limit, row),
            is_exportable=partial(_is_exportable, name),
            yields_to_jax=partial(_yields_to_jax, name),
            workspace_bytes=partial(_workspace_bytes, name),
            find_build_error=partial(_find_build_error, name),
            attributes=row.attributes,
        ),
        has_columns=row.has_columns,
        derive_sizes=_derive_sizes,
        is_pullback=is_pullback(name),
    )


def _result_dtypes(
    words: Sequence[str | None],
    dtype: np.dtype[Any],
    *_: object,
    status: bool = False,
    **__: object,
) -> list[Any]:
    """The words, and the letters below, are those of cpp/linalg/signature.h."""
    return [_ELEMENTS[word](dtype) for word in words if status or word != "status"]


def _derive_sizes(sizes: Mapping[str, Any], params: Mapping[str, Any]) -> Mapping[str, Any]:
    rank = jax.core.min_dim(*extents(sizes))
    p, q = extents(sizes) if params.get("full") else (rank, rank)
    return {"r": rank, "p": p, "q": q}


def _find_limit(row: _native.Row, sizes: Mapping[str, Any]) -> str | None:
    (m, n), largest, longest = extents(sizes), row.largest_size, _native.LONGEST_BAND
    if row.is_banded:
        if not (has_kernel(sizes.get("m", 1), largest=largest) and has_kernel(n, largest=longest)):
            return f"the kernels are for up to {largest} diagonals of length 1 to {longest}"
    elif not has_kernel(m, n, largest=largest):
        return f"the kernels are for sizes 1 to {largest}"
    return "there are no right-hand sides" if sizes.get("k") == 0 else None


def is_pullback(name: str) -> bool:
    return name.endswith("_pullback")


def _is_exportable(name: str, sizes: Mapping[str, Any]) -> bool:
    """An export names only what 0.1.0 named at these sizes, so users' lists of targets still do."""
    if _native.OPERATIONS[name].header in ("qr", "spectral"):
        return bool(min(extents(sizes)) <= _LARGEST_EXPORTED_DECOMPOSITION)
    return not is_pullback(name)


def _problem(name: str, workload: Workload) -> _Problem:
    """A symbolic count stands as 1."""
    batch, columns = (
        max(size, 1) if isinstance(size, int) else 1
        for size in (workload.batch, workload.sizes.get("k", 1))
    )
    dtype = "float32" if workload.dtype.kind == "i" else workload.dtype.name
    return name, dtype, extents(workload.sizes), batch, columns


def _yields_to_jax(name: str, workload: Workload, intercepted: bool) -> bool:
    dispatch = _native.measured_dispatch(workload.platform, *_problem(name, workload))
    if intercepted:
        return dispatch != _native.Dispatch.SHOAL
    # A direct call promises LAPACK's pivots. cuBLAS chooses complex ones by another rule, and
    # cuSPARSE may choose none.
    shows_other_pivots = workload.platform != "cpu" and (
        name == "tridiagonal_solve" or (name == "lu_factor" and workload.dtype.kind == "c")
    )
    return dispatch == _native.Dispatch.JAX and not shows_other_pivots


def _workspace_bytes(name: str, workload: Workload, attributes: dict[str, int]) -> int:
    """A symbolic batch gets a workspace for every matrix."""
    if workload.platform not in GPU_RUNTIMES:
        return 0
    problem = *_problem(name, workload), attributes
    total = _native.workspace_bytes(*problem, _native.LEAST_SHARED_BYTES)
    if total and not workload.is_exported and (gpus := local_gpus(workload.platform)):
        total = _native.workspace_bytes(*problem, min(gpu.shared_bytes for gpu in gpus))
    return -(-total // problem[3])


def _find_build_error(name: str, workload: Workload, attributes: dict[str, int]) -> str | None:
    if workload.platform not in GPU_RUNTIMES:
        return None
    return _try_to_build(workload.platform, _problem(name, workload), *attributes.items())


@cache
def _try_to_build(platform: str, problem: _Problem, *attributes: tuple[str, int]) -> str | None:
    """The handler will find the kernel ready. A failure is kept, so every lowering agrees."""
    runtime = GPU_RUNTIMES[platform]
    try:
        for ordinal in local_ordinals(platform):
            _native.prepare_on_gpu(runtime, ordinal, *problem, dict(attributes))
    except RuntimeError as error:
        return str(error)
    return None
