"""The accuracy of QR, eigh and the SVD, on the default device and in the emulator."""

import numpy as np
import pytest

from _shoal_jax_plugin import _native
from emulator import Emulator
from support import orthogonal
from support.backends import DefaultDevice
from support.matrices import DTYPES

pytestmark = pytest.mark.every_isa

both_widths = pytest.mark.parametrize("wave_width", [32, 64])


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    "shape",
    [
        *[(n, n) for n in (1, 2, 3, 4, 5, 8, 9, 16, 17, 32, 33, 65, 128, 161)],
        *[(7, 1), (1, 7), (60, 3), (6, 11), (256, 32), (128, 256), (256, 256)],
        pytest.param((36, 36), marks=pytest.mark.without_kernels),
        pytest.param((12, 36), marks=pytest.mark.without_kernels),
    ],
    ids=str,
)
def test_hard_families(shape, dtype):
    a = orthogonal.families(shape, dtype, copies=3 if max(shape) < 64 else 1)
    orthogonal.check_factorizations(DefaultDevice(), a, DTYPES.index(dtype) + shape[1])


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("n", [7, 17, 32, 45, 64, 100, 200])
def test_eigenvalues_that_nearly_coincide(n, dtype):
    orthogonal.check_eigh(DefaultDevice(), orthogonal.crowded_spectra(n, dtype))


@pytest.mark.as_measured
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("n", [128, 260])
def test_hard_families_by_whichever_route_is_faster(n, dtype):
    orthogonal.check_factorizations(DefaultDevice(), orthogonal.families((n, n), dtype), n)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    ("shape", "columns"),
    [
        ((3, 3), 1),
        ((9, 4), 70),
        ((4, 9), 3),
        ((200, 70), 2),
        ((256, 150), 40),
        pytest.param((36, 12), 5, marks=pytest.mark.without_kernels),
    ],
    ids=str,
)
def test_reflectors_are_lapacks(shape, columns, dtype):
    orthogonal.check_qr_variants(DefaultDevice(), shape, dtype, 19, columns)


@pytest.mark.parametrize("dtype", ["float32", "complex128"])
@pytest.mark.parametrize("n", [3, 8, 20])
def test_a_batch_that_fills_the_device(n, dtype):
    a = orthogonal.families((n, n), dtype, copies=(65_537 if n == 3 else 40_000 // n) // 13 + 1)
    orthogonal.check_factorizations(DefaultDevice(), a, n)


@pytest.mark.native
@both_widths
@pytest.mark.parametrize(
    ("shape", "dtype", "tuning"),
    [
        ((1, 1), "complex64", None),
        ((3, 3), "float32", (1, 2)),
        ((11, 11), "float64", (4, 2)),
        ((5, 9), "complex64", (8, 1)),
        ((12, 12), "complex128", (128, 1)),
    ],
    ids=str,
)
@pytest.mark.rotates("wave_width")
def test_teams(emulator_folder, wave_width, shape, dtype, tuning):
    a = orthogonal.families(shape, dtype, copies=6 if max(shape) < 4 else 1)
    emulator = Emulator(emulator_folder, wave_width, tuning)
    orthogonal.check_factorizations(emulator, a, shape[1] + wave_width // 64)


@pytest.mark.native
@pytest.mark.rotates("wave_width")
@both_widths
@pytest.mark.parametrize(
    ("shape", "dtype", "lanes"),
    [((70, 67), "float32", 128), ((18, 21), "complex64", 8), ((21, 19), "float32", 128)],
    ids=str,
)
def test_qr_with_columns_in_registers(emulator_folder, wave_width, shape, dtype, lanes):
    """Over several waves, with several columns for a lane, and with two lanes for a column."""
    emulator = Emulator(emulator_folder, wave_width, (lanes, 1))
    orthogonal.check_qr_variants(emulator, shape, dtype, 5, 2)
    orthogonal.check_qr(emulator, orthogonal.families(shape, dtype, copies=1), full=True)


@pytest.mark.native
@pytest.mark.parametrize(
    ("n", "dtype", "wave_width", "lanes", "shared_bytes"),
    [
        pytest.param(8, "float32", 64, 1, 65536, id="a lone lane"),
        pytest.param(37, "float32", 32, 32, 65536, id="two columns for a lane"),
        pytest.param(35, "float64", 32, 64, 65536, id="two waves"),
        pytest.param(19, "complex64", 64, 128, 65536, id="two lanes for a column"),
        pytest.param(18, "complex128", 32, 64, 4096, id="in the workspace"),
        pytest.param(41, "complex64", 32, 32, 4096, id="in the workspace, in uneven rounds"),
    ],
)
def test_eigh_in_registers_or_by_divide_and_conquer(
    emulator_folder, n, dtype, wave_width, lanes, shared_bytes
):
    emulator = Emulator(emulator_folder, wave_width, (lanes, 1))
    emulator.device = _native.Device("emulator", wave_width, 0, shared_bytes)
    random_and_graded = orthogonal.families((n, n), dtype)[:2]
    a = np.concatenate([random_and_graded, orthogonal.crowded_spectra(n, dtype)])
    orthogonal.check_eigh(emulator, a, source=n % 3)


@pytest.mark.native
@both_widths
def test_teams_whose_matrices_are_in_the_workspace(emulator_folder, wave_width):
    emulator = Emulator(emulator_folder, wave_width, (64, 1))
    emulator.device = _native.Device("emulator", wave_width, 0, 1024)
    assert _native.workspace_bytes("eigvalsh", "float64", 11, 1, 1, {}, 1024) > 0
    orthogonal.check_factorizations(emulator, orthogonal.families((11, 11), "float64")[:5], 2)


@pytest.mark.native
@pytest.mark.parametrize("shape", [(70, 37), (37, 70)], ids=str)
def test_long_columns_in_the_workspace(emulator_folder, shape):
    """They take several registers of each lane, and more loads than it keeps in flight."""
    emulator = Emulator(emulator_folder, 32, (64, 1))
    emulator.device = _native.Device("emulator", 32, 0, 4096)
    a = orthogonal.families(shape, "float32")[:2]
    orthogonal.check_qr(emulator, a)
    orthogonal.check_svd(emulator, a)


@pytest.mark.native
def test_a_reflection_that_needs_scaling_leaves_its_neighbours_alone(emulator_folder):
    emulator = Emulator(emulator_folder, 32, (8, 1))
    a = orthogonal.families((10, 10), "float32", copies=4)[:4]
    mixed = a.copy()
    mixed[1, :, 3] *= 1e-30
    mixed[2] *= 1e30
    orthogonal.check_qr(emulator, mixed)
    for found, alone in zip(emulator.qr(mixed, False), emulator.qr(a, False), strict=True):
        np.testing.assert_array_equal(found[::3], alone[::3])


@pytest.mark.native
@both_widths
def test_reflectors_of_a_team(emulator_folder, wave_width):
    emulator = Emulator(emulator_folder, wave_width)
    orthogonal.check_qr_variants(emulator, (10, 6), "complex64", 21, 33 + wave_width // 64)


def test_the_checks_can_fail():
    class Skewed(DefaultDevice):
        def svd(self, a, full):
            u, s, vh = super().svd(a, full)
            return u, s * np.float32(1.0001), vh

    with pytest.raises(AssertionError, match="worst ratio"):
        orthogonal.check_svd(Skewed(), orthogonal.families((4, 4), "float32"))
