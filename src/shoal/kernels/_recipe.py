"""Builds the kernel of a call that was lowered in another process. The handler calls this."""

from shoal._codegen.dual_rules import DualRules
from shoal._codegen.recipe import read_recipe
from shoal._codegen.source import Source
from shoal.kernels._cpp import Cpp
from shoal.kernels._raw import Raw

_FORMS: dict[str, type[Cpp | Raw]] = {"Cpp": Cpp, "Raw": Raw}


def build(recipe: str) -> int:
    """Returns the program's key."""
    instance, settings = read_recipe(recipe)
    form, headers, rules = (settings.pop(name, None) for name in ("form", "headers", "rules"))
    kernel = _FORMS[form]("#", **settings)
    kernel._source = Source.of_headers(headers)
    if rules:
        kernel._source = DualRules(**rules).around(kernel._source)
    return kernel._load(instance)
