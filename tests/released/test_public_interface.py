"""What programs may rely on, and what exported programs store.

The files in released/ may gain entries. An entry that changes or goes breaks somebody's program.
"""

import argparse
import dataclasses
import inspect
import re
import tomllib
from pathlib import Path

import jax
import numpy as np
import pytest

import shoal
from _shoal_jax_plugin import _native
from shoal import _cli, linalg
from shoal.linalg._adjugate import adjugate_p
from shoal.linalg._matmul import by_kernel
from shoal.linalg._pivots import pivots_to_permutation_p
from shoal.linalg._qr import apply_reflectors_p, qr_reflectors_p
from support.functions import assert_close
from support.matrices import normal, positive_definite
from support.ops import make_shipped_program
from support.processes import ROOT
from support.pullbacks import pullback_case

RELEASED = Path(__file__).parent


def describe_callable(name, value):
    signature = inspect.signature(value)
    bare = [each.replace(annotation=each.empty) for each in signature.parameters.values()]
    return f"{name}{signature.replace(parameters=bare, return_annotation=signature.empty)}"


def describe_module(module):
    for name in module.__all__:
        value, path = getattr(module, name), f"{module.__name__}.{name}"
        if inspect.ismodule(value):
            yield from describe_module(value)
            continue
        yield describe_callable(path, value)
        if inspect.isclass(value) and not issubclass(value, tuple):
            for member, method in inspect.getmembers(value, inspect.isfunction):
                if member == "__call__" or not member.startswith("_"):
                    yield describe_callable(f"{path}.{member}", method)


def describe_results():
    a = np.eye(2)
    (call,) = shoal.explain(linalg.inv, a)
    named = {name: getattr(linalg, name)(a) for name in ("slogdet", "qr", "eigh", "svd", "eig")}
    for name, result in named.items():
        yield f"shoal.linalg.{name} returns {', '.join(result._fields)}"
    fields = [name for name in dir(call) if name[0] != "_" and not callable(getattr(call, name))]
    yield f"shoal.explain lists {', '.join(fields)}"
    report = dataclasses.fields(inspect.signature(shoal.check).return_annotation)
    yield f"shoal.check returns {', '.join(field.name for field in report)}"


def describe_commands():
    for name, command in _cli.COMMANDS.items():
        parser = argparse.ArgumentParser(add_help=False)
        command.add_arguments(parser)
        for action in parser._actions:
            for word in action.option_strings or action.choices:
                yield f"shoal {name} {word}"


def describe_variables():
    sources = [*ROOT.glob("cpp/**/*.cc"), *ROOT.glob("src/**/*.py")]
    return {x for path in sources for x in re.findall(r'\("(SHOAL_\w+)"', path.read_text())}


def describe_targets():
    targets = shoal.plugin.registrations()
    assert targets["cpu"].keys() == targets["cuda"].keys() == targets["rocm"].keys()
    for target in targets["cpu"]:
        attributes = _native.OPERATIONS[re.fullmatch(r"shoal_(\w+)_v\d+", target)[1]].attributes
        yield f"target {target}({', '.join(attributes)})"


def describe_interface():
    return [
        *describe_module(shoal),
        *describe_results(),
        *describe_commands(),
        *sorted(describe_variables()),
        *describe_targets(),
    ]


def test_names_and_signatures():
    assert describe_interface() == (RELEASED / "interface.txt").read_text().splitlines()


def test_version(capsys):
    with pytest.raises(SystemExit, match="0"):
        _cli.main(["--version"])
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert capsys.readouterr().out == f"{project['version']}\n"


@pytest.mark.parametrize("module", [shoal, linalg, shoal.kernels], ids=lambda each: each.__name__)
def test_nothing_else_looks_public(module):
    assert {name for name in vars(module) if name[0] != "_"} == set(module.__all__)


def call_every_target(a, b):
    """The stored programs are exports of this, so it must keep its meaning."""
    lu, pivots, status = linalg.lu_factor(a, return_info=True)
    reflectors = qr_reflectors_p(b)
    small = a[:, :3, :3]
    return [
        *(lu, pivots, status, linalg.inv(a), linalg.det(small), *linalg.slogdet(a)),
        *(linalg.lu_solve((lu, pivots), b, trans) for trans in range(3)),
        *(linalg.solve(a, b), linalg.solve(a, b, assume_a="pos")),
        *adjugate_p(small),
        *pivots_to_permutation_p(pivots),
        *(linalg.cholesky(a), linalg.cholesky(a, upper=True, symmetrize_input=False)),
        *(linalg.cho_solve((a, lower), b) for lower in (False, True)),
        *(linalg.solve_triangular(a, b, trans, trans == 1, trans == 2) for trans in range(3)),
        *(*linalg.qr(b), *linalg.qr(b, "complete"), linalg.qr(a, "r"), *reflectors),
        *apply_reflectors_p(*reflectors, b, adjoint=True),
        *(*linalg.eigh(a), linalg.eigvalsh(a, "U", symmetrize_input=False)),
        *(*linalg.svd(b), *linalg.svd(b, False), linalg.svdvals(a)),
    ]


