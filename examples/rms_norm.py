"""RMS normalisation, with a kernel for each direction of its derivative.

A thread for each row would read a GPU's memory badly, so there a block takes each row.
"""

from typing import Any

import jax
import numpy as np

import shoal

# Written once for both: `Row` says who works on a row, and how they add up over it.
ALGORITHMS = """
template <class Row, class T, int n>
T inverse_rms(const T (&x)[n], T eps) {
  return 1 / sqrt(Row::sum(n, [&](int i) { return x[i] * x[i]; }) / n + eps);
}

template <class Row, class T, int n>
void normalise(const T (&x)[n], const T (&w)[n], T (&y)[n], T eps) {
  const T r = inverse_rms<Row>(x, eps);
  Row::each(n, [&](int i) { y[i] = x[i] * r * w[i]; });
}

template <class Row, class T, int n>
void push_forward(const T (&x)[n], const T (&w)[n], const T (&dx)[n], const T (&dw)[n],
                  T (&dy)[n], T eps) {
  const T r = inverse_rms<Row>(x, eps);
  const T along = Row::sum(n, [&](int i) { return x[i] * dx[i]; }) * r * r / n;
  Row::each(n, [&](int i) { dy[i] = r * ((dx[i] - x[i] * along) * w[i] + x[i] * dw[i]); });
}

template <class Row, class T, int n>
void pull_back(const T (&x)[n], const T (&w)[n], const T (&y_bar)[n], T (&x_bar)[n],
               T (&w_bar)[n], T eps) {
  const T r = inverse_rms<Row>(x, eps);
  const T along = Row::sum(n, [&](int i) { return x[i] * w[i] * y_bar[i]; }) * r * r / n;
  Row::each(n, [&](int i) {
    x_bar[i] = r * (w[i] * y_bar[i] - x[i] * along);
    w_bar[i] = r * x[i] * y_bar[i];
  });
}
"""

BY_THREAD = """
struct Thread {
  static void each(int n, auto visit) {
    for (int i = 0; i < n; ++i) visit(i);
  }
  static auto sum(int n, auto term) {
    decltype(term(0)) total = 0;
    each(n, [&](int i) { total += term(i); });
    return total;
  }
};

void rms_norm(auto&... arguments) { normalise<Thread>(arguments...); }
void rms_norm_jvp(auto&... arguments) { push_forward<Thread>(arguments...); }
void rms_norm_backward(auto&... arguments) { pull_back<Thread>(arguments...); }
"""

BY_BLOCK = """
struct Block {
  static __device__ void each(int n, auto visit) {
    for (int i = threadIdx.x; i < n; i += blockDim.x) visit(i);
  }
  static __device__ auto sum(int n, auto term) {
    using T = decltype(term(0));
    extern __shared__ double memory[];
    T* partial = reinterpret_cast<T*>(memory);
    T own = 0;
    each(n, [&](int i) { own += term(i); });
    __syncthreads();
    partial[threadIdx.x] = own;
    for (unsigned half = blockDim.x / 2; half > 0; half /= 2) {
      __syncthreads();
      if (threadIdx.x < half) partial[threadIdx.x] += partial[threadIdx.x + half];
    }
    __syncthreads();
    return T(partial[0]);
  }
};

__global__ void rms_norm(auto x, auto w, auto y, auto eps) {
  const int row = blockIdx.x;
  normalise<Block>(x[row], w[row], y[row], eps);
}
__global__ void rms_norm_jvp(auto x, auto w, auto dx, auto dw, auto dy, auto eps) {
  const int row = blockIdx.x;
  push_forward<Block>(x[row], w[row], dx[row], dw[row], dy[row], eps);
}
__global__ void rms_norm_backward(auto x, auto w, auto y_bar, auto x_bar, auto w_bar, auto eps) {
  const int row = blockIdx.x;
  pull_back<Block>(x[row], w[row], y_bar[row], x_bar[row], w_bar[row], eps);
}
"""
THREADS = 128


def declare(name: str, signature: str) -> shoal.Op:
    on_gpus = shoal.kernels.Raw(
        ALGORITHMS + BY_BLOCK,
        block=THREADS,
        items_per_block=1,
        shared_bytes=lambda call: THREADS * call["dtype"].itemsize,
    )
    return shoal.Op(name, signature, on_gpus, ALGORITHMS + BY_THREAD, attributes={"eps": 1e-6})


rms_norm = declare("rms_norm", "(n),(n)->(n)")
rms_norm.define_derivatives(
    jvp=declare("rms_norm_jvp", "(n),(n),(n),(n)->(n)"),
    backward=declare("rms_norm_backward", "(n),(n),(n)->(n),(n)"),
)


def reference(x: Any, w: Any, eps: float) -> Any:
    return x * w / np.sqrt(np.mean(x * x, axis=-1, keepdims=True) + eps)


def main() -> None:
    random = np.random.default_rng(0)
    x, w = random.standard_normal((32, 500), np.float32), random.standard_normal(500, np.float32)
    print(shoal.check(rms_norm, x, w, reference=reference))
    _, tangent = jax.jvp(rms_norm, (x, w), (x, 0 * w))
    print(f"Scaling x changes the result by at most {abs(tangent).max():.0e}")
    gradient = jax.grad(lambda w: rms_norm(x, w).sum())(w)
    print(f"The gradient of the shared weights has shape {gradient.shape}")


if __name__ == "__main__":
    main()
