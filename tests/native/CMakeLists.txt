cmake_minimum_required(VERSION 3.26)
project(shoal_native_tests LANGUAGES CXX)

include(../../cmake/Compiler.cmake)
add_subdirectory(../../cpp core)

foreach(program cpu_kernel threads)
  add_executable(${program} ${program}.cc)
  target_include_directories(${program} PRIVATE ..)
  target_link_libraries(${program} PRIVATE shoal_core)
endforeach()
