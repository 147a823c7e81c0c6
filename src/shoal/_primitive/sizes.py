"""Sizes that follow from others, such as `n-1` or `n*(n+1)//2`."""

import ast
import operator
import re
from collections.abc import Mapping
from functools import cache
from typing import Any

NAME = r"[A-Za-z_]\w*"
_TOKENS = re.compile(rf"(\s*(\b{NAME}\b|\b\d+\b|//|[-+*()])){{1,64}}", re.ASCII)
_OPERATORS = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
}


def is_name(text: str) -> bool:
    return re.fullmatch(NAME, text, re.ASCII) is not None


def is_expression(text: str) -> bool:
    """Of names and integers, with at least one name."""
    if not _TOKENS.fullmatch(text):
        return False
    try:
        nodes = [*ast.walk(_parse(text))]
    except SyntaxError:
        return False
    allowed = ast.BinOp, ast.Name, ast.Load, *_OPERATORS
    has_only_those = all(isinstance(x, allowed) or _is_integer(x) for x in nodes)
    return has_only_those and any(isinstance(x, ast.Name) for x in nodes)


def names_in(dimension: str) -> list[str]:
    return re.findall(NAME, dimension, re.ASCII)


def evaluate_size(subject: str, expression: str, sizes: Mapping[str, Any]) -> Any:
    """`subject` begins an error's message."""
    where = ", ".join(f"{name} = {sizes[name]}" for name in sorted({*names_in(expression)}))
    try:
        size = _evaluate(expression, sizes)
    except ZeroDivisionError:
        raise ValueError(f"{subject}: {expression} divides by zero at {where}") from None
    if isinstance(size, int) and size < 0:
        raise ValueError(f"{subject}: the size {expression} is {size} at {where}")
    return size


def _evaluate(expression: str, sizes: Mapping[str, Any]) -> Any:
    def value_of(node: Any) -> Any:
        if isinstance(node, ast.BinOp):
            return _OPERATORS[type(node.op)](value_of(node.left), value_of(node.right))
        return sizes[node.id] if isinstance(node, ast.Name) else node.value

    return value_of(_parse(expression))


@cache
def _parse(text: str) -> ast.expr:
    return ast.parse(text, mode="eval").body


def _is_integer(node: ast.AST) -> bool:
    return isinstance(node, ast.Constant) and type(node.value) is int
