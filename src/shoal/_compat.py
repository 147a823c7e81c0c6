"""This package's every use of JAX's private names, so that a new JAX release touches one file.

Where a name has moved, Shoal warns and does without it.
"""

import pkgutil
import warnings
from collections import namedtuple
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import jax
from jax.extend import source_info_util
from jax.extend.core import Jaxpr, JaxprEqn, Primitive, jaxprs_in_params
from jax.extend.mlir.dialects import func
from jax.interpreters import mlir

if TYPE_CHECKING:
    from jax._src.interpreters.mlir import LoweringRuleContext
else:
    LoweringRuleContext = Any

__all__ = [
    "EigResult",
    "EighResult",
    "LoweringRuleContext",
    "QRResult",
    "SVDResult",
    "SlogdetResult",
]

# Before this release, JAX's derivative of a Cholesky factor took any tangent as Hermitian.
CHOLESKY_TRUSTS_TANGENT = jax.__version_info__ < (0, 11, 2)

# The functions behind `jax.scipy.linalg`'s, which are not jitted themselves.
SCIPY_CHOLESKY = "jax._src.scipy.linalg:_cholesky"
SCIPY_CHO_SOLVE = "jax._src.scipy.linalg:_cho_solve"
SCIPY_SOLVE = "jax._src.scipy.linalg:_solve"
SCIPY_SOLVE_TRIANGULAR = "jax._src.scipy.linalg:_solve_triangular"
SCIPY_SQRTM = "jax._src.scipy.linalg:_sqrtm"

# From JAX 0.12 the public `qr` warns in its caller's name, which a frame of Shoal's would take.
QR_BODY = "jax._src.numpy.linalg:_qr"
LSTSQ_BODY = "jax._src.numpy.linalg:_lstsq"
# From JAX 0.12 `lstsq` differentiates the pseudo-inverse itself, in this function.
LSTSQ_RULE = "jax._src.numpy.linalg:_lstsq_solve"

CHECKIFY = [
    f"jax._src.checkify:{name}"
    for name in ("error_checks", "nan_error_check", "checkify_jaxpr", "user_checks")
]
PLATFORM_LOWERINGS = "jax._src.interpreters.mlir:_platform_specific_lowerings"
DEFAULT_LOWERINGS = "jax._src.interpreters.mlir:_lowerings"
LOWER_PROGRAM = "jax._src.interpreters.mlir:lower_jaxpr_to_module"
GEQRF = "jax._src.lax.linalg:geqrf_p"
ORMQR = "jax._src.lax.linalg:ormqr_p"
PURE_CALLBACK = "jax._src.callback:pure_callback_p"
CUSTOM_VMAP = "jax._src.custom_batching:custom_vmap_p"
_DISCOVER_PLUGINS = "jax._src.xla_bridge:_discover_and_register_pjrt_plugins"
_BACKEND_FACTORIES = "jax._src.xla_bridge:_backend_factories"


def find(name: str) -> Any:
    """The object called `module:attribute`, or None."""
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError):
        return None


def warn_of_changes(holding: Mapping[str, bool], consequence: str) -> None:
    if names := [name for name, holds in holding.items() if not holds]:
        warnings.warn(
            f"JAX {jax.__version__} has moved or changed {', '.join(names)}. {consequence} "
            "A newer Shoal may know this release.",
            RuntimeWarning,
            stacklevel=2,
        )


def hide_own_frames() -> None:
    """So that profiles and errors name the caller's line, as they do for JAX's own functions."""
    source_info_util.register_exclusion(f"{Path(__file__).parent}/")


def find_plugins() -> dict[str, Any]:
    """Each plugin's `PJRT_Api*` in a capsule, by name. Loads them, but starts no backend."""
    found = {name: find(name) for name in (_DISCOVER_PLUGINS, _BACKEND_FACTORIES)}
    discover, factories = found.values()
    if discover is None or factories is None:
        holding = {name: value is not None for name, value in found.items()}
        warn_of_changes(holding, "Shoal cannot find plugins by name.")
        return {}
    discover()
    return {name: each.c_api for name, each in factories.items() if each.c_api is not None}


def find_lowering(primitive: Primitive, platform: str) -> Callable[..., Any] | None:
    """The rule that JAX would use now, if there is one. Both of its tables must exist."""
    specific, default = find(PLATFORM_LOWERINGS), find(DEFAULT_LOWERINGS)
    entry = specific.get(platform, {}).get(primitive) or default.get(primitive)
    return getattr(entry, "rule", None)


def is_exporting(context: LoweringRuleContext) -> bool:
    parameters = getattr(context.module_context, "lowering_parameters", None)
    return getattr(parameters, "for_export", False)


def count_automatic_devices(context: LoweringRuleContext) -> int:
    """The devices over which the compiler may split the operation that is being lowered."""
    axes: Any = context.module_context.axis_context
    if not hasattr(axes, "manual_axes"):
        return int(getattr(axes, "num_devices", 1))
    count = 1
    for name, size in axes.mesh.shape.items():
        count *= 1 if name in axes.manual_axes else size
    return count


class Body(NamedTuple):
    """A jaxpr that an equation runs."""

    kind: Literal["call", "loop", "other"]
    """A call's results are the equation's."""
    jaxpr: Jaxpr
    operands: slice
    """Those of the equation that are the body's first inputs, every time that it runs."""


