"""The names that a user's source may count on, on a platform whose compiler lacks them.

A source gets one only if it uses the name and does not declare it. One with its own `min` or `M_PI`
so means what it would without this.
"""

import math
import re
from collections.abc import Mapping
from functools import cache

from shoal._codegen.instance import Instance

# A GPU's compiler has these, and a CPU's has the first constants.
_FUNCTIONS = ("min", "max", "rsqrt", "rsqrtf", "sincos")
_OF_COMPLEX = (
    *("real", "imag", "abs", "arg", "sqrt", "exp", "log", "pow"),
    *("sin", "cos", "tan", "sinh", "cosh", "tanh"),
)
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
# hipRTC has only the one for double. A template gives way to a version that has both.
_SINCOS_FOR_HIP = """#ifdef __HIP__
template <class = void> __device__ void sincos(float x, float* s, float* c) { sincosf(x, s, c); }
#endif"""
# CUDA's own cannot choose between float and double for an integer.
_MIXED_ON_GPU = """template <class A, class B>
  requires(requires(A a) {{ a << 1; }} != requires(B b) {{ b << 1; }} &&
           (shoal::kIsSame<decltype(A() + B()), float> ||
            shoal::kIsSame<decltype(A() + B()), double>))
SHOAL_INLINE auto {0}(A a, B b) {{ return ::f{0}(decltype(a + b)(a), decltype(a + b)(b)); }}"""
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
    real = [x for x in _FUNCTIONS if is_cpu and not (is_open and x in ("min", "max"))]
    groups = {"math": real, "complex_math": _OF_COMPLEX * (is_complex or "Complex" in text)}
    for header, names in groups.items():
        if wanted := [x for x in names if _is_needed(x, text)]:
            lines.append(f'#include "shoal/op/{header}.h"')
            lines += [f"using shoal::op::{header}::{name};" for name in wanted]

    if not is_cpu and _is_needed("sincos", text):
        lines.append(_SINCOS_FOR_HIP)
    for name in () if is_cpu else ("min", "max"):
        if _is_needed(name, text):
            lines.append(_MIXED_ON_GPU.format(name))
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
