"""Registration through PJRT's extensions, against made-up plugins."""

import ctypes

import pytest

from shoal import plugin
from support.fake_plugin import FFI, GPU_CUSTOM_CALL, PROFILER, FakePlugin, capsule, write
from support.plans import OPERATIONS

pytestmark = pytest.mark.native

HANDLER = capsule(0xE0)


def register(fake, **options):
    plugin.register_custom_call_target(fake.api, "target", HANDLER, **options)


def register_type(fake, given=0):
    """Returns the id as it was returned, and as it was written."""
    type_id, info = ctypes.c_int64(given), (ctypes.c_uint64 * 3)(24, 0, 0xDE)
    capsules = {
        "type_id": capsule(ctypes.addressof(type_id)),
        "type_info": capsule(ctypes.addressof(info)),
    }
    return plugin.register_custom_type(fake.api, "state", capsules), type_id.value


def register_from_c(address, platform, size=500):
    library, error = ctypes.CDLL(plugin.library_path()), ctypes.create_string_buffer(b"-" * 500)
    code = library.shoal_register_handlers(
        ctypes.c_void_p(address), platform, error, ctypes.c_size_t(size)
    )
    return code, error.value.decode()


def test_extensions_are_listed():
    fake = FakePlugin().add_custom_calls()
    fake.add(777, 24)
    fake.add(PROFILER, 40)
    expected = [("Profiler", 1, 40), ("type 777", 777, 24), ("Gpu_Custom_Call", 0, 32)]
    assert plugin.extensions(fake.api) == expected
    assert plugin.extensions(FakePlugin().api) == []


def test_every_kind_of_custom_call():
    fake = FakePlugin().add_custom_calls(size=33, flag=True).add_types()
    register(fake, api_version=0)
    register(fake, traits=1)
    stages = {"instantiate": 0xA0, "prepare": 0xB0, "initialize": 0xC0, "execute": 0xD0}
    plugin.register_custom_call_target(
        fake.api, "bundle", {k: capsule(v) for k, v in stages.items()}
    )
    assert fake.calls == [
        ("target", 0, 0, 0, 0, 0xE0, 0),
        ("target", 1, 0, 0, 0, 0xE0, 1),
        ("bundle", 1, 0xA0, 0xB0, 0xC0, 0xD0, 0),
    ]
    assert not fake.live_errors


@pytest.mark.parametrize(("size", "flag"), [(32, True), (33, False)])
def test_traits_are_never_dropped(size, flag):
    fake = FakePlugin().add_custom_calls(size, flag)
    with pytest.raises(RuntimeError, match=r"takes no traits.*Declare them in the handler"):
        register(fake, traits=1)
    assert fake.calls == []


def test_types():
    fake = FakePlugin().add_types()
    assert register_type(fake) == (41, 41)
    assert register_type(fake, 7) == (7, 7)
    assert fake.calls == [("state", 0, 0xDE), ("state", 7, 0xDE)]


@pytest.mark.parametrize("attempt", [register, register_type])
def test_error_is_read_and_freed(attempt):
    fake = FakePlugin().add_custom_calls().add_types()
    fake.refusal = "not today"
    with pytest.raises(RuntimeError, match=r"^not today$"):
        attempt(fake)
    assert not fake.live_errors


def with_extension(kind, size=32):
    fake = FakePlugin()
    fake.add(kind, size)
    return fake


def with_loop():
    fake = FakePlugin()
    last = fake.add(PROFILER)
    write(last + 16, "P", fake.add(FFI))
    return fake


