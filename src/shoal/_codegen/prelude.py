"""The names that a user's source may count on, on a platform whose compiler lacks them.

A source gets one only if it uses the name and does not declare it. One with its own `min` or `M_PI`
so means what it would without this.
"""

import math
import re
from collections.abc import Mapping
from functools import cache

from shoal._codegen.instance import Instance

# Those of shoal/op/math.h.
_ON_GPU = ("min", "max", "sincos")
_ON_CPU = (*_ON_GPU, "rsqrt", "rsqrtf")
_OF_COMPLEX = (
    *("real", "imag", "abs", "arg", "sqrt", "exp", "log", "pow"),
    *("sin", "cos", "tan", "sinh", "cosh", "tanh"),
)
# A CPU's compiler has these.
_MACROS = {
    "INFINITY": "shoal::bit_cast<float>(0x7f800000)",
    "NAN": "shoal::bit_cast<float>(0x7fc00000)",
    "M_PI": math.pi.hex(),
    "M_PI_2": (math.pi / 2).hex(),
    "M_PI_4": (math.pi / 4).hex(),
    "M_E": math.e.hex(),
    "M_LN2": math.log(2).hex(),
    "M_LN10": math.log(10).hex(),
    "M_SQRT2": math.sqrt(2).hex(),
    "M_SQRT1_2": math.sqrt(0.5).hex(),
}
# Words that can stand before a name which is not being declared.
_NOT_A_TYPE = r"(?!(?:return|else|case|do|and|or|not|throw)\b)"


def write_prelude(instance: Instance, headers: Mapping[str, str]) -> str:
    is_complex = any(x.dtype.kind == "c" for x in instance.arrays)
    return _write("\n".join(headers.values()), instance.platform == "cpu", is_complex)


@cache
def _write(source: str, is_cpu: bool, is_complex: bool) -> str:
    text = re.sub(r'//.*|/\*[\s\S]*?\*/|"(?:\\.|[^"\\\n])*"', " ", source)
    lines = []
    if not is_cpu:
        for name, value in _MACROS.items():
            if re.search(rf"\b{name}\b", text) and not _is_declared(name, text):
                lines.append(f"#ifndef {name}\n#define {name} {value}\n#endif")

    # An opened namespace brings its own `min` and `max`.
    is_open = re.search(r"\busing\s+namespace\b", text)
    real = [x for x in _ON_CPU if not (is_open and x in ("min", "max"))] if is_cpu else _ON_GPU
    groups = {"math": real, "complex_math": _OF_COMPLEX * (is_complex or "Complex" in text)}
    for header, names in groups.items():
        if wanted := [x for x in names if _is_needed(x, text)]:
            lines.append(f'#include "shoal/op/{header}.h"')
            lines += [f"using shoal::op::{header}::{name};" for name in wanted]

    # One file may have the functions of several operations, of which only some have sums.
    if re.search(r"\bSum\s*<", text) and not re.search(r"\b(class|struct|using)\s+Sum\b", text):
        lines.append('#include "shoal/op/sum.h"')
    if _is_needed("assert", text):
        lines.append('#include "shoal/op/assert.h"')
    return "".join(f"{line}\n" for line in lines)


def _is_needed(name: str, text: str) -> bool:
    is_called = re.search(rf"(?<![\w.:])(?<!->){name}\s*\(", text) is not None
    return is_called and not _is_declared(name, text)


def _is_declared(name: str, text: str) -> bool:
    """Errs towards yes, which leaves the source as it would be with no prelude."""
    after_type = rf"(?:\b{_NOT_A_TYPE}\w+\s+|[\w>]&\s*){name}\s*\("
    # `x > min(a, b)` looks like a function whose type ends in a template's bracket, but for a body.
    defined = rf"[>*&]\s*{name}\s*\((?:[^;{{}}()]|\([^;{{}}()]*\))*\)\s*(?:noexcept\s*)?\{{"
    kinds = r"\#\s*define|auto" if name.islower() else r"\#\s*define|auto|float|double"
    as_other = rf"(?:{kinds})\s+{name}\b|\busing\s+[\w:]+::{name}\b"
    return re.search("|".join([after_type, defined, as_other]), text) is not None
