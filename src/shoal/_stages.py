"""The stages in which XLA calls an FFI handler."""

from collections.abc import Mapping
from typing import Any

_STAGES = ("instantiate", "prepare", "initialize", "execute")


def require_stages(handler: Any) -> dict[str, Any]:
    """A handler is one thing to execute, or a mapping by stage."""
    stages = dict(handler) if isinstance(handler, Mapping) else {"execute": handler}
    if "execute" not in stages or not stages.keys() <= set(_STAGES):
        raise ValueError(f"a handler needs 'execute', and may have {_STAGES[:3]}; got {[*stages]}")
    return stages
