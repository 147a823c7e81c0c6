"""Finds the line of a user's program that an operation came from."""

import re
import traceback
from collections.abc import Sequence
from pathlib import Path
from typing import Any

_PACKAGE = Path(__file__).parents[1]


def find_line(locations: Sequence[Any]) -> str | None:
    """From MLIR's locations of the operation and of the calls around it."""
    return _choose(re.findall(r'"([^"]+)":(\d+)', " ".join(map(str, locations))))


def find_current_line() -> str | None:
    return _choose([(x.filename, str(x.lineno)) for x in traceback.extract_stack()[::-1]])


def _choose(places: Sequence[tuple[str, str]]) -> str | None:
    """The innermost that is the user's own, or else a library's."""
    places = [x for x in places if not Path(x[0]).is_relative_to(_PACKAGE)]
    own = [x for x in places if "site-packages" not in Path(x[0]).parts] or places
    return ":".join(own[0]) if own else None
