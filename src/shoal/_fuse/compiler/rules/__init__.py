"""How each operation of array form is expanded, by its name."""

from shoal._fuse.compiler.expand import Rule
from shoal._fuse.compiler.rules import (
    calls,
    control,
    elementwise,
    indexing,
    reductions,
    shapes,
    sort,
)

RULES: dict[str, Rule] = {
    name: rule
    for module in (elementwise, shapes, indexing, reductions, sort, control, calls)
    for name, rule in module.RULES.items()
}
