#include "shoal/ffi.h"

namespace {

namespace ffi = xla::ffi;
using In = ffi::Buffer<ffi::F32>;
using Out = ffi::ResultBuffer<ffi::F32>;

constexpr int kThreads = 256;

__device__ size_t thread_index() { return size_t{blockIdx.x} * kThreads + threadIdx.x; }

// `saved` may be null.
__global__ void forward(size_t count, const float* a, const float* b, float* c, float* saved) {
  if (const size_t i = thread_index(); i < count) {
    c[i] = a[i] * (b[i] + 1);
    if (saved != nullptr) saved[i] = b[i] + 1;
  }
}

__global__ void backward(size_t count, const float* a, const float* saved, const float* c_bar,
                         float* a_bar, float* b_bar) {
  if (const size_t i = thread_index(); i < count) {
    a_bar[i] = c_bar[i] * saved[i];
    b_bar[i] = c_bar[i] * a[i];
  }
}

template <class Kernel, class... Pointers>
ffi::Error launch(cudaStream_t stream, size_t count, Kernel kernel, Pointers... arrays) {
  kernel<<<(count + kThreads - 1) / kThreads, kThreads, 0, stream>>>(count, arrays...);
  const cudaError_t code = cudaGetLastError();
  return code == cudaSuccess ? ffi::Error::Success()
                             : ffi::Error::Internal(cudaGetErrorString(code));
}

ffi::Error run(cudaStream_t stream, In a, In b, Out c) {
  return launch(stream, a.element_count(), forward, a.typed_data(), b.typed_data(), c->typed_data(),
                nullptr);
}

ffi::Error run_forward(cudaStream_t stream, In a, In b, Out c, Out saved) {
  return launch(stream, a.element_count(), forward, a.typed_data(), b.typed_data(), c->typed_data(),
                saved->typed_data());
}

ffi::Error run_backward(cudaStream_t stream, In a, In saved, In c_bar, Out a_bar, Out b_bar) {
  return launch(stream, a.element_count(), backward, a.typed_data(), saved.typed_data(),
                c_bar.typed_data(), a_bar->typed_data(), b_bar->typed_data());
}

auto bind() {
  return ffi::Ffi::Bind().Ctx<ffi::PlatformStream<cudaStream_t>>().Arg<In>().Arg<In>();
}

// They only launch, so a command buffer can capture them.
constexpr auto kCapturable = ffi::Traits::kCmdBufferCompatible;

}  // namespace

SHOAL_FFI_HANDLER(scale_cuda, run, bind().Ret<In>(), {kCapturable});
SHOAL_FFI_HANDLER(scale_forward_cuda, run_forward, bind().Ret<In>().Ret<In>(), {kCapturable});
SHOAL_FFI_HANDLER(scale_backward_cuda, run_backward, bind().Arg<In>().Ret<In>().Ret<In>(),
                  {kCapturable});
