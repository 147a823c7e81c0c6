"""Each check yields its findings. One that raises has found a fault too."""

import importlib.metadata
import os
import platform
import shlex
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import jax

from _shoal_jax_plugin import _native, ffi_version
from shoal import _compat
from shoal._accelerate import switch
from shoal._cli.cache import describe as describe_cache
from shoal._cli.doctor import known_answers
from shoal._codegen import host_compiler
from shoal._installation import GPU_RUNTIMES

_REPORT_IT = "Please report this to Shoal's maintainers, with the output of `shoal doctor --json`."


@dataclass(frozen=True)
class Finding:
    name: str
    value: str
    remedy: str | None = None
    """What to do, if this is a fault."""


Findings = Iterator[Finding]


def versions() -> Findings:
    for name, package in {"Shoal": "jax-shoal", "JAX": "jax", "jaxlib": "jaxlib"}.items():
        yield Finding(name, importlib.metadata.version(package))
    yield Finding("Python", platform.python_version())
    theirs = ffi_version.of_jaxlib()
    yield Finding("FFI of Shoal", ffi_version.spell(_native.FFI_VERSION))
    yield Finding("FFI of jaxlib", ffi_version.spell(theirs) if theirs else "unknown")


def processor() -> Findings:
    yield Finding("instruction sets", ", ".join(_native.supported_isas()))
    yield Finding("in use", _native.active_isa())
    try:
        yield Finding("C++ compiler", shlex.join(host_compiler.find_compiler()))
    except FileNotFoundError as error:
        if os.environ.get("CXX"):
            yield Finding("C++ compiler", "missing", str(error))
        else:
            yield Finding("C++ compiler", "none; only shoal.Op and shoal.fuse need one")


def gpu_libraries() -> Findings:
    for name, runtime in GPU_RUNTIMES.items():
        is_needed = bool(_devices_of(name))
        parts: dict[str, Callable[[], tuple[object, ...]]] = {
            "driver": runtime.driver,
            "compiler": partial(_compiler_for_first_gpu, name),
        }
        for part, locate in parts.items():
            try:
                yield Finding(f"{name} {part}", "{}, at {}".format(*locate()))
            except RuntimeError as error:
                if is_needed:
                    yield Finding(f"{name} {part}", "missing", str(error))
                else:
                    yield Finding(f"{name} {part}", f"none; JAX has no {name} device to need it")


def devices() -> Findings:
    for device in _devices_of("cpu"):
        yield Finding(str(device), device.device_kind)
    for name, runtime in GPU_RUNTIMES.items():
        for device in _devices_of(name):
            found = runtime.device(device.local_hardware_id)
            details = f"{found.architecture}, {found.multiprocessors} multiprocessors"
            yield Finding(str(device), f"{device.device_kind}, {details}, {found.wave_width} lanes")
        if not _devices_of(name) and _has_driver(name) and not os.environ.get("JAX_PLATFORMS"):
            remedy = f"Install JAX's {name} plugin. JAX_PLATFORMS=cpu says that you do not want it."
            yield Finding(name, "the driver has a GPU that JAX does not use", remedy)
    # Raises if a backend that was asked for did not start.
    yield Finding("default", str(jax.local_devices()[0]))


def plugins() -> Findings:
    loaded = _compat.find_plugins()
    for name, api in loaded.items():
        try:
            plugin = _native.Plugin.open(api)
        except RuntimeError as error:
            remedy = f"Install the version of it that matches JAX {jax.__version__}."
            yield Finding(name, str(error), remedy if name in GPU_RUNTIMES else None)
            continue
        yield Finding(name, f"PJRT {ffi_version.spell(plugin.version)}, at {plugin.file}")
        names = ", ".join(extension[0] for extension in plugin.extensions())
        yield Finding(f"{name} extensions", names or "none")
    if not loaded:
        yield Finding("loaded", "none")


def cache() -> Findings:
    state = describe_cache()
    yield Finding("folder", state.folder, state.problem)
    yield Finding("contents", state.contents)


def hooks() -> Findings:
    for variable in "SHOAL_ACCELERATE", "SHOAL_FUSE":
        yield Finding(variable, os.environ.get(variable, "not set"))
    holding = switch.check_hooks()
    yield Finding("holding", " ".join(name for name, holds in holding.items() if holds))
    for name, holds in holding.items():
        if not holds:
            remedy = "Install a newer Shoal or an older JAX. Results stay right, but may be slower."
            yield Finding(name, f"moved or changed in JAX {jax.__version__}", remedy)


def kernels() -> Findings:
    for name in "cpu", *GPU_RUNTIMES:
        for device in _devices_of(name):
            for n, dtype in known_answers.CASES:
                title = f"{device}, {n} x {n} {dtype}"
                yield from guarded(title, partial(_run_kernels, title, device, n, dtype))


def guarded(name: str, check: Callable[[], Findings]) -> Findings:
    try:
        yield from check()
    except Exception as error:
        # Shoal's own errors, and JAX's about its backends, say what to do.
        remedy = f"If that does not say what to do: {_REPORT_IT}"
        yield Finding(name, f"{type(error).__name__}: {error}", remedy)


def _run_kernels(title: str, device: jax.Device, n: int, dtype: str) -> Findings:
    verdicts = {x.kernel: x.is_solved_on(device, dtype) for x in known_answers.problems(n, dtype)}
    ran = {name: is_right for name, is_right in verdicts.items() if is_right is not None}
    if wrong := [name for name, is_right in ran.items() if not is_right]:
        remedy = f"Do not use Shoal on this device. {_REPORT_IT}"
        yield Finding(title, f"wrong results from {', '.join(wrong)}", remedy)
    else:
        yield Finding(title, f"all {len(ran)} kernels are right")


def _devices_of(name: str) -> list[jax.Device]:
    try:
        return list(jax.local_devices(backend=name))
    except RuntimeError:
        return []


def _compiler_for_first_gpu(name: str) -> tuple[str, Path]:
    runtime = GPU_RUNTIMES[name]
    return runtime.compiler(runtime.device(0).architecture if _has_driver(name) else "")


def _has_driver(name: str) -> bool:
    try:
        return bool(GPU_RUNTIMES[name].device(0))
    except RuntimeError:
        return False


SECTIONS: dict[str, Callable[[], Findings]] = {
    "versions": versions,
    "processor": processor,
    "GPU libraries": gpu_libraries,
    "devices": devices,
    "PJRT plugins": plugins,
    "kernel cache": cache,
    "acceleration hooks": hooks,
    "known answers": kernels,
}