def list_bodies(equation: JaxprEqn) -> list[Body]:
    """If the parameters are not as expected, nothing is said of a body's operands."""
    name, params = equation.primitive.name, equation.params
    jaxprs = list(jaxprs_in_params(params))
    with suppress(AttributeError, KeyError, TypeError, ValueError):
        if name == "scan":
            count = len(params["ft_in"].unpack()[0]) if "ft_in" in params else params["num_consts"]
            return [Body("loop", each, slice(count)) for each in jaxprs]
        if name == "while":
            middle, end = accumulate([params["cond_nconsts"], params["body_nconsts"]])
            return [
                Body("loop", _open(params["cond_jaxpr"]), slice(middle)),
                Body("loop", _open(params["body_jaxpr"]), slice(middle, end)),
            ]
        if name == "custom_linear_solve":
            _, begin, end, _ = accumulate(params["const_lengths"])
            return [Body("other", _open(params["jaxprs"].solve), slice(begin, end))]
    if name == "cond":
        return [Body("other", each, slice(1, None)) for each in jaxprs]
    counts = [(len(each.invars), len(each.outvars)) for each in jaxprs]
    if counts == [(len(equation.invars), len(equation.outvars))]:
        return [Body("call", jaxprs[0], slice(None))]
    return [Body("other", each, slice(0)) for each in jaxprs]


def count_carried(loop: JaxprEqn) -> int | None:
    """Of a `while` or a `scan`. None if its results are not those of its body."""
    body = list_bodies(loop)[-1].jaxpr
    if len(body.outvars) != len(loop.outvars):
        return None
    if loop.primitive.name == "while":
        return len(loop.outvars)
    params = loop.params
    return len(params["ft_in"].unpack()[1]) if "ft_in" in params else int(params["num_carry"])


def lower_apart(
    context: LoweringRuleContext,
    platform: str,
    function: Callable[..., Any],
    avals: Sequence[Any],
    rules: Mapping[Primitive, Callable[..., Any]],
) -> Any:
    """Lowers a function to "main" of a new module, with `rules` in place of JAX's own."""
    outer = context.module_context
    overrides: Any = tuple(rules.items())
    module = mlir.ModuleContext(
        platforms=[platform],
        backend=outer.backend,
        axis_context=outer.axis_context,
        keepalives=[],
        channel_iterator=iter(range(1, 2**31)),
        host_callbacks=[],
        lowering_parameters=mlir.LoweringParameters(
            override_lowering_rules=overrides, hoist_constants_as_args=False
        ),
        context=outer.context,
    )
    inner = context.replace(
        module_context=module, avals_in=avals, tokens_out=None, const_lowering={}, platforms=None
    )
    types = [mlir.ir.RankedTensorType.get(x.shape, mlir.dtype_to_ir_type(x.dtype)) for x in avals]

    def main(*values: Any) -> Any:
        return mlir.lower_fun(function, multiple_results=True)(inner, *values)

    with module.ip:
        func.FuncOp.from_py_func(*types)(main)  # type: ignore[attr-defined, unused-ignore]
    return module.module


def find_program(arguments: Sequence[Any]) -> Jaxpr | None:
    """The jaxpr among the positional arguments of `LOWER_PROGRAM`."""
    return next(jaxprs_in_params({"arguments": tuple(arguments)}), None)


def _open(jaxpr: Any) -> Jaxpr:
    (opened,) = jaxprs_in_params({"jaxpr": jaxpr})
    return opened


def _jit_and_bind(primitive: Primitive, *operands: jax.Array, **params: Any) -> Any:
    with jax.disable_jit(False):
        return jax.jit(partial(primitive.bind, **params))(*operands)


# The private names that Shoal needs with the switch off too, and whether each is there.
ESSENTIALS: dict[str, bool] = {}


def _find_or(name: str, fallback: Any) -> Any:
    found = find(name)
    ESSENTIALS[name] = found is not None
    return found or fallback


def _find_result(name: str, fields: str) -> Any:
    return _find_or(f"jax._src.numpy.linalg:{name}", namedtuple(name, fields))


if TYPE_CHECKING:
    from jax._src.numpy.linalg import EighResult, EigResult, QRResult, SlogdetResult, SVDResult
else:
    EigResult = _find_result("EigResult", "eigenvalues eigenvectors")
    EighResult = _find_result("EighResult", "eigenvalues eigenvectors")
    QRResult = _find_result("QRResult", "Q R")
    SlogdetResult = _find_result("SlogdetResult", "sign logabsdet")
    SVDResult = _find_result("SVDResult", "U S Vh")

# Compiles and runs one primitive, also where `jit` is disabled.
run_eagerly: Callable[..., Sequence[jax.Array]] = _find_or(
    "jax._src.dispatch:apply_primitive", _jit_and_bind
)
# Inside `shard_map`, makes each operand vary over every mesh axis that any of them does.
vary_alike: Callable[..., Sequence[jax.Array]] = _find_or(
    "jax._src.core:auto_insert_reshard", lambda *operands: operands
)
is_outside_traces: Callable[[], bool] = _find_or("jax._src.core:trace_state_clean", lambda: True)

warn_of_changes(ESSENTIALS, "Shoal still works, but perhaps not under every transformation.")
