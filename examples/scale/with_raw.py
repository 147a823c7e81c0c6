"""Raw GPU kernels, with a launch of their own."""

from common import declare, demonstrate

import shoal

SOURCE = """
using In = shoal::Batch<const float>;
using Out = shoal::Batch<float>;

__device__ int64_t thread_index() { return int64_t{blockIdx.x} * blockDim.x + threadIdx.x; }

__global__ void scale(In a, In b, Out c) {
  if (const int64_t i = thread_index(); i < c.size()) c[i] = a[i] * (b[i] + 1);
}

__global__ void scale_forward(In a, In b, Out c, Out b_plus_one) {
  if (const int64_t i = thread_index(); i < c.size()) {
    b_plus_one[i] = b[i] + 1;
    c[i] = a[i] * b_plus_one[i];
  }
}

__global__ void scale_backward(In a, In b_plus_one, In c_bar, Out a_bar, Out b_bar) {
  if (const int64_t i = thread_index(); i < c_bar.size()) {
    a_bar[i] = c_bar[i] * b_plus_one[i];
    b_bar[i] = c_bar[i] * a[i];
  }
}
"""

scale = declare(lambda _: [shoal.kernels.Raw(SOURCE, block=256, items_per_block=256)])

if __name__ == "__main__":
    demonstrate(scale, needs_gpu=True)
