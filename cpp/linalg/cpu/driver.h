// Calls an operation's function on views of the arrays in its signature.
#pragma once

#include "linalg/cpu/kernels.h"
#include "shoal/launch/pack_view.h"

namespace shoal::cpu::SHOAL_ISA {

// The consecutive items that are in the lanes of a pack.
struct Items {
  Int64 first;
  int count;
};

// For a thread that has only some of the right-hand sides.
inline Spec narrowed(Spec spec, Range columns) {
  if (columns.end - columns.begin < spec.k) spec.k = static_cast<int>(columns.end - columns.begin);
  return spec;
}

template <std::size_t kRow>
using FunctionOf = typename std::tuple_element_t<kRow, decltype(linalg::kRows)>::Function;

template <class T, linalg::Element kElement>
using Stored = std::tuple_element_t<static_cast<std::size_t>(kElement),
                                    std::tuple<T, RealOf<T>, Complex<RealOf<T>>, int, int>>;

template <std::size_t kRow, class T, int W>
void run_function(auto scope, const linalg::Problem& problem, const launch::Arguments& args,
                  Items items, Range columns) {
  static constexpr linalg::Signature kSignature = linalg::kOperations[kRow].signature;
  constexpr std::size_t kOperands = kSignature.operands().size();

  const auto view = [&]<std::size_t kIndex>() {
    constexpr bool kIsResult = kIndex >= kOperands;
    constexpr linalg::ArrayType kArray =
        kIsResult ? kSignature.results()[kIndex - kOperands] : kSignature.operands()[kIndex];
    using Entry = Stored<T, kArray.element>;
    std::conditional_t<kIsResult, Entry, const Entry>* data = nullptr;
    const auto [rows, length] = problem.extents(kArray);
    if constexpr (!kIsResult) {
      data = static_cast<const Entry*>(args.operands[kIndex]) + items.first * rows * length;
    } else if (void* array = args.results[kIndex - kOperands];
               kArray.element != linalg::Element::kStatus || (array && columns.begin == 0)) {
      data = static_cast<Entry*>(array) + items.first * rows * length;
    }
    const PackView<std::remove_pointer_t<decltype(data)>, W> whole{
        {data, rows, length}, rows * length, items.count, items.first + Int64{2} * W <= args.batch};
    if (!kArray.has('k') || columns.end - columns.begin == problem.columns) return whole;
    return some_sides(whole, problem.options.layout, columns.begin, columns.end - columns.begin);
  };
  [&]<std::size_t... kIndex>(std::index_sequence<kIndex...>) {
    FunctionOf<kRow>::run(scope, view.template operator()<kIndex>()...);
  }(std::make_index_sequence<kOperands + kSignature.results().size()>());
}

// Returns `find<row, T>()` for the problem. That is compiled for each row that `kTakes`, so a
// function that does not suit the scope is a compile error.
template <bool (*kTakes)(const linalg::OperationInfo&), std::size_t kRow = 0>
Kernel find_kernel(const linalg::Problem& problem, auto find) {
  if constexpr (kRow == linalg::kOperations.size()) {
    return {};
  } else {
    constexpr linalg::OperationInfo kInfo = linalg::kOperations[kRow];
    if (problem.operation != kInfo.operation) return find_kernel<kTakes, kRow + 1>(problem, find);
    if constexpr (kTakes(kInfo)) {
      using enum linalg::Type;
      if constexpr (kInfo.signature.operands()[0].element == linalg::Element::kValue) {
        if (problem.type == kFloat64) return find.template operator()<kRow, double>();
        if (problem.type == kComplex64) return find.template operator()<kRow, Complex<float>>();
        if (problem.type == kComplex128) return find.template operator()<kRow, Complex<double>>();
      }
      return find.template operator()<kRow, float>();
    }
    return {};
  }
}

}  // namespace shoal::cpu::SHOAL_ISA
