// What the parts of the extension module share. Its types are in _native.pyi.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/array.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <stdexcept>

#include "common/result.h"

namespace shoal::python {

namespace nb = nanobind;

template <class T>
T value_or_raise(Result<T> result) {
  if (!result) throw std::runtime_error(result.error().message);
  return std::move(*result);
}

inline nb::bytes as_bytes(std::string_view text) { return nb::bytes(text.data(), text.size()); }
inline std::string_view as_view(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

void define_gpu(nb::module_& module);
void define_linalg(nb::module_& module);
void define_op(nb::module_& module);
void define_pjrt(const nb::module_& module);

}  // namespace shoal::python
