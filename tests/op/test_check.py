"""Each of `shoal.check`'s checks fails on a bug planted for it, and passes without."""

import itertools
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import shoal
from shoal import kernels
from shoal._op.checks import results
from shoal._op.checks.trial import Trial
from support.ops import (
    MATVEC,
    histogram_in_jax,
    make_histogram,
    make_matvec,
    make_smooth,
    make_update,
    matvec_backward,
    matvec_in_numpy,
    matvec_jvp,
    normal,
)

OPERANDS = normal((6, 3, 4), (6, 4))
PLATFORM = jax.export.default_export_platform()


def failed_checks(op, operands=OPERANDS, platform=PLATFORM, **options):
    with pytest.raises(AssertionError) as caught:
        shoal.check(op, *operands, **options)
    return set(re.findall(rf"FAILED {platform} (\w+)", str(caught.value)))


def planted(old, new):
    assert old in MATVEC
    return shoal.Op("matvec", "(m,n),(n)->(m)", MATVEC.replace(old, new))


def test_right_operation_passes():
    op = make_matvec()
    op.define_derivatives(forward=op, jvp=matvec_jvp, backward=matvec_backward)
    report = shoal.check(op, *OPERANDS, reference=matvec_in_numpy, compile_for=["sm_80"])
    names = [
        "bounds",
        "written",
        "operands",
        "reference",
        "jit",
        "vmap",
        "sharding",
        "forward",
        "jvp",
        "vjp",
    ]
    assert {*(f"cpu {name}" for name in names), "sm_80 compile"} <= set(report.passed)
    assert "skipped cpu platforms: it is the first" in str(report)


@pytest.mark.parametrize(
    "bug", [("i < m", "i < m - 1"), ("y[i] = T(0);", "")], ids=["skipped", "accumulated"]
)
def test_unwritten_result(bug):
    assert "written" in failed_checks(planted(*bug))


@pytest.mark.parametrize(
    ("bug", "message"),
    [
        (("j < n", "j <= n"), r"matvec: it uses index 4 of '(const )?float ?\[4\]' at <source>:6"),
        (("y[i] = T(0);", "y[i] = (&y[0])[-1] = T(0);"), "matvec: it writes outside parameter 2"),
        (("x[j];", "(&x[0])[j + (&x[0] != nullptr)];"), "it reads outside an array"),
    ],
    ids=["subscript", "written pointer", "read pointer"],
)
def test_access_out_of_bounds(bug, message):
    with pytest.raises(AssertionError, match=f"FAILED cpu bounds: {message}"):
        shoal.check(planted(*bug), *OPERANDS)


def test_access_out_of_bounds_in_a_rule():
    source = "void rule(const float (&)[3], float y, float (&x)[3]) { x[int(y * 0 - 1)] = y; }"
    op = shoal.Op("f", "(3)->()", "void f(const float (&x)[3], float& y) { y = x[0]; }")
    op.define_derivatives(backward=shoal.Op("rule", "(3),()->(3)", source))
    with pytest.raises(AssertionError, match=r"rule: it uses index -1 .* at .*test_check.py:\d+"):
        shoal.check(op, np.ones((2, 3), "float32"))


def test_scratch_that_is_read_before_it_is_written():
    source = "void f(float x, float& y, float (&s)[2]) { s[0] = x; y = x + (s[1] != s[1]); }"
    op = shoal.Op("f", "()->()", kernels.Cpp(source, scratch="(2)"))
    assert "bounds" in failed_checks(op, normal((5,)), platform="cpu")


def test_sums_updates_and_lanes_pass():
    bins, (x,) = np.arange(6, dtype="int32"), normal((6, 7))
    report = shoal.check(make_histogram(), bins, x[:, 0], reference=histogram_in_jax)
    assert {"cpu sums", "cpu reference", "cpu written", "cpu sharding"} <= set(report.passed)
    assert "cpu operands" in shoal.check(make_update(), bins, x, x[:, 0], bins).passed
    assert "cpu bounds" in shoal.check(make_smooth(), x).passed


def test_sum_that_depends_on_the_items_before():
    source = """void f(float x, shoal::Sum<float> y) {
      static thread_local int calls = 0;
      y += ++calls % 9999 * x * x;
    }"""
    op = shoal.Op("f", "()->()", kernels.Cpp(source, platforms="cpu"), sums=[0])
    assert "sums" in failed_checks(op, normal((5,)), platform="cpu")


def test_unwritten_integer_result():
    op = shoal.Op("f", "()->int32()", "void f(float x, int& y) { if (x > 0) y = 0; }")
    assert "written" in failed_checks(op, [np.array([1, -1], "float32")])


def test_written_operand():
    op = planted("y[i] = T(0);", "y[i] = const_cast<T&>(a[0][0]) = T(0);")
    # Whether JAX shares a NumPy array's memory depends on where that happens to start.
    for _ in range(4):
        assert "operands" in failed_checks(op, platform="cpu")


