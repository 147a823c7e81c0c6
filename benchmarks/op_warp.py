"""The operations of op_workloads.py in NVIDIA's Warp, for a race on the CPU.

Each function takes a workload's operands, and returns a call. Gradients come from Warp's tape.
"""

# Warp's annotations are calls.
# mypy: disable-error-code="valid-type, untyped-decorator"

from collections.abc import Callable
from typing import Any

import numpy as np
import warp as wp

wp.config.log_level = wp.LOG_WARNING
Call = Callable[[], Any]


def _array(x: Any, dtype: Any = Any, *, moves: bool = False) -> Any:
    return wp.array(x, dtype, device="cpu", requires_grad=moves)


def _launch(kernel: Any, size: Any, *arguments: Any) -> None:
    wp.launch(kernel, size, arguments, device="cpu")


def _value_and_gradient(run: Callable[[], None], loss: Any, operands: list[Any]) -> Call:
    def call() -> Any:
        for gradient in [loss, *(x.grad for x in operands)]:
            gradient.zero_()
        with wp.Tape() as tape:
            run()
        tape.backward(loss)
        found = loss.numpy()[0], [x.grad.numpy().copy() for x in operands]
        tape.zero()
        return found

    return call


@wp.kernel
def _kepler(
    mean: wp.array(dtype=float), e: wp.array(dtype=float), found: wp.array(dtype=float)
) -> None:
    i = wp.tid()
    angle = mean[i] + e[i] * wp.sin(mean[i])
    for _ in range(30):
        error = angle - e[i] * wp.sin(angle) - mean[i]
        if wp.abs(error) <= 2e-6:
            break
        angle -= error / (1.0 - e[i] * wp.cos(angle))
    found[i] = angle


def kepler(mean: Any, e: Any) -> Call:
    arrays = _array(mean), _array(e), _array(0 * mean)

    def call() -> Any:
        _launch(_kepler, len(mean), *arrays)
        return arrays[-1].numpy()

    return call


@wp.kernel
def _scan(
    x: wp.array3d(dtype=float),
    dt: wp.array3d(dtype=float),
    a: wp.array2d(dtype=float),
    b: wp.array3d(dtype=float),
    c: wp.array3d(dtype=float),
    h: wp.array4d(dtype=float),
    y: wp.array3d(dtype=float),
) -> None:
    # The tape does not keep a local variable's values through a loop, so the states are an array.
    i, d = wp.tid()
    for t in range(x.shape[2]):
        step = dt[i, d, t]
        for k in range(a.shape[1]):
            state = wp.exp(step * a[d, k]) * h[i, d, t, k] + step * x[i, d, t] * b[i, t, k]
            h[i, d, t + 1, k] = state
            wp.atomic_add(y, i, d, t, c[i, t, k] * state)


@wp.kernel
def _squares(y: wp.array3d(dtype=float), loss: wp.array(dtype=float)) -> None:
    i, d, t = wp.tid()
    wp.atomic_add(loss, 0, y[i, d, t] * y[i, d, t])


def selective_scan(*operands: Any) -> Call:
    arrays, (batch, channels, length) = [_array(x, moves=True) for x in operands], operands[0].shape
    shapes = (batch, channels, length + 1, operands[2].shape[1]), operands[0].shape, 1
    h, y, loss = (_array(np.zeros(shape, np.float32), moves=True) for shape in shapes)

    def run() -> None:
        y.zero_()
        _launch(_scan, (batch, channels), *arrays, h, y)
        _launch(_squares, y.shape, y, loss)

    return _value_and_gradient(run, loss, arrays)


@wp.kernel
def _deposit(
    positions: wp.array(dtype=wp.vec3), masses: wp.array(dtype=float), grid: wp.array3d(dtype=float)
) -> None:
    p, g = wp.tid(), grid.shape[0]
    first, weight = wp.vec3i(), wp.mat33()
    for axis in range(3):
        nearest = int(positions[p][axis] + 0.5)
        offset = positions[p][axis] - float(nearest)
        first[axis] = nearest + g - 1
        weight[axis, 0] = (0.5 - offset) * (0.5 - offset) / 2.0
        weight[axis, 1] = 0.75 - offset * offset
        weight[axis, 2] = (0.5 + offset) * (0.5 + offset) / 2.0
    for i in range(3):
        for j in range(3):
            for k in range(3):
                term = masses[p] * weight[0, i] * weight[1, j] * weight[2, k]
                wp.atomic_add(
                    grid, (first[0] + i) % g, (first[1] + j) % g, (first[2] + k) % g, term
                )


