// Handlers for `shoal.kernels.Ffi`.
#include <memory>
#include <string>

#include "shoal/ffi.h"

namespace {

namespace ffi = xla::ffi;
using Floats = ffi::Buffer<ffi::F32>;

// A test changes the digit in the built file, which is quicker than building again.
const volatile char kVersion[] = "op_handlers version 1";

template <int kPlatform>
struct Offset {
  static inline ffi::TypeId id = {};
  float value;
};
using CpuOffset = Offset<0>;
using GpuOffset = Offset<1>;

template <class State>
ffi::ErrorOr<std::unique_ptr<State>> make_offset(float offset) {
  return std::make_unique<State>(State{offset});
}

// y = version x + offset
ffi::Error shift(const CpuOffset* offset, Floats x, ffi::Result<Floats> y) {
  const auto version = static_cast<float>(kVersion[sizeof(kVersion) - 2] - '0');
  for (std::size_t i = 0; i < x.element_count(); ++i) {
    y->typed_data()[i] = version * x.typed_data()[i] + offset->value;
  }
  return ffi::Error::Success();
}

// Without a GPU compiler, a handler can show its state only by failing.
ffi::Error tell(const GpuOffset* offset, ffi::RemainingArgs /*operands*/,
                ffi::RemainingRets /*results*/) {
  return ffi::Error::Internal("the state holds " + std::to_string(offset->value));
}

// Fills the result with the number of elements that the second operand has.
ffi::Error count(Floats /*x*/, Floats shared, ffi::Result<Floats> y) {
  std::fill_n(y->typed_data(), y->element_count(), static_cast<float>(shared.element_count()));
  return ffi::Error::Success();
}

ffi::Error write_half(Floats x, ffi::Result<Floats> y) {
  std::copy_n(x.typed_data(), x.element_count() / 2, y->typed_data());
  return ffi::Error::Success();
}

auto bind_offset() { return ffi::Ffi::BindInstantiate().Attr<float>("offset"); }

}  // namespace

SHOAL_FFI_STATE(cpu_state, CpuOffset);
SHOAL_FFI_STATE(gpu_state, GpuOffset);
SHOAL_FFI_HANDLER(cpu_instantiate, make_offset<CpuOffset>, bind_offset());
SHOAL_FFI_HANDLER(gpu_instantiate, make_offset<GpuOffset>, bind_offset());
SHOAL_FFI_HANDLER(cpu_shift, shift,
                  ffi::Ffi::Bind().Ctx<ffi::State<CpuOffset>>().Arg<Floats>().Ret<Floats>());
SHOAL_FFI_HANDLER(gpu_tell, tell,
                  ffi::Ffi::Bind().Ctx<ffi::State<GpuOffset>>().RemainingArgs().RemainingRets());
SHOAL_FFI_HANDLER(cpu_count, count, ffi::Ffi::Bind().Arg<Floats>().Arg<Floats>().Ret<Floats>());
SHOAL_FFI_HANDLER(cpu_write_half, write_half, ffi::Ffi::Bind().Arg<Floats>().Ret<Floats>());
