from collections.abc import Mapping, Sequence
from enum import Enum
from os import PathLike
from pathlib import Path
from typing import Any

CUDA: Runtime
ROCM: Runtime
FFI_VERSION: tuple[int, int]
HEADERS_DIGEST: str
LARGEST_SIZE: int
LARGEST_SMALL_SIZE: int
MEASURED_BATCHES: list[int]
MEASURED_COLUMNS: list[int]
LEAST_SHARED_BYTES: int

class Device:
    def __init__(
        self, architecture: str, wave_width: int, multiprocessors: int, shared_bytes: int = ...
    ) -> None: ...
    @property
    def architecture(self) -> str: ...
    @property
    def wave_width(self) -> int: ...
    @property
    def multiprocessors(self) -> int: ...
    @property
    def shared_bytes(self) -> int: ...

class Row:
    @property
    def signature(self) -> str: ...
    @property
    def attributes(self) -> list[str]: ...
    @property
    def has_columns(self) -> bool: ...
    @property
    def largest_size(self) -> int: ...
    @property
    def header(self) -> str: ...
    @property
    def is_for_teams(self) -> bool: ...
    @property
    def is_banded(self) -> bool: ...

OPERATIONS: dict[str, Row]
LONGEST_BAND: int
MOST_OPERANDS: int
MOST_RESULTS: int

class GpuPlan:
    @property
    def name(self) -> str: ...
    @property
    def text(self) -> str: ...
    @property
    def blocks(self) -> int: ...
    @property
    def threads(self) -> int: ...
    @property
    def shared_bytes(self) -> int: ...
    @property
    def slices(self) -> int: ...

class Runtime:
    def driver(self) -> tuple[str, Path]: ...
    def compiler(self, architecture: str = "") -> tuple[str, Path]: ...
    def device(self, ordinal: int, /) -> Device: ...
    def impersonate(self, ordinal: int, older: Device, /) -> None: ...
    def owner_of(self, pointer: int, /) -> int: ...
    def compile_log(self, text: str, architecture: str, headers: Mapping[str, str] = {}) -> str: ...
    def binary(self, text: str, architecture: str, headers: Mapping[str, str] = {}) -> bytes: ...
    def launch(self, plan: GpuPlan, ordinal: int, stream: int, parameter: bytes, /) -> None: ...

class DiskCache:
    @staticmethod
    def from_environment() -> DiskCache: ...
    @property
    def folder(self) -> Path: ...
    @property
    def capacity(self) -> int: ...
    def is_private(self) -> bool: ...
    def read(self, key: str, /) -> bytes | None: ...
    def write(self, key: str, value: bytes, /) -> None: ...
    def entry_sizes(self) -> list[int]: ...
    def shrink_to(self, size: int, /) -> None: ...

class Dispatch(Enum):
    SHOAL = 0
    JAX_NARROWLY = 1
    JAX = 2

class CpuCode:
    def __init__(self, address: int, item_cost: int, item_grain: int, parts: int = 0) -> None: ...

class GpuCode:
    def __init__(
        self,
        binaries: Mapping[str, bytes],
        entry: str,
        parameter_offsets: Sequence[int],
        grid: Sequence[int],
        block: Sequence[int],
        items_per_grid: int,
        shared_bytes: int,
    ) -> None: ...

class Plugin:
    @staticmethod
    def open(api: Any, /) -> Plugin: ...
    @property
    def version(self) -> tuple[int, int]: ...
    @property
    def file(self) -> Path: ...
    def extensions(self) -> list[tuple[str, int, int]]: ...
    def register_custom_call(
        self, name: str, stages: dict[str, Any], is_typed: bool, traits: int, /
    ) -> None: ...
    def register_type(self, name: str, type_id: Any, type_info: Any, /) -> int: ...

def targets(platform: str, /) -> dict[str, dict[str, Any]]: ...
def op_targets(platform: str, /) -> dict[str, dict[str, Any]]: ...
def has_program(key: int, /) -> bool: ...
def add_program(
    key: int,
    name: str,
    item_bytes: Sequence[int],
    batch_rank: int,
    needs_strides: bool,
    code: CpuCode | GpuCode,
    workspace_bytes: int,
    updated: Sequence[int],
    /,
) -> None: ...
def dry_run_program(runtime: Runtime, ordinal: int, key: int, count: int, /) -> None: ...
def measured_dispatch(
    platform: str,
    operation: str,
    dtype: str,
    n: int | tuple[int, int],
    batch: int,
    columns: int,
    /,
) -> Dispatch: ...
def workspace_bytes(
    operation: str,
    dtype: str,
    n: int | tuple[int, int],
    batch: int,
    columns: int,
    attributes: dict[str, int],
    shared_bytes: int,
    /,
) -> int: ...
def spell_operation(
    operation: str,
    dtype: str,
    n: int | tuple[int, int],
    columns: int,
    attributes: dict[str, int],
    /,
) -> str: ...
def scratch_entries(
    operation: str,
    dtype: str,
    n: int | tuple[int, int],
    columns: int,
    attributes: dict[str, int],
    /,
) -> int: ...
def active_isa() -> str: ...
def use_isa(name: str, /) -> None: ...
def supported_isas() -> list[str]: ...
def add_package_folder(folder: str | PathLike[str], /) -> None: ...
def plan_for_gpu(
    device: Device,
    operation: str,
    dtype: str,
    n: int | tuple[int, int],
    batch: int,
    columns: int = 1,
    attributes: Mapping[str, int] = {},
    lanes_and_panel: tuple[int, int] | None = None,
) -> GpuPlan: ...
def prepare_on_gpu(
    runtime: Runtime,
    ordinal: int,
    operation: str,
    dtype: str,
    n: int | tuple[int, int],
    batch: int,
    columns: int,
    attributes: dict[str, int],
    /,
) -> None: ...
def dry_run_on_gpu(
    runtime: Runtime,
    ordinal: int,
    operation: str,
    dtype: str,
    n: int,
    batch: int,
    columns: int = 1,
    attributes: Mapping[str, int] = {},
) -> None: ...
