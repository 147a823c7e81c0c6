"""The public function, which traces a user's and binds the primitive."""

import functools
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import Any, ParamSpec, TypeVar

import jax
import numpy as np
from jax import Array

from shoal import _compat
from shoal._fuse import primitive
from shoal._fuse.dependence import find_needs
from shoal._fuse.lowering import decline
from shoal._fuse.region import Traced
from shoal._primitive import routing

_P = ParamSpec("_P")
_T = TypeVar("_T")
_Around = Callable[[], AbstractContextManager[object]]

# Under `vmap` alone, Python can still look at an array that the items share.
_NEEDS_VALUES = (
    jax.errors.ConcretizationTypeError,
    jax.errors.NonConcreteBooleanIndexError,
    jax.errors.TracerArrayConversionError,
    jax.errors.TracerIntegerConversionError,
)


def fuse(f: Callable[_P, _T], *, fallback: bool = True) -> Callable[_P, _T]:
    """Compiles a function of one item, so that `jax.vmap` of it is one kernel.

    Each item keeps its state in registers, takes its own branches and leaves its own loops. The
    result takes and returns what `f` does, and composes with JAX's transformations.

    As under `jax.jit`, `f` must be pure, and is traced once for each shape and type of its arrays.
    Any other argument, even a Python number, is a constant of the kernel.

    Args:
        f: The function.
        fallback: Whether to run as plain JAX if `f` cannot be fused, or would be slower so. If
            not, it is always fused, or raises `NotImplementedError` with the reason.
    """
    if not callable(f):
        raise TypeError(f"shoal.fuse needs a function, got {type(f).__name__}")
    if fallback not in (True, False):
        raise TypeError(f"shoal.fuse needs fallback=True or False, got {fallback!r}")

    def fused(*arrays: Array, rest: _Rest) -> tuple[list[Array], _Rest]:
        return _apply(f, bool(fallback), arrays, rest)

    cached = jax.jit(fused, static_argnames="rest")

    @functools.wraps(f, updated=())
    def wrapper(*args: _P.args, **kwargs: _P.kwargs) -> _T:
        arrays, rest = _split((args, kwargs))
        # `explain` must see each trace.
        run = cached if rest.is_hashable() and not routing.is_recording() else fused
        try:
            results, rest = run(*arrays, rest=rest)
        except _NEEDS_VALUES as error:
            reason = f"it needs an array's value while it is traced ({type(error).__name__})"
            routing.record_traced(
                decline(_name_of(f), [*map(jax.typeof, arrays)], reason, fallback)
            )
            return f(*args, **kwargs)
        whole: _T = rest.join(results)
        return whole

    return wrapper


@jax.tree_util.register_static
@dataclass(frozen=True)
class _Rest:
    """A tree without its arrays."""

    structure: Any
    leaves: tuple[Any, ...] = field(compare=False)
    """None for an array."""
    identity: tuple[Any, ...]

    def join(self, arrays: Sequence[Array]) -> Any:
        rest = iter(arrays)
        return self.structure.unflatten([next(rest) if x is None else x for x in self.leaves])

    def is_hashable(self) -> bool:
        try:
            hash(self)
        except TypeError:
            return False
        return True


def _split(tree: Any) -> tuple[list[Array], _Rest]:
    def is_array(x: object) -> bool:
        is_numpys = isinstance(x, np.ndarray | np.generic) and x.dtype.kind not in "OSU"
        return is_numpys or isinstance(x, Array)

    leaves, structure = jax.tree.flatten(tree)
    others = tuple(None if is_array(x) else x for x in leaves)
    # 1, 1.0 and True are equal, and so are 0.0 and -0.0.
    identity = tuple((type(x), repr(x) if isinstance(x, float | complex) else x) for x in others)
    return [*filter(is_array, leaves)], _Rest(structure, others, identity)


def bind_fused(f: Callable[..., Any], around: _Around, *arrays: Array) -> list[Array]:
    """For a function from arrays to a list of them. It is always evaluated inside `around`."""
    return _apply(f, True, *_split((arrays, {})), around)[0]


def _apply(
    f: Callable[..., Any],
    fallback: bool,
    arrays: Sequence[Array],
    rest: _Rest,
    around: _Around = nullcontext,
) -> tuple[list[Array], _Rest]:
    def flat(*operands: Array) -> tuple[list[Array], _Rest]:
        args, kwargs = rest.join(operands)
        return _split(f(*args, **kwargs))

    trace = jax.make_jaxpr(flat, return_shape=True)
    closed, (kinds, results_rest) = trace(*arrays)
    # Inside `shard_map`, the gradient of an operand that all devices have ends in a sum over them.
    # If it varies from the start, that sum stays outside the kernel.
    alike = _compat.vary_alike(*arrays)
    if [*map(jax.typeof, alike)] != [*map(jax.typeof, arrays)]:
        other = trace(*alike)[0]
        if other.out_avals == closed.out_avals:
            closed, arrays = other, alike
    # What it closes over is a constant of the kernel, unless that is being traced too.
    captured = {i: x for i, x in enumerate(closed.consts) if isinstance(x, jax.core.Tracer)}
    constants = [None if i in captured else x for i, x in enumerate(closed.consts)]
    jaxpr, operands = closed.jaxpr, [*captured.values(), *arrays]
    operand_impls, result_impls = [*map(_key_impl, operands)], [*map(_key_impl, kinds)]

    def evaluate(*data: Array) -> list[Array]:
        given = iter(map(_as_key, data, operand_impls))
        consts = [next(given) if x is None else x for x in constants]
        with around():
            return [*map(_as_data, jax.core.eval_jaxpr(jaxpr, consts, *given))]

    data = [*map(_as_data, operands)]
    name = _name_of(f)
    avals = [*map(jax.typeof, data)]
    if reason := _find_obstacle(closed, avals):
        routing.record_traced(decline(name, avals, reason, fallback))
        results = evaluate(*data)
    else:
        needs = find_needs(jaxpr, [*captured], len(constants), len(arrays))
        region = Traced(
            name, fallback, avals, [*map(_data_aval, closed.out_avals)], needs, evaluate
        )
        results = primitive.bind(region, data)
    return [*map(_as_key, results, result_impls)], results_rest


def _name_of(f: object) -> str:
    return getattr(f, "__name__", type(f).__name__)


def _find_obstacle(closed: Any, avals: Sequence[Any]) -> str | None:
    if closed.effects:
        return "it has effects, such as printing, a check or a collective"
    if any(axis is not None for x in (*avals, *closed.out_avals) for axis in x.sharding.spec):
        return "one item is split among devices"
    return None


# A kernel gets a random key as its bits.


def is_key(x: Any) -> bool:
    return bool(jax.dtypes.issubdtype(x.dtype, jax.dtypes.prng_key))


def _key_impl(x: Any) -> Any:
    found = []
    if is_key(x):
        jax.eval_shape(lambda key: found.append(jax.random.key_impl(key)), x)
    return found[0] if found else None


def _as_data(x: Any) -> Array:
    return jax.random.key_data(x) if is_key(jax.typeof(x)) else x


def _as_key(data: Array, impl: Any) -> Array:
    return data if impl is None else jax.random.wrap_key_data(data, impl=impl)


def _data_aval(aval: Any) -> Any:
    if not is_key(aval):
        return aval
    data = jax.eval_shape(jax.random.key_data, jax.ShapeDtypeStruct(aval.shape, aval.dtype))
    return aval.update(shape=data.shape, dtype=data.dtype)