def test_wrong_value():
    assert failed_checks(planted("T(0)", "T(1e-3)"), reference=matvec_in_numpy) == {"reference"}


def test_own_numpy_function_is_the_reference_and_the_tolerance_can_be_set():
    nearly = kernels.NumPy(lambda a, x: 1.001 * matvec_in_numpy(a, x))
    op = shoal.Op("matvec", "(m,n),(n)->(m)", MATVEC, nearly)
    assert failed_checks(op) == {"reference"}
    assert f"{PLATFORM} reference" in shoal.check(op, *OPERANDS, tolerance=0.01).passed


def test_platforms_that_disagree():
    """Here a second operation stands for the other platform."""

    def on_cpu(op, peer=None):
        trial = Trial.of(op, OPERANDS, {}, None, None)
        return Trial(
            **{**vars(trial), "platform": "cpu", "devices": jax.devices("cpu"), "peer": peer}
        )

    results.match_other_platform(on_cpu(make_matvec(), on_cpu(make_matvec())))
    with pytest.raises(AssertionError, match="result 0 differs from that on cpu in 18 of 18"):
        results.match_other_platform(on_cpu(planted("T(0)", "T(1e-3)"), on_cpu(make_matvec())))


@pytest.mark.gpu
def test_gpu_that_disagrees_with_the_cpu():
    wrong = kernels.Cpp(MATVEC.replace("T(0)", "T(1)"), platforms=["cuda", "rocm"])
    assert failed_checks(shoal.Op("matvec", "(m,n),(n)->(m)", wrong, MATVEC)) == {"platforms"}


def test_hidden_state():
    calls = itertools.count()
    op = shoal.Op("f", "()->()", kernels.NumPy(lambda x: x + next(calls)))
    assert "jit" in failed_checks(op, [np.ones(3)])


def test_items_that_are_mixed():
    op = shoal.Op("f", "(n)->(n)", kernels.NumPy(lambda x: x / np.abs(x).max()))
    assert failed_checks(op, normal((4,))) == {"vmap"}


def test_shared_operand_that_is_mishandled():
    op = shoal.Op("f", "(),()->()", kernels.NumPy(lambda a, b: a + b * (a.shape == b.shape)))
    assert failed_checks(op, normal((4,), (4,))) == {"vmap"}


def test_result_that_depends_on_the_shard():
    source = """
        void f(const float& x, float& y) {
          y = x + (reinterpret_cast<uintptr_t>(&y) % 64 == 0);
        }
    """
    op = shoal.Op("f", "()->()", kernels.Cpp(source, platforms="cpu"))
    assert "sharding" in failed_checks(op, normal((4,)), platform="cpu")


@pytest.mark.parametrize(
    ("rules", "check"),
    [
        ({"forward": lambda a, x: -jnp.sum(a * x[None], 1)}, "forward"),
        ({"jvp": lambda a, x, da, dx: matvec_jvp(a, x, da, 1.001 * dx)}, "jvp"),
        ({"backward": lambda a, x, y_bar: (None, matvec_backward(a, x, y_bar)[1])}, "vjp"),
    ],
)
def test_wrong_rule(rules, check):
    op = make_matvec()
    op.define_derivatives(**{"jvp": matvec_jvp, "backward": matvec_backward, **rules})
    assert failed_checks(op) == {check}


def test_cotangent_with_a_stray_conjugate():
    op, operands = make_matvec(dtypes=["complex64"]), normal((3, 4), (4,), dtype="complex64")
    op.define_derivatives(
        jvp=matvec_jvp, backward=lambda a, x, y_bar: matvec_backward(a.conj(), x, y_bar)
    )
    assert failed_checks(op, operands) == {"vjp"}


def test_rules_kernels_are_compiled_too():
    def on_gpus(name, signature, source):
        return shoal.Op(name, signature, kernels.Cpp(source, platforms="cuda"))

    for role in "jvp", "backward":
        op = on_gpus("f", "()->()", "void f(auto x, auto& y) { y = x; }")
        rule = on_gpus("rule", "(),()->()", "void rule(auto...) { misspelt(); }")
        op.define_derivatives(**{role: rule})
        with pytest.raises(RuntimeError, match="rule did not compile"):
            shoal.check(op, 1.0, compile_for=["sm_90"])


def test_nothing_to_check():
    op = shoal.Op("matvec", "(m,n),(n)->(m)", kernels.Cpp(MATVEC, platforms="rocm"))
    with pytest.raises(ValueError, match="no device here can run matvec"):
        shoal.check(op, *OPERANDS)
    with pytest.raises(ValueError, match="operands that are not empty"):
        shoal.check(op, *normal((0, 3, 4), (4,)))
    with pytest.raises(TypeError, match=r"needs a shoal\.Op, got ufunc"):
        shoal.check(np.sin, 1.0)
