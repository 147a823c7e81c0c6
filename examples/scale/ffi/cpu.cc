#include "../scale.h"
#include "shoal/ffi.h"

namespace {

namespace ffi = xla::ffi;
using In = ffi::Buffer<ffi::F32>;
using Out = ffi::ResultBuffer<ffi::F32>;

// Calls `function` with each element of the arrays.
template <class Function, class... Pointers>
ffi::Error for_each_element(std::size_t count, Function function, Pointers... arrays) {
  for (std::size_t i = 0; i < count; ++i) function(arrays[i]...);
  return ffi::Error::Success();
}

ffi::Error run(In a, In b, Out c) {
  return for_each_element(a.element_count(), scale<float>, a.typed_data(), b.typed_data(),
                          c->typed_data());
}

ffi::Error run_forward(In a, In b, Out c, Out saved) {
  return for_each_element(a.element_count(), scale_forward<float>, a.typed_data(), b.typed_data(),
                          c->typed_data(), saved->typed_data());
}

ffi::Error run_backward(In a, In saved, In c_bar, Out a_bar, Out b_bar) {
  return for_each_element(a.element_count(), scale_backward<float>, a.typed_data(),
                          saved.typed_data(), c_bar.typed_data(), a_bar->typed_data(),
                          b_bar->typed_data());
}

auto bind() { return ffi::Ffi::Bind().Arg<In>().Arg<In>(); }

}  // namespace

SHOAL_FFI_HANDLER(scale_cpu, run, bind().Ret<In>());
SHOAL_FFI_HANDLER(scale_forward_cpu, run_forward, bind().Ret<In>().Ret<In>());
SHOAL_FFI_HANDLER(scale_backward_cpu, run_backward, bind().Arg<In>().Ret<In>().Ret<In>());