@pytest.mark.parametrize(
    ("make", "attempt", "message"),
    [
        (lambda: FakePlugin(size=16), register, "has 16 bytes, too few"),
        (lambda: FakePlugin(version=(1, 200)), register, "has PJRT version 1.200"),
        (lambda: FakePlugin(version=(0, 77)), register_type, "has PJRT version 0.77"),
        (FakePlugin, register, "has no extensions, and Gpu_Custom_Call is needed"),
        (FakePlugin, register_type, "has no extensions, and FFI is needed"),
        (lambda: with_extension(PROFILER), register, "has no Gpu_Custom_Call extension"),
        (lambda: with_extension(PROFILER), register_type, "has no FFI extension"),
        (lambda: with_extension(PROFILER, 8), register, "an extension of 8 bytes"),
        (with_loop, register, "chain of extensions loops"),
        (lambda: with_extension(GPU_CUSTOM_CALL, 24), register, "not know: it has only 24 bytes"),
        (lambda: with_extension(GPU_CUSTOM_CALL), register, "not know: it has no function"),
        (lambda: FakePlugin().add_custom_calls(expects=40), register, "not know.*expected 40"),
        (lambda: FakePlugin().add_custom_calls(expects=96), register, "not know.*expected 96"),
        (lambda: FakePlugin().add_types("PJRT_FFI_TypeID_Register_Args"), register_type, "TypeID"),
    ],
)
def test_unusable_plugin(make, attempt, message):
    fake = make()
    with pytest.raises(RuntimeError, match=message):
        attempt(fake)
    assert not fake.calls
    assert not fake.live_errors


def test_bad_arguments():
    fake = FakePlugin().add_custom_calls()
    for handler in {"initialize": HANDLER}, {"execute": HANDLER, "finish": HANDLER}:
        with pytest.raises(ValueError, match="a handler needs 'execute'"):
            plugin.register_custom_call_target(fake.api, "target", handler)
    with pytest.raises(TypeError, match=r"'execute' must be a capsule.*got int"):
        plugin.register_custom_call_target(fake.api, "target", 0xE0)
    with pytest.raises(ValueError, match="api_version must be 0"):
        register(fake, api_version=2)
    with pytest.raises(RuntimeError, match="untyped custom call can have neither"):
        register(fake, api_version=0, traits=1)
    with pytest.raises(ValueError, match="needs capsules 'type_id' and 'type_info'"):
        plugin.register_custom_type(fake.api, "state", {"type_id": HANDLER})
    with pytest.raises(ValueError, match='must be named "pjrt_c_api"'):
        plugin.extensions(HANDLER)
    with pytest.raises(ValueError, match="no PJRT plugin 'cpu'"):
        plugin.extensions("cpu")
    with pytest.raises(TypeError, match="a name or a capsule, got int"):
        plugin.extensions(fake.address)
    assert not fake.calls


def test_registrations():
    names = {f"shoal_{operation}_v1" for operation in OPERATIONS}
    found = plugin.registrations()
    assert {key: set(value) for key, value in found.items()} == dict.fromkeys(
        ["cpu", "cuda", "rocm"], names
    )
    assert found["rocm"]["shoal_solve_v1"].keys() == {"initialize", "execute"}


def test_c_entry_point_registers_each_vendors_own_handlers():
    fakes = [FakePlugin().add_custom_calls() for _ in range(2)]
    for fake, platform in zip(fakes, [b"cuda", b"rocm"], strict=True):
        assert register_from_c(fake.address, platform)[0] == 0
        assert [call[0] for call in fake.calls] == list(plugin.registrations()["cuda"])
    functions = {function for fake in fakes for call in fake.calls for function in call[4:6]}
    assert len(functions - {0}) == 4 * len(OPERATIONS)


def test_c_entry_point_reports_errors():
    fake = FakePlugin()
    assert register_from_c(None, b"cuda") == (1, "the PJRT_Api pointer is null")
    assert register_from_c(fake.address, b"cuda", size=11) == (1, "the plugin")
    assert register_from_c(fake.address, b"cuda", size=0) == (1, "-" * 500)
    for platform in b"tpu", None:
        assert 'must be "cuda" or "rocm"' in register_from_c(fake.address, platform)[1]
