import gc
import os
import re
import zlib
from collections import defaultdict

import jax
import pytest
from hypothesis import settings

from _shoal_jax_plugin import _native
from emulator import Emulator
from native import Aarch64
from shoal._fuse import planning
from shoal.linalg import _operations
from support.backends import DefaultDevice
from support.processes import build_foreign_handlers

# Several test processes share one GPU.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

jax.config.update("jax_num_cpu_devices", 4)
jax.config.update("jax_enable_x64", True)
# Shoal must work for users who have turned these on.
jax.config.update("jax_numpy_dtype_promotion", "strict")
jax.config.update("jax_numpy_rank_promotion", "raise")

# Tracing makes many small objects, and the collector would keep looking through all of JAX's.
gc.set_threshold(200_000, 50, 1000)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=25)
settings.load_profile("seeded")


BEST_ISA = _native.active_isa()
# These lean on JAX's internals, so `--sample` and `--skip-sample` both keep cases of each.
BOTH_JAXES = re.compile(
    r"released/|test_(switch|planning|explain|products|discovery|cuda_plugin|buffers|sharding"
    r"|(fused_)?transformations|fallback|op\.py|op_derivatives|op_shipping|op_hosts)"
)


@pytest.hookimpl(trylast=True)  # So the repeats are adjacent, and find their programs compiled.
def pytest_generate_tests(metafunc):
    if metafunc.definition.get_closest_marker("every_isa"):
        metafunc.parametrize("_isa", _native.supported_isas()[::-1], indirect=True)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """Keeps a repeat with another instruction set only if it runs this CPU's kernels."""
    kept = []
    for item in items:
        if item.get_closest_marker("every_isa") and item.callspec.params["_isa"] != BEST_ISA:
            if any(map(item.get_closest_marker, ["native", "gpu", "without_kernels"])):
                continue
            item.add_marker("native")
        kept.append(item)
    if not config.getoption("--exhaustive"):
        kept = _rotate(kept)
    sampled, others = _sample(kept)
    if config.getoption("--sample"):
        kept = [x for x in kept if x not in others]
    if config.getoption("--skip-sample"):
        kept = [x for x in kept if x not in sampled]
    items[:] = kept


def pytest_collection_finish():
    gc.freeze()


def pytest_addoption(parser):
    parser.addoption("--sample", action="store_true", help="about a quarter of the cases")
    parser.addoption("--skip-sample", action="store_true", help="the other three quarters")
    parser.addoption("--exhaustive", action="store_true", help="every case of the `rotates` tests")


def _rotate(items):
    """Cases that differ only in the marked parameter take turns among its values."""
    groups = defaultdict(lambda: defaultdict(lambda: defaultdict(list)))
    for item in items:
        if marker := item.get_closest_marker("rotates"):
            # A repeat with another instruction set gets the same turn, and finds its program.
            others = {**item.callspec.params, "_isa": None}
            value = others.pop(marker.args[0])
            groups[item.function][repr(others)][repr(value)].append(item)
    dropped = set()
    for test in groups.values():
        for turn, by_value in enumerate(test.values()):
            cases = list(by_value.values())
            count = cases[0][0].get_closest_marker("rotates").kwargs.get("keep", 1)
            dropped.update(
                *(cases[(turn * count + i) % len(cases)] for i in range(count, len(cases)))
            )
    return [x for x in items if x not in dropped]


def _sample(items):
    """The cases that only `--sample` runs, and those that it leaves out.

    By a hash, since a stride would keep meeting the same value of some parameter.
    """
    tests, sampled, others = defaultdict(list), set(), set()
    for item in items:
        if not any(map(item.get_closest_marker, ["native", "every_case"])):
            tests[item.function].append(item)
    for cases in tests.values():
        cases.sort(key=lambda x: zlib.crc32(x.nodeid.encode()))
        share = len(cases) // 4
        if BOTH_JAXES.search(cases[0].nodeid):
            others.update(cases[max(share, 2) :])
        else:
            # Of the tests that have too few cases to share, every other one gives a case.
            share = share or zlib.crc32(cases[0].originalname.encode()) % 2
            others.update(cases[share:])
        sampled.update(cases[:share])
    return sampled, others


@pytest.fixture(autouse=True)
def _isa(request):
    if (isa := getattr(request, "param", BEST_ISA)) == BEST_ISA:
        yield
        return
    _native.use_isa(isa)
    # Naming a device would make JAX compile again.
    with jax.default_device(None if jax.default_backend() == "cpu" else jax.devices("cpu")[0]):
        yield
    _native.use_isa(BEST_ISA)


@pytest.fixture(autouse=True)
def _few_cached_programs(_isa):
    """Each program in JAX's caches keeps an MLIR context, and each of those slows a new one."""
    is_repeat = _native.active_isa() != BEST_ISA
    if not is_repeat and len(jax.devices()[0].client.live_executables()) > 200:
        jax.clear_caches()
        gc.collect()


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and jax.default_backend() != "gpu":
        pytest.skip("needs a GPU")


@pytest.fixture(scope="session", autouse=True)
def _own_kernel_cache(shared_folder):
    os.environ.setdefault("SHOAL_CACHE_DIR", str(shared_folder / "kernels"))


@pytest.fixture(autouse=True)
def _without_kernels(request, monkeypatch):
    if request.node.get_closest_marker("without_kernels"):
        monkeypatch.setattr(_operations, "has_kernel", lambda *_, **__: False)


@pytest.fixture(autouse=True)
def _unoptimised(request):
    is_marked = request.node.get_closest_marker("unoptimised") is not None
    jax.config.update(
        "jax_disable_most_optimizations", is_marked and jax.default_backend() == "cpu"
    )


@pytest.fixture
def jaxs_defaults():
    """JAX's own functions do not all pass the strict checks that the other tests turn on."""
    with jax.numpy_dtype_promotion("standard"), jax.numpy_rank_promotion("allow"):
        yield


@pytest.fixture(autouse=True)
def _kernels_win(request, monkeypatch):
    """Tests have small batches, and must reach the kernels whatever was measured."""
    if not request.node.get_closest_marker("as_measured"):
        monkeypatch.setattr(_native, "measured_dispatch", lambda *_: _native.Dispatch.SHOAL)
        monkeypatch.setattr(planning, "require_gain", lambda *_: None)


@pytest.fixture(scope="session")
def foreign_handlers(tmp_path_factory):
    return build_foreign_handlers(tmp_path_factory.mktemp("handlers"), jax.ffi.include_dir())


@pytest.fixture(scope="session")
def emulator_folder(shared_folder):
    folder = shared_folder / "emulator" / str(os.getpid())
    folder.mkdir(parents=True)
    return folder


@pytest.fixture(scope="session")
def shared_folder(tmp_path_factory):
    """One for all the processes of a run."""
    own = tmp_path_factory.getbasetemp()
    return own.parent if "PYTEST_XDIST_WORKER" in os.environ else own


@pytest.fixture
def aarch64(tmp_path, shared_folder):
    return Aarch64(tmp_path, shared_folder)


@pytest.fixture(
    params=[
        "device",
        pytest.param("wave32", marks=pytest.mark.native),
        pytest.param("wave64", marks=pytest.mark.native),
    ]
)
def backend(request, emulator_folder):
    if request.param == "device":
        return DefaultDevice()
    return Emulator(emulator_folder, wave_width=int(request.param.removeprefix("wave")))
