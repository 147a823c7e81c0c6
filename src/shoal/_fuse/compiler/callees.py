"""The C++ functions that a kernel calls."""

import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from shoal._codegen.instance import Instance
from shoal._codegen.source import Snapshot, header_name
from shoal._fuse.compiler.ir import WAVE, DeclinedError, Shape

_DEFINITION = re.compile(r"(\w+)\s*\([^;{}]*\)[\w\s]*\{|#\s*define\s+(\w+)")
_KEYWORDS = {"", "if", "constexpr", "for", "while", "switch", "catch"}


@dataclass(frozen=True)
class Solver:
    """One of Shoal's operations, at one size."""

    name: str
    header: str
    arguments: str
    """Its function and its `Spec`, for a template."""
    extents: Sequence[Shape]
    """Each array's rows and columns."""
    is_for_teams: bool
    factors: bool
    lanes: int
    """Those that make the call together."""
    work: int
    length: int
    """Of its code, if that is inlined."""
    scratch_bytes: int
    one_copy: Hashable = None
    """The same for the calls that share their code on a GPU."""

    @property
    def has_scratch_buffer(self) -> bool:
        """If not, the groups of a wave have their scratch together, apart from their buffers."""
        return self.is_for_teams or self.lanes > WAVE


@dataclass(frozen=True, eq=False)
class InlinedOp:
    """A user's `Cpp` function, at one size."""

    instance: Instance
    function: str
    source: Snapshot


def gather_sources(callees: Sequence[InlinedOp]) -> tuple[dict[str, str], list[str]]:
    """The headers of them all, and the names of those to include."""
    sources = {tuple(each.source.headers.items()): each for each in callees}
    _require_independent(["\n".join(text for _, text in files) for files in sources])
    headers: dict[str, str] = {}
    roots = []
    for files in sources:
        first = len(headers)

        def renumber(text: str, first: int = first) -> str:
            return re.sub(r"shoal_user_(\d+)\.h", lambda x: header_name(first + int(x[1])), text)

        headers |= {renumber(name): renumber(text) for name, text in files}
        roots.append(header_name(first))
    return headers, roots


def _require_independent(texts: Sequence[str]) -> None:
    """They were written to stand alone. One's overload or macro could capture another's call."""
    for text in texts:
        defined = {name for match in _DEFINITION.findall(text) for name in match} - _KEYWORDS
        for other in texts:
            if other is not text and (shared := defined.intersection(re.findall(r"\w+", other))):
                raise DeclinedError(
                    f"two of its operations' sources both have the name {min(shared)}"
                )
