"""A made-up PJRT plugin, laid out from PJRT's headers and not from Shoal's copy of them."""

import ctypes
import struct

GPU_CUSTOM_CALL, PROFILER, FFI = 0, 1, 5

_Function = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p)
_new_capsule = ctypes.PYFUNCTYPE(
    ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p
)(("PyCapsule_New", ctypes.pythonapi))


def capsule(address, name=None):
    return _new_capsule(address, name, None)


def read(address, layout):
    return struct.unpack(layout, ctypes.string_at(address, struct.calcsize(layout)))


def write(address, layout, *values):
    ctypes.memmove(address, struct.pack(layout, *values), struct.calcsize(layout))


class FakePlugin:
    def __init__(self, size=1144, version=(0, 112)):
        self.calls, self.live_errors, self._kept = [], {}, []
        self.refusal = None
        functions = map(self._function, (self._destroy_error, self._error_message))
        self.address = self._allocate("NPNPiiPP", size, 0, 24, 0, *version, *functions)
        self.api = capsule(self.address, b"pjrt_c_api")

    def add(self, kind, size=32, function=0, flag=False):
        """Puts an extension first in the chain, and returns its address."""
        (first,) = read(self.address + 8, "P")
        node = self._allocate("NiPP?", size, kind, first, function, flag)
        write(self.address + 8, "P", node)
        return node

    def add_custom_calls(self, size=32, flag=False, expects=64):
        def register(arguments):
            _, name, length, *rest = read(arguments, "NPNiPPPPI")
            self.calls.append((ctypes.string_at(name, length).decode(), *rest))

        checked = self._checked("PJRT_Gpu_Register_Custom_Call_Args", expects, register)
        self.add(GPU_CUSTOM_CALL, size, checked, flag)
        return self

    def add_types(self, name="PJRT_FFI_Type_Register_Args", expects=48):
        def register(arguments):
            _, _, name, length, given, info = read(arguments, "NPPNqP")
            self.calls.append((ctypes.string_at(name, length).decode(), given, *read(info, "P")))
            write(arguments + 32, "q", given or 41)

        self.add(FFI, 48, self._checked(name, expects, register))
        return self

    def _checked(self, name, expects, register):
        def call(arguments):
            (size,) = read(arguments, "N")
            if size < expects:
                return self._error(f"Unexpected {name} size: expected {expects}, got {size}.")
            return self._error(self.refusal) if self.refusal else register(arguments)

        return self._function(call)

    def _error(self, message):
        # With no terminator where the message ends.
        address = self._allocate(f"{len(message) + 3}s", message.encode() + b"???")
        self.live_errors[address] = len(message)
        return address

    def _error_message(self, arguments):
        (error,) = read(arguments + 16, "P")
        write(arguments + 24, "PN", error, self.live_errors[error])

    def _destroy_error(self, arguments):
        (error,) = read(arguments + 16, "P")
        ctypes.memset(error, 0, self.live_errors.pop(error))

    def _function(self, function):
        self._kept.append(_Function(function))
        return ctypes.cast(self._kept[-1], ctypes.c_void_p).value

    def _allocate(self, layout, *values):
        self._kept.append(ctypes.create_string_buffer(struct.pack(layout, *values)))
        return ctypes.addressof(self._kept[-1])
