"""Random programs against plain JAX. Set SHOAL_TEST_SEEDS to try more of them."""

import os
from dataclasses import replace

import jax
import pytest

from emulator import Emulator
from shoal._fuse import launch
from shoal._fuse.compiler import limits
from support.fused import assert_agree, assert_fuses, emulate, strictly, with_lanes
from support.random_programs import IN_AXES, make_arguments, make_program

pytestmark = pytest.mark.unoptimised
SEEDS = range(int(os.environ.get("SHOAL_TEST_SEEDS", "3")))


@pytest.fixture(autouse=True)
def _each_unrolling(seed, monkeypatch):
    """A long program is unrolled less, and these are short."""
    for name in "CPU", "GPU":
        target = getattr(launch, name)
        unrollings = target.unrollings[seed % len(target.unrollings) :]
        monkeypatch.setattr(launch, name, replace(target, unrollings=unrollings))
    monkeypatch.setattr(limits, "_FOR_GROUPS", limits._FOR_GROUPS[seed % 4 :])


@pytest.mark.parametrize("seed", SEEDS)
def test_on_the_device(seed):
    assert_fuses(make_program(seed), *make_arguments(seed, 67), in_axes=IN_AXES)


@pytest.mark.gpu
@pytest.mark.parametrize("seed", SEEDS)
def test_on_groups(seed):
    with with_lanes((4, 32, 128, 8, 16, 64, 256)[seed % 7]):
        assert_fuses(make_program(seed), *make_arguments(seed, 67), in_axes=IN_AXES)


@pytest.mark.native
@pytest.mark.parametrize(
    ("seed", "lanes"),
    [
        *((101 + x, 1) for x in SEEDS[1:]),
        *((200 + x, (32, 128, 4, 8, 16, 64, 256)[x % 7]) for x in SEEDS),
    ],
)
def test_in_the_emulator(seed, lanes, emulator_folder):
    program, arguments = make_program(seed, steps=8), make_arguments(seed, 3 + 147 // lanes)

    def mapped(*given):
        """Its results all depend on the item, so that there is one kernel."""
        return [x + given[1][0].astype(x.dtype) for x in program(*given)]

    emulator = Emulator(emulator_folder, wave_width=32 << seed % 2)
    with with_lanes(lanes):
        found = emulate(emulator, jax.vmap(strictly(mapped), IN_AXES), *arguments)
    expected = jax.jit(jax.vmap(mapped, IN_AXES))(*arguments)
    assert_agree(found, [x.reshape(len(x), -1) for x in expected])
