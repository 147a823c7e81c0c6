cmake_minimum_required(VERSION 3.26)
project(scale LANGUAGES CXX)

find_package(shoal CONFIG REQUIRED)

add_library(scale_cpu SHARED cpu.cc)
target_link_libraries(scale_cpu PRIVATE shoal::ffi)

include(CheckLanguage)
check_language(CUDA)
if(CMAKE_CUDA_COMPILER)
  enable_language(CUDA)
  add_library(scale_cuda SHARED cuda.cu)
  target_link_libraries(scale_cuda PRIVATE shoal::ffi)
endif()
