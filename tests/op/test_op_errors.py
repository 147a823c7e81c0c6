"""Bad declarations and calls of a `shoal.Op` say what is wrong."""

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import shoal
from shoal import kernels
from shoal._primitive import Signature
from support.ops import SCALE, instance_of, make_matvec, normal


@pytest.mark.parametrize(
    ("signature", "message"),
    [
        ("(n),(n)", 'needs one "->"'),
        ("(n)->(n)->(n)", 'needs one "->"'),
        ("->(n)", "'' is not an array's dimensions"),
        ("(n)(n)->(n)", r"'\(n\)\(n\)' is not an array's"),
        ("(n,(n)->(n)", "is not an array's"),
        ("(n),->(n)", "is not an array's"),
        ("(n,)->(n)", "'' is neither a name nor a positive size"),
        ("(0)->()", "'0' is neither"),
        ("(n/2)->()", "'n/2' is neither"),
        ("(n**2)->()", "is neither"),
        ("(f(n))->()", "is neither"),
        ("(-n)->()", "is neither"),
        ("(1+2)->()", "is neither"),
        ("(n+1)->()", "no operand .* has the dimension n"),
        ("(n)->(m)", 'no operand .* has the dimension m.*attributes={"m": int}'),
        ("quad(n)->(n)", "'quad' is not one of the types bool, int8"),
        ("int32()->()", "has no operand of the generic type"),
    ],
)
def test_malformed_signature(signature, message):
    with pytest.raises(ValueError, match=f"^scale: .*{message}"):
        shoal.Op("scale", signature, SCALE)


PIECES = st.sampled_from([*"(),n3 0é", "->", "(n)", "()", "int32"])
ARRAYS = st.from_regex(r"(int32|real)?\(([nm37](,[nm37]){0,2})?\)", fullmatch=True)
SIDES = st.lists(ARRAYS, min_size=1, max_size=3).map(",".join)


@st.composite
def nearly_signatures(draw):
    text = f"{draw(SIDES)}->{draw(SIDES)}"
    place = draw(st.integers(0, len(text)))
    inserted = draw(st.just("") | PIECES | st.characters(exclude_categories=["Z", "Cc"]))
    return text[:place] + inserted + text[place + draw(st.integers(0, 2)) :]


@settings(max_examples=1000)
@given(nearly_signatures() | st.lists(PIECES, max_size=9).map("".join))
def test_signature_is_read_whole_or_refused(text):
    try:
        signature = Signature.parse(text)
    except ValueError as error:
        assert "malformed" in str(error)  # noqa: PT017
        return
    arrays = [
        f"{word or ''}({','.join(map(str, core))})"
        for word, core in zip(signature.types, signature.operands + signature.results, strict=True)
    ]
    split = len(signature.operands)
    assert f"{','.join(arrays[:split])}->{','.join(arrays[split:])}" == text.replace(" ", "")


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: shoal.Op("f(); evil", "()->()", SCALE), "name must be a C\\+\\+ identifier"),
        (lambda: kernels.Cpp(SCALE, function="f; g"), "function must be a C\\+\\+ identifier"),
        (lambda: shoal.Op("f", "()->()"), "needs kernels.*It got none"),
        (lambda: shoal.Op("f", "()->()", np.sin), "It got ufunc"),
        (lambda: shoal.Op("f", "()->()", "kernel.h"), "To name a file, pass a pathlib.Path"),
        (lambda: shoal.Op("f", "()->()", SCALE, dtypes=["str"]), "'str' is not one of the types"),
        (lambda: shoal.Op("f", "()->()", SCALE, dtypes=[]), "at least one type"),
        (lambda: shoal.Op("f", "()->()", SCALE, attributes={"k": [1]}), "k must be a bool.*list"),
        (lambda: shoal.Op("f", "()->()", SCALE, attributes={"a b": 1}), "must be a word"),
        (lambda: shoal.Op("f", "()->()", SCALE, attributes=["k"]), "attributes must be a dict"),
        (lambda: kernels.Cpp(SCALE, platforms="gpu"), "runs on cpu, cuda, rocm, got 'gpu'"),
        (lambda: kernels.Raw(SCALE, block=1, items_per_block=1, platforms="cpu"), "cuda, rocm,"),
        (lambda: kernels.NumPy(3), "needs a function, got int"),
        (lambda: kernels.Ffi("a.so", {"run": "f"}), "needs 'execute'"),
    ],
)
def test_bad_declaration(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make()


@pytest.mark.parametrize(
    ("shapes", "message"),
    [
        (
            [(3, 4), (5,)],
            r"needs \(m,n\),\(n\)->\(m\), got shapes \(3, 4\) and \(5,\): n is both 4",
        ),
        ([(4,), (4,)], "operand 0 has too few dimensions"),
        ([(2, 3, 4), (5, 4)], "batch dimensions do not broadcast"),
        ([(3, 0), (0,)], r"C\+\+ has no empty arrays, got an item of shape \(3, 0\)"),
    ],
)
def test_mismatched_shapes(shapes, message):
    with pytest.raises(ValueError, match=f"matvec.*{message}"):
        make_matvec()(*normal(*shapes))


def test_wrong_operands():
    op, x = shoal.Op("f", "(3),int32()->(3)", SCALE), np.ones(3)
    with pytest.raises(TypeError, match=r"f takes 2 operands.*got 3\. Attributes go by keyword"):
        op(x, 1, 1)
    with pytest.raises(TypeError, match="f needs arrays, got list"):
        op([1.0, 2, 3], 1)
    with pytest.raises(TypeError, match="f is declared for float32, float64, got float16"):
        op(x.astype("float16"), 1)
    for index in 1.5, np.int64(1):
        with pytest.raises(TypeError, match=r"f needs int32 for operand 1, got (float|int)64"):
            op(x, index)
    with pytest.raises(ValueError, match="operand 0 has 4 in place of 3"):
        op(np.ones(4), 1)
    with jax.enable_x64(False), pytest.raises(TypeError, match="int64, which needs jax_enable_x64"):
        shoal.Op("f", "()->int64()", SCALE)(1.0)


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({}, "f needs the attribute k"),
        ({"k": 1, "kk": 1}, "f has no attribute kk. It has k, text"),
        ({"k": 1.5}, "the attribute k must be int, got 1.5"),
        ({"k": True}, "the attribute k must be int, got True"),
        ({"k": 2**31}, "k is int32, which cannot hold 2147483648"),
        ({"k": -1}, "k is a size, got -1"),
        ({"k": 1, "text": b"x"}, "text must be str"),
        ({"k": 1, "text": "a\0b"}, "cannot hold a null character"),
    ],
)
def test_wrong_attribute(attributes, message):
    op = shoal.Op("f", "()->(k)", SCALE, attributes={"k": int, "text": ""})
    with pytest.raises((TypeError, ValueError), match=message):
        op(1.0, **attributes)


