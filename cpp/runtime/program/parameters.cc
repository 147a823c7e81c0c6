#include "runtime/program/parameters.h"

#include <algorithm>
#include <functional>
#include <numeric>

#include "common/arithmetic.h"

namespace shoal::op {
namespace {

Int64 product(Extents sizes) {
  return std::accumulate(sizes.begin(), sizes.end(), Int64{1}, std::multiplies<>());
}

}  // namespace

Parameters::Parameters(const Program& program, Extents batch, std::string_view attributes)
    : program_(program), batch_(batch) {
  const std::size_t arrays = program.item_bytes.size();
  const std::size_t geometry = (1 + arrays) * (1 + (program.needs_strides ? batch.size() : 1));
  words_.resize(geometry + divide_up(std::ssize(attributes), sizeof(Int64)));
  words_[0] = product(batch);
  if (program.needs_strides) std::ranges::copy(batch, &words_[1 + arrays]);
  std::ranges::copy(attributes, static_cast<char*>(at(geometry * sizeof(Int64))));
}

bool Parameters::set_shape(std::size_t index, Extents dimensions, Int64 bytes) {
  const std::size_t rank = batch_.size();
  if (dimensions.size() < rank) return false;
  const Extents own = dimensions.first(rank);
  if (program_.needs_strides) {
    Int64* strides = &words_[1 + program_.item_bytes.size() + (1 + index) * rank];
    for (std::size_t axis = 0; axis < rank; ++axis) {
      strides[axis] = own[axis] == batch_[axis] ? product(own.subspan(axis + 1)) : 0;
    }
  }
  return bytes == product(own) * program_.item_bytes[index];
}

}  // namespace shoal::op
