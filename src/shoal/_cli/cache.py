"""`shoal cache`: the compiled kernels on disk."""

import argparse
import os
from typing import NamedTuple

from _shoal_jax_plugin import _native

SUMMARY = "show or clear the cache of compiled kernels"


class State(NamedTuple):
    folder: str
    contents: str
    problem: str | None


def describe() -> State:
    cache = _native.DiskCache.from_environment()
    sizes = cache.entry_sizes()
    contents = f"{len(sizes)} kernels, {sum(sizes) / 1e6:.1f} of {cache.capacity // 10**6} MB"
    problem = _find_problem(cache)
    advice = "so each process compiles afresh. Fix that, or set SHOAL_CACHE_DIR to another folder."
    return State(str(cache.folder), contents, problem and f"{problem}, {advice}")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", nargs="?", choices=["show", "clear"], default="show")


def run(arguments: argparse.Namespace) -> int:
    if arguments.action == "clear":
        cache = _native.DiskCache.from_environment()
        cache.shrink_to(0)
        if left := len(cache.entry_sizes()):
            raise PermissionError(f"{left} kernels in {cache.folder} could not be removed")
    state = describe()
    print(f"{state.folder}: {state.contents}")
    if state.problem:
        print(state.problem)
    return 0


def _find_problem(cache: _native.DiskCache) -> str | None:
    folder = cache.folder
    if not folder.parts:
        return "There is no HOME"
    nearest = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
    if not nearest.is_dir() or not os.access(nearest, os.W_OK | os.X_OK):
        return f"{nearest} is not a folder that you can write to"
    if nearest == folder and not cache.is_private():
        return "Another user owns the folder or can write to it"
    return None
