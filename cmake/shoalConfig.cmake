# For `find_package(shoal CONFIG)`, with shoal_DIR set to what `shoal.cmake_dir()` returns.
#
# The target shoal::ffi has Shoal's headers and those of XLA's FFI. The latter are from the jaxlib
# that is installed beside Shoal, unless XLA_FFI_INCLUDE_DIR names others.

get_filename_component(shoal_package "${CMAKE_CURRENT_LIST_DIR}" DIRECTORY)
find_path(XLA_FFI_INCLUDE_DIR xla/ffi/api/ffi.h HINTS "${shoal_package}/../jaxlib/include")
if(NOT XLA_FFI_INCLUDE_DIR)
  set(shoal_FOUND FALSE)
  set(shoal_NOT_FOUND_MESSAGE "Set XLA_FFI_INCLUDE_DIR to what jax.ffi.include_dir() returns.")
elseif(NOT TARGET shoal::ffi)
  add_library(shoal::ffi INTERFACE IMPORTED)
  target_include_directories(shoal::ffi INTERFACE "${shoal_package}/include" "${XLA_FFI_INCLUDE_DIR}")
  target_compile_features(shoal::ffi INTERFACE cxx_std_20 cuda_std_20)
  # Other libraries have xla::ffi symbols too, and so has an earlier build of this one.
  target_compile_options(shoal::ffi INTERFACE
    $<$<COMPILE_LANGUAGE:CXX,HIP>:-fvisibility=hidden>
    $<$<COMPILE_LANG_AND_ID:CUDA,NVIDIA>:-Xcompiler=-fvisibility=hidden>)
endif()
unset(shoal_package)
