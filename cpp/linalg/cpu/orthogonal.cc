// QR, the Hermitian eigenproblem and the SVD, with a different matrix in each lane.
#include <new>

#include "linalg/cpu/kernels.h"
#include "runtime/cpu/transpose.h"
#include "shoal/launch/orthogonal.h"

namespace shoal::cpu::SHOAL_ISA {
namespace {

using launch::Window;
using enum linalg::Operation;

// Moves up to a vector's worth of matrices. Spare lanes hold zeros, which need no iteration.
template <class T>
class PackLoader {
  static constexpr int kW = kFullWidth<T>;
  static constexpr int kBufferLength = 64;

 public:
  using Stored = T;
  using Value = Packed<T, kW>;
  using Team = team::Solo<std::is_floating_point_v<T> ? 4 : 2>;

  PackLoader(team::Scratch<Value> scratch, Int64 first, int count)
      : scratch_(scratch), first_(first), count_(count) {}

  team::Scratch<Value> scratch() const { return scratch_; }

  template <class Target>
  [[gnu::flatten, gnu::noinline]] void load(const T* array, Window window, Target target) const {
    const team::Scratch<Value> scratch = scratch_;
    Value buffer[kBufferLength];
    for_each_chunk(window, [&](Int64 offset, int length, auto for_each_entry) {
      gather_some(array + offset, window.rows * window.row_length, length, count_, buffer);
      for_each_entry([&](int k, int i, int j) { target(scratch, i, j) = buffer[k]; });
    });
  }

  template <class Entry, class Function>
  [[gnu::flatten, gnu::noinline]] void store(Entry* array, Window window, Function value) const {
    const team::Scratch<Value> scratch = scratch_;
    Packed<Entry, kW> buffer[kBufferLength];
    for_each_chunk(window, [&](Int64 offset, int length, auto for_each_entry) {
      for_each_entry([&](int k, int i, int j) { buffer[k] = value(scratch, i, j); });
      scatter_some(buffer, length, count_, array + offset, window.rows * window.row_length);
    });
  }

 private:
  // Cuts the window into chunks that are contiguous, and fit in a buffer.
  template <class Visit>
  void for_each_chunk(Window window, Visit visit) const {
    const bool is_contiguous = window.row_length == window.columns;
    for (int i = 0, j = 0; i < window.rows;) {
      const int left = (is_contiguous ? window.rows - i : 1) * window.columns - j;
      const int length = left < kBufferLength ? left : kBufferLength;
      const Int64 offset = (first_ * window.rows + i) * window.row_length + window.first_column + j;
      visit(offset, length, [&](auto visit_entry) {
        for (int k = 0; k < length; ++k) {
          visit_entry(k, i, j);
          if (++j < window.columns) continue;
          j = 0;
          ++i;
        }
      });
    }
  }

  team::Scratch<Value> scratch_;
  Int64 first_;
  int count_;
};

template <class T, class Work>
[[gnu::flatten, gnu::noinline]] void for_each_pack(const launch::Arguments& args,
                                                   team::Scratch<Packed<T, kFullWidth<T>>> scratch,
                                                   Range matrices, Work work) {
  for (Int64 first = matrices.begin; first < matrices.end; first += kFullWidth<T>) {
    const Int64 left = matrices.end - first;
    const PackLoader<T> loader(scratch, first,
                               left < kFullWidth<T> ? static_cast<int>(left) : kFullWidth<T>);
    work(launch::Orthogonal(args, loader));
  }
}

template <class T>
struct Kernels {
  const launch::Arguments& args;
  team::Scratch<Packed<T, kFullWidth<T>>> scratch;
  Subproblem subproblem;

  void run(For<kQr> /*tag*/) const {
    on_packs([](const auto& kernel) { kernel.qr(); });
  }
  void run(For<kQrTriangle> /*tag*/) const {
    on_packs([](const auto& kernel) { kernel.qr_triangle(); });
  }
  void run(For<kQrReflectors> /*tag*/) const {
    on_packs([](const auto& kernel) { kernel.qr_reflectors(); });
  }
  void run(For<kApplyReflectors> /*tag*/) const {
    const Range columns = subproblem.columns;
    on_packs([&](const auto& kernel) { kernel.apply_reflectors(columns.begin, columns.end); });
  }
  void run(For<kEigh, kEigvalsh> /*tag*/) const {
    on_packs([](const auto& kernel) { kernel.eigh(); });
  }
  void run(For<kSvd, kSvdvals> /*tag*/) const {
    on_packs([](const auto& kernel) { kernel.svd(); });
  }

 private:
  template <class Work>
  void on_packs(Work work) const {
    for_each_pack<T>(args, scratch, subproblem.matrices, work);
  }
};

template <class T>
[[gnu::flatten]] bool run_type(const linalg::Problem& problem, const launch::Arguments& args,
                               Subproblem subproblem) {
  using V = Packed<T, kFullWidth<T>>;
  team::Job job = job_of(problem);
  if (subproblem.columns.end - subproblem.columns.begin < job.rhs_block)
    job.rhs_block = static_cast<int>(subproblem.columns.end - subproblem.columns.begin);
  V* memory = new (std::nothrow) V[job.scratch_size(!std::is_floating_point_v<T>, 1)];
  if (memory == nullptr) return false;

  const Kernels<T> kernels{args, {job, memory, memory + job.matrix_size()}, subproblem};
  with_operation<linalg::is_orthogonal>(problem.operation, [&](auto tag) { kernels.run(tag); });
  delete[] memory;
  return true;
}

}  // namespace

bool run_orthogonal(const linalg::Problem& problem, const launch::Arguments& args,
                    Subproblem subproblem) {
  return with_type(problem.type, [&]<class T>() { return run_type<T>(problem, args, subproblem); });
}

}  // namespace shoal::cpu::SHOAL_ISA
