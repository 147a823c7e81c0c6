"""A user's C++ source with the headers that it includes.

Shoal reads them all itself and gives them numbered names. So a cache key holds exactly what was
compiled, and no path reaches a compiler. Messages get the real names back.
"""

import copy
import linecache
import os
import re
import traceback
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

PathLike = os.PathLike[str]

_INCLUDE = re.compile(r'^([ \t]*#[ \t]*include[ \t]*)(?:"([^"\n]+)"|<([^>\n]+)>)', re.MULTILINE)
_PLACE = re.compile(r'(?:[^\s:"(]*/)?shoal_user_(\d+)\.h(?:\((\d+)\)|:(\d+))?')


def header_name(index: int) -> str:
    return f"shoal_user_{index}.h"


@dataclass
class Snapshot:
    headers: dict[str, str] = field(default_factory=dict)
    """Number 0 is the source itself."""
    files: list[Path | None] = field(default_factory=list)
    """Where each came from, or None for text that was given inline."""
    stamps: dict[Path, Hashable] = field(default_factory=dict)
    """Of every place that was looked at, even if it held no file."""


class Source:
    def __init__(self, source: str | PathLike, include_dirs: Sequence[str | PathLike]) -> None:
        if not isinstance(source, str | os.PathLike):
            raise TypeError(f"a kernel's source is a string or a Path, got {type(source).__name__}")
        if isinstance(source, str) and not {"(", "#"} & set(source):
            raise ValueError(f"{source!r} is not C++. To name a file, pass a pathlib.Path.")
        if isinstance(include_dirs, str | os.PathLike):
            include_dirs = [include_dirs]
        self._given = source if isinstance(source, str) else Path(source).absolute()
        self._folders = [Path(folder).absolute() for folder in include_dirs]
        package = str(Path(__file__).parents[1]) + os.sep
        self._callers = [
            (frame.f_code.co_filename, line)
            for frame, line in traceback.walk_stack(None)
            if not frame.f_code.co_filename.startswith(package)
        ]
        caller = Path(self._callers[0][0] if self._callers else "").absolute()
        self._home = caller.parent if caller.is_file() else Path.cwd()
        self._head = self._tail = ""
        self._snapshot = self._read()

    @classmethod
    def of_headers(cls, headers: Mapping[str, str]) -> Self:
        """From what `users_headers` gave. It has no files."""
        source = cls("#", ())
        source._given, source._callers = headers[header_name(0)], []
        source._snapshot = Snapshot(dict(headers), [None] * len(headers))
        return source

    def __setstate__(self, state: dict[str, object]) -> None:
        """Where its files are absent, a copy keeps the text that they had."""
        vars(self).update(state)
        if not all(file.is_file() for file in filter(None, self._snapshot.files)):
            self._snapshot = replace(self._snapshot, stamps={})

    def between(self, head: str, tail: str) -> Self:
        """A copy with generated code around the user's, whose lines keep their numbers."""
        extended = copy.copy(self)
        extended._head, extended._tail = f"{head}\n#line 1\n", f'\n\n#line 1 "generated"\n{tail}\n'
        return extended

    def current(self) -> Snapshot:
        snapshot, root = self._refresh(), header_name(0)
        text = self._head + snapshot.headers[root] + self._tail
        return replace(snapshot, headers=snapshot.headers | {root: text})

    def users_headers(self) -> dict[str, str]:
        """Without any generated code."""
        return self._refresh().headers

    def revision(self) -> Hashable:
        return tuple(self._refresh().stamps.values())

    def translate(self, message: str, snapshot: Snapshot) -> str:
        """Points a compiler's message at the user's own files and lines."""

        def place(match: re.Match[str]) -> str:
            file = snapshot.files[int(match[1])]
            name, lines_before = (str(file), 0) if file else self._locate_text()
            line = match[2] or match[3]
            return f"{name}:{int(line) + lines_before}" if line else name

        return _PLACE.sub(place, message)

    def _locate_text(self) -> tuple[str, int]:
        """The Python file that has the inline source, and how many lines come before it."""
        wanted = [line.strip() for line in str(self._given).split("\n")]
        for name, call_line in self._callers:
            lines = linecache.getlines(name)
            starts = [
                start
                for start in range(len(lines) - len(wanted) + 1)
                if all(part in lines[start + i] for i, part in enumerate(wanted))
            ]
            if starts:
                return name, min(starts, key=lambda start: abs(start - call_line))
        return "<source>", 0

    def _refresh(self) -> Snapshot:
        if any(stamp(path) != known for path, known in self._snapshot.stamps.items()):
            self._snapshot = self._read()
        return self._snapshot

    def _read(self) -> Snapshot:
        snapshot = Snapshot()

        def add(file: Path | None, text: str) -> str:
            name = header_name(len(snapshot.files))
            snapshot.files.append(file)
            home = file.parent if file else self._home
            snapshot.headers[name] = _INCLUDE.sub(lambda match: redirect(match, home), text)
            return name

        def add_file(path: Path) -> str:
            if (file := path.resolve()) in snapshot.files:
                return header_name(snapshot.files.index(file))
            return add(file, file.read_text("utf-8-sig", errors="replace"))

        def redirect(match: re.Match[str], home: Path) -> str:
            name = match[2] or match[3]
            folders = [home, *self._folders] if match[2] else self._folders
            for folder in [] if name.startswith("shoal/") else folders:
                snapshot.stamps[folder / name] = stamp(folder / name)
                if (folder / name).is_file():
                    return f'{match[1]}"{add_file(folder / name)}"'
            return match[0]

        if isinstance(self._given, str):
            add(None, self._given)
        else:
            snapshot.stamps[self._given] = stamp(self._given)
            add_file(self._given)
        return snapshot


def stamp(path: Path) -> Hashable:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def require_identifier(role: str, name: object, *, qualified: bool = False) -> str:
    """Names are the only text of a declaration that reaches generated code."""
    word = r"[A-Za-z_]\w*"
    pattern = rf"{word}(::{word})*" if qualified else word
    if not isinstance(name, str) or not re.fullmatch(pattern, name, re.ASCII):
        raise ValueError(f"{role} must be a C++ identifier, got {name!r}")
    return name