def deposit(positions: Any, masses: Any) -> Call:
    grid = _array(np.zeros([round(float(positions.max()))] * 3, np.float32))
    arrays = _array(positions, wp.vec3), _array(masses), grid

    def call() -> Any:
        grid.zero_()
        _launch(_deposit, len(masses), *arrays)
        return grid.numpy()

    return call


@wp.kernel
def _energy(
    x: wp.array(dtype=wp.vec3), neighbours: wp.array2d(dtype=int), total: wp.array(dtype=float)
) -> None:
    i = wp.tid()
    share = float(0.0)  # noqa: UP018, as Warp needs for a variable that a loop changes.
    for j in range(neighbours.shape[1]):
        s = 1.0 / wp.length_sq(x[i] - x[neighbours[i, j]])
        share += 2.0 * s * s * s * (s * s * s - 1.0)
    wp.atomic_add(total, 0, share)


def neighbour_list(positions: Any, neighbours: Any) -> Call:
    x, total = _array(positions, wp.vec3, moves=True), _array(np.zeros(1, np.float32), moves=True)
    lists = _array(neighbours)
    return _value_and_gradient(lambda: _launch(_energy, len(x), x, lists, total), total, [x])


@wp.kernel
def _return_mapping(b: wp.array(dtype=wp.mat33), stress: wp.array(dtype=wp.mat33)) -> None:
    i = wp.tid()
    axes, values = wp.eig3(b[i])
    strain = wp.vec3(wp.log(values[0]), wp.log(values[1]), wp.log(values[2])) / 2.0
    mean = (strain[0] + strain[1] + strain[2]) / 3.0
    deviation = strain - wp.vec3(mean)
    principal = wp.vec3(480.0 * mean) + wp.min(160.0, 20.0 / wp.length(deviation)) * deviation
    stress[i] = axes @ wp.diag(principal) @ wp.transpose(axes)


def return_mapping(b: Any) -> Call:
    arrays = _array(b, wp.mat33), _array(0 * b, wp.mat33)

    def call() -> Any:
        _launch(_return_mapping, len(b), *arrays)
        return arrays[-1].numpy()

    return call


@wp.kernel
def _softmax(x: wp.array2d(dtype=wp.bfloat16), y: wp.array2d(dtype=wp.bfloat16)) -> None:
    row = wp.tid()
    top, total = float(x[row, 0]), float(0.0)  # noqa: UP018
    for i in range(x.shape[1]):
        top = wp.max(top, float(x[row, i]))
    for i in range(x.shape[1]):
        total += wp.exp(float(x[row, i]) - top)
    for i in range(x.shape[1]):
        y[row, i] = wp.bfloat16(wp.exp(float(x[row, i]) - top) / total)


def softmax(x: Any) -> Call:
    arrays = _array(x, wp.bfloat16), _array(x, wp.bfloat16)

    def call() -> Any:
        _launch(_softmax, len(x), *arrays)
        return arrays[-1].numpy().view(x.dtype)

    return call


@wp.kernel
def _append(
    cache: wp.array3d(dtype=float), lengths: wp.array(dtype=int), rows: wp.array2d(dtype=float)
) -> None:
    head, i = wp.tid()
    cache[head, lengths[head], i] = rows[head, i]


def cache_update(*operands: Any) -> Call:
    arrays = [*map(_array, operands)]

    def call() -> Any:
        _launch(_append, operands[-1].shape, *arrays)
        return arrays[0].numpy()

    return call


IN_WARP: dict[str, Callable[..., Call]] = {
    each.__name__: each
    for each in (
        kepler,
        selective_scan,
        deposit,
        neighbour_list,
        return_mapping,
        softmax,
        cache_update,
    )
}
