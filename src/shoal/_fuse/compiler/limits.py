"""How long a device's code may be, how far it is unrolled, and what memory it has."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from _shoal_jax_plugin import _native
from shoal._fuse.compiler.ir import WAVE
from shoal._fuse.compiler.schedule import Unrolling


@dataclass(frozen=True)
class Limits:
    unrollings: Sequence[Unrolling]
    """The first that keeps the code within `usual_length` is taken, or else the shortest."""
    usual_length: int
    most_length: int
    most_local_bytes: int
    most_selects: int
    is_gpu: bool
    vector_bytes: int = 0
    """0 for one item at a time."""
    group: int = 1
    """The lanes of a GPU that share an item."""
    items: int = 1
    """Those of a block, if they are on groups."""
    shared_bytes: int = 0
    """The most that a block can have."""


_LESS = (
    Unrolling(64, 512, 65_536),
    Unrolling(64, 512, 4096),
    Unrolling(16, 128, 256),
    Unrolling(1, 1, 0),
)
CPU = Limits(
    _LESS,
    usual_length=8000,
    most_length=20_000,
    most_local_bytes=65_536,
    most_selects=8,
    is_gpu=False,
)
GPU = Limits(
    (Unrolling(256, 4096, 65_536), *_LESS),
    usual_length=16_000,
    most_length=24_000,
    # A driver reserves local memory for every thread that the device can hold, unknown to XLA.
    most_local_bytes=2048,
    most_selects=4,
    is_gpu=True,
)
# A product's factors are in shared memory, so a loop over its terms only saves registers.
_FOR_GROUPS = Unrolling(40, 80, 65_536), Unrolling(40, 80, 256), Unrolling(16, 32, 64)


def with_vectors(limits: Limits, vector_bytes: int) -> Limits:
    """AVX-512 has twice the registers."""
    wider = [replace(x, sums=16) if vector_bytes == 64 else x for x in limits.unrollings]
    return replace(limits, unrollings=wider, vector_bytes=vector_bytes)


def with_groups(limits: Limits, lanes: int, wave_width: int, shared_bytes: int) -> Limits:
    """`wave_width` is the widest that the platform has."""
    return replace(
        limits,
        unrollings=[replace(x, sums=32) for x in (*_FOR_GROUPS, Unrolling(4, 4, 0))],
        usual_length=9000,
        most_length=16_000,
        group=lanes,
        items=max(wave_width // lanes, 1),
        shared_bytes=shared_bytes if lanes > WAVE else _native.LEAST_SHARED_BYTES,
    )