def test_traced_attribute():
    op = shoal.Op("f", "()->()", SCALE, attributes={"rate": 1.0})
    with pytest.raises(TypeError, match=r"rate is static.*make it an operand"):
        jax.jit(lambda x: op(x, rate=x))(1.0)


def test_platform_without_a_kernel():
    op = shoal.Op("scale", "(),()->()", kernels.Cpp(SCALE, platforms="rocm"))
    with pytest.raises(NotImplementedError, match=r"scale has no kernel for c.*NumPy function"):
        op(1.0, 2.0)


def test_what_cannot_be_exported():
    op = shoal.Op("negate", "(n)->(n)", kernels.NumPy(np.negative))
    with pytest.raises(NotImplementedError, match=r"negate cannot be exported.*kernel is NumPy"):
        jax.export.export(jax.jit(op))(*normal((3, 4)))
    a = jax.ShapeDtypeStruct(jax.export.symbolic_shape("rows, 3"), "float32")
    with pytest.raises(NotImplementedError, match=r"only its batch can be symbolic.*m = rows"):
        jax.export.export(jax.jit(make_matvec()))(a, *normal((3,)))


def test_executable_from_another_process():
    make_matvec()(*normal((3, 4), (4,)))
    call = jax.ffi.ffi_call("shoal_op_v1", jax.ShapeDtypeStruct((), "float32"))
    with pytest.raises(jax.errors.JaxRuntimeError, match="has not compiled the kernel"):
        call(program=np.int64(0), attributes="").block_until_ready()


def test_exception_in_a_cpu_kernel():
    source = """
        #include <stdexcept>
        void checked(double x, double& y) { y = x < 0 ? throw std::domain_error("negative") : x; }
    """
    op, x = shoal.Op("checked", "()->()", source), np.ones(10**5)
    with jax.default_device(jax.devices("cpu")[0]):
        with pytest.raises(jax.errors.JaxRuntimeError, match="checked: the kernel threw: negative"):
            op(-x).block_until_ready()
        np.testing.assert_array_equal(op(x), x)


@pytest.mark.parametrize(
    ("name", "source"),
    [
        ("f", "template <class T> void f(T x, T y) { y = x; }"),
        ("f", "void f(float x, float y) {}"),
        ("f", "int f(float x, float y) { return 0; }"),
        ("hypot", "template <class T> void hypot(T x, T& y) { y = x; }"),
    ],
)
def test_a_result_that_is_taken_by_value(name, source):
    op, message = shoal.Op(name, "()->()", source), "did not compile.*takes result 0 by value"
    with pytest.raises(RuntimeError, match=message):
        op(np.float32(1))
    with pytest.raises(RuntimeError, match=message):
        op._primitive.kernels[0]._compile(instance_of(op, "cuda", (3,)), "sm_90")


@pytest.mark.parametrize(
    "source",
    [
        "void f(auto x, auto&& y) { y = x; }",
        "void f(float x, float& y) { y = x; }",
        "template <class T> bool f(T x, T& y) { return (y = x) > 0; }",
        "float f(double, double); void f(float x, float& y) { y = x; }",
    ],
)
def test_a_reference_is_not_taken_for_a_value(source):
    op = shoal.Op("f", "()->()", source)
    assert op(np.float32(2)) == 2
    assert op._primitive.kernels[0]._compile(instance_of(op, "cuda", (3,)), "sm_90")


def test_a_compiler_that_is_not_a_command(monkeypatch):
    monkeypatch.setenv("CXX", '"g++')
    op = shoal.Op("never_built", "()->()", "void never_built(double, double&) {}")
    error = pytest.raises(FileNotFoundError, match=r"^CXX is .*no closing quotation")
    with jax.default_device(jax.devices("cpu")[0]), error:
        op(1.0)
