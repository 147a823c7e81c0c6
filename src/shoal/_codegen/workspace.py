"""A GPU kernel's scratch memory, which is the last result of its call."""

import numpy as np

from shoal._codegen.instance import ArrayType

# It serves about as many threads as the largest GPUs run at once, if it can in this size.
_MOST_THREADS = 2**17
MOST_WORKSPACE_BYTES = 2**29


def plan_workspace(share: int, threads: int, items: int, block_bytes: int) -> ArrayType:
    """For a device's `share` of the batch. The rest are of one block."""
    blocks = min(-(-share // items), _MOST_THREADS // threads, MOST_WORKSPACE_BYTES // block_bytes)
    # Only an array that has the batch dimensions can be split among devices.
    size = -(-max(blocks, 1) * block_bytes // share)
    return ArrayType(np.dtype(np.uint8), (size,), True, is_hidden=True)