# On a GPU the larger has workspaces.
@pytest.mark.parametrize("name", ["complex128-4", "float64-100"])
def test_stored_program(name):
    stored = jax.export.deserialize(bytearray((RELEASED / f"{name}.jaxexport").read_bytes()))
    assert len(set(re.findall(r"@shoal_\w+_v1", stored.mlir_module()))) == 20
    dtype, n = name.split("-")
    a = positive_definite((5, int(n), int(n)), dtype)
    a, b = a + np.triu(a, 1) / 8, a[..., :2]
    assert_close(stored.call(a, b), jax.jit(call_every_target)(a, b))


def multiply_in_every_layout(a, b):
    """matmul.jaxexport is an export of this."""
    return [by_kernel(a, b, (x, y, False)) for x in (False, True) for y in (False, True)]


def test_stored_products():
    stored = jax.export.deserialize(bytearray((RELEASED / "matmul.jaxexport").read_bytes()))
    assert stored.mlir_module().count("custom_call @shoal_matmul_v1") == 4 * len(stored.platforms)
    a, b = normal((5, 3, 6), "float64"), normal((5, 6, 4), "float64", seed=1)
    assert_close(stored.call(a, b), [a @ b] * 4)


def call_every_matrix_function(a, b):
    """functions.jaxexport is an export of this."""
    below, middle, above = (a[:, i] for i in range(3))
    return [
        *(*linalg.eig(a), linalg.eigvals(a), *linalg.schur(a)),
        *(linalg.expm(a), *linalg.expm_frechet(a, a.mT), linalg.sqrtm(a), linalg.logm(a)),
        linalg.solve_sylvester(a, a[:, :2, :2], b),
        linalg.tridiagonal_solve(below, middle, above, b),
        linalg.solve_banded((2, 1), a, b),
    ]


def test_stored_matrix_functions():
    stored = jax.export.deserialize(bytearray((RELEASED / "functions.jaxexport").read_bytes()))
    assert len(set(re.findall(r"@shoal_\w+_v1", stored.mlir_module()))) == 10
    a, b = normal((5, 4, 4), "float64") + 4 * np.eye(4), normal((5, 4, 2), "float64")
    assert_close(stored.call(a, b), jax.jit(call_every_matrix_function)(a, b))


PULLBACKS = [
    ("inv", (4, 4), {}),
    ("cholesky", (4, 4), {"source": 2, "upper": 0}),
    ("cholesky", (3, 3), {"source": 0, "upper": 1}),
    ("qr", (4, 3), {}),
    ("eigh", (4, 4), {}),
    ("slogdet", (4, 4), {}),
]


def call_every_pullback(operands):
    """pullbacks.jaxexport is an export of this. Shoal itself never exports these targets."""
    return [
        jax.ffi.ffi_call(f"shoal_{name}_pullback_v1", x[0])(*x, **jax.tree.map(np.int32, options))
        for (name, _, options), x in zip(PULLBACKS, operands, strict=True)
    ]


def test_stored_pullbacks():
    stored = jax.export.deserialize(bytearray((RELEASED / "pullbacks.jaxexport").read_bytes()))
    assert len(set(re.findall(r"@shoal_\w+_pullback_v1", stored.mlir_module()))) == 5
    cases = [pullback_case(name, (5, *shape), "complex128", **x) for name, shape, x in PULLBACKS]
    operands, expected = zip(*cases, strict=True)
    assert_close(stored.call(list(operands)), expected)


def test_an_exported_gradient_needs_no_new_target():
    function = jax.jit(jax.grad(lambda a: linalg.inv(a).sum()))
    allowed = [jax.export.DisabledSafetyCheck.custom_call("shoal_inv_v1")]
    a = positive_definite((20, 4, 4), "float64")
    assert_close(jax.export.export(function, disabled_checks=allowed)(a).call(a), function(a))


def test_stored_operations():
    stored = jax.export.deserialize(bytearray((RELEASED / "operations.jaxexport").read_bytes()))
    assert "@shoal_op_v1" in stored.mlir_module()
    _, reference, operands = make_shipped_program()
    assert_close(stored.call(*operands), reference(*operands), 1e-4)
