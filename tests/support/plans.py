"""Kernels to put through a vendor's compiler."""

from _shoal_jax_plugin import _native
from support.matrices import DTYPES

OPERATIONS = sorted(name[len("shoal_") : -len("_v1")] for name in _native.targets("cpu"))
KERNEL = 'extern "C" __global__ void one(int* x) { *x = 1; }'


def assorted_plans(device, operation, turn, sizes):
    """One for each size. The type and the options change with the size and the turn."""
    for i, n in enumerate(sizes, turn + OPERATIONS.index(operation)):
        n = min(n, _native.largest_size_of(operation))
        columns = 40 if ("solve" in operation or "apply" in operation) and i % 3 == 0 else 1
        options = {"trans": i % 4, "upper": i % 2, "source": i % 3, "by_rows": i // 2 % 2}
        yield _native.plan_for_gpu(device, operation, DTYPES[i % 4], n, 10**6, columns, options)
