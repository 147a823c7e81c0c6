cmake_minimum_required(VERSION 3.26)
project(shoal LANGUAGES CXX)

if((CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 12) OR
   (CMAKE_CXX_COMPILER_ID STREQUAL "Clang" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 14))
  message(FATAL_ERROR "Shoal needs GCC 12 or Clang 14, or later. Set CXX to such a compiler.")
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
# Other extensions have xla::ffi symbols too, perhaps of another version.
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module
             OPTIONAL_COMPONENTS Development.SABIModule)
find_package(nanobind CONFIG REQUIRED)
execute_process(
  COMMAND "${Python_EXECUTABLE}" -c
          "import importlib.util as u; print(u.find_spec('jaxlib').submodule_search_locations[0])"
  OUTPUT_VARIABLE jaxlib_root OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)

add_library(shoal_settings INTERFACE)
target_include_directories(shoal_settings INTERFACE include cpp)
target_compile_options(shoal_settings INTERFACE -Wall -Wextra -ffunction-sections -fdata-sections)

# The CPU kernels, once for each instruction set. They say themselves which operations to fuse.
function(shoal_add_isa name)
  add_library(shoal_${name} OBJECT
    cpp/linalg/cpu_blocked.cc cpp/linalg/cpu_orthogonal.cc cpp/linalg/cpu_packed.cc)
  target_link_libraries(shoal_${name} PRIVATE shoal_settings)
  target_compile_definitions(shoal_${name} PRIVATE SHOAL_ISA=${name})
  target_compile_options(shoal_${name} PRIVATE -ffp-contract=off -fno-math-errno ${ARGN})
  target_sources(shoal_core PRIVATE $<TARGET_OBJECTS:shoal_${name}>)
endfunction()

include(cmake/EmbedHeaders.cmake)
shoal_embed_headers("${PROJECT_SOURCE_DIR}/include" "${PROJECT_BINARY_DIR}/kernel_headers.cc")

add_library(shoal_core STATIC
  cpp/common/shared_library.cc
  cpp/cpu/isa.cc
  cpp/cpu/pool.cc
  cpp/ffi/linalg_call.cc
  cpp/ffi/op_target.cc
  cpp/ffi/targets.cc
  cpp/gpu/cuda_compiler.cc
  cpp/gpu/cuda_driver.cc
  cpp/gpu/disk_cache.cc
  cpp/gpu/hip_compiler.cc
  cpp/gpu/hip_driver.cc
  cpp/gpu/rtc.cc
  cpp/gpu/runtime.cc
  cpp/linalg/choices.cc
  cpp/linalg/cpu.cc
  cpp/linalg/gpu.cc
  cpp/linalg/gpu_block_plan.cc
  cpp/linalg/gpu_plan.cc
  cpp/linalg/gpu_source.cc
  cpp/linalg/gpu_team_plan.cc
  cpp/linalg/problem.cc
  cpp/op/parameters.cc
  cpp/op/program.cc
  cpp/op/run.cc
  cpp/pjrt/plugin.cc
  "${PROJECT_BINARY_DIR}/kernel_headers.cc")
target_include_directories(shoal_core SYSTEM PUBLIC "${jaxlib_root}/include")
target_link_libraries(shoal_core PUBLIC shoal_settings ${CMAKE_DL_LIBS})

shoal_add_isa(baseline)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  shoal_add_isa(avx2 -mavx2 -mfma)
  shoal_add_isa(avx512 -mavx512f -mavx512dq -mavx512vl -mfma)
endif()

nanobind_add_module(_native STABLE_ABI NB_SUPPRESS_WARNINGS NB_DOMAIN shoal
  cpp/python/gpu.cc cpp/python/linalg.cc cpp/python/module.cc cpp/python/op.cc cpp/python/pjrt.cc)
target_link_libraries(_native PRIVATE shoal_core)
# Hidden visibility does not reach the standard library's templates, nor with GCC an enum's typeinfo.
target_link_options(_native PRIVATE
                    LINKER:--version-script=${PROJECT_SOURCE_DIR}/cpp/python/exports.map)

# For hosts that have no Python. They reach no CPU kernel, which the linker therefore drops.
add_library(shoal SHARED cpp/host/register.cc)
target_include_directories(shoal PRIVATE cpp/host)
target_link_libraries(shoal PRIVATE shoal_core)
target_link_options(shoal PRIVATE LINKER:--gc-sections LINKER:-z,nodelete
                    LINKER:--version-script=${PROJECT_SOURCE_DIR}/cpp/host/exports.map)

install(TARGETS _native LIBRARY DESTINATION _shoal_jax_plugin)
install(TARGETS shoal LIBRARY DESTINATION shoal/lib)
install(DIRECTORY cpp/host/shoal include/shoal DESTINATION shoal/include)
install(FILES cmake/shoalConfig.cmake DESTINATION shoal/cmake)
