# shoal_core: all that needs neither XLA nor Python, so that tests can build it alone.

add_library(shoal_settings INTERFACE)
target_include_directories(shoal_settings INTERFACE ../include .)
target_compile_options(shoal_settings INTERFACE -Wall -Wextra -Werror=switch
  -ffunction-sections -fdata-sections)

# The CPU kernels, once for each instruction set. They say themselves which operations to fuse.
function(shoal_add_isa name)
  add_library(shoal_${name} OBJECT
    linalg/cpu/blocked.cc linalg/cpu/packed.cc linalg/cpu/teams.cc)
  target_link_libraries(shoal_${name} PRIVATE shoal_settings)
  target_compile_definitions(shoal_${name} PRIVATE SHOAL_ISA=${name})
  target_compile_options(shoal_${name} PRIVATE -ffp-contract=off -fno-math-errno ${ARGN})
  target_sources(shoal_core PRIVATE $<TARGET_OBJECTS:shoal_${name}>)
endfunction()
# GCC would copy a shared routine for each operation, which lengthens the build.
set_source_files_properties(linalg/cpu/blocked.cc linalg/cpu/packed.cc linalg/cpu/teams.cc PROPERTIES
  COMPILE_OPTIONS "$<$<CXX_COMPILER_ID:GNU>:-fno-ipa-cp-clone>")

include(../cmake/EmbedHeaders.cmake)
shoal_embed_headers("${CMAKE_CURRENT_SOURCE_DIR}/../include"
                    "${PROJECT_BINARY_DIR}/kernel_headers.cc")
include(../cmake/EmbedTuning.cmake)
shoal_embed_tuning("${CMAKE_CURRENT_SOURCE_DIR}/linalg/tuning.csv" "${PROJECT_BINARY_DIR}/tuning.inc")

add_library(shoal_core STATIC
  common/shared_library.cc
  linalg/cpu/run.cc
  linalg/gpu/block_plan.cc
  linalg/gpu/plan.cc
  linalg/gpu/run.cc
  linalg/gpu/source.cc
  linalg/gpu/team_plan.cc
  linalg/problem.cc
  linalg/tuning.cc
  runtime/cpu/isa.cc
  runtime/cpu/launch.cc
  runtime/cpu/pool.cc
  runtime/gpu/cuda_compiler.cc
  runtime/gpu/cuda_driver.cc
  runtime/gpu/disk_cache.cc
  runtime/gpu/driver_calls.cc
  runtime/gpu/exit_gate.cc
  runtime/gpu/graph_memory.cc
  runtime/gpu/hip_compiler.cc
  runtime/gpu/hip_driver.cc
  runtime/gpu/queue.cc
  runtime/gpu/rtc.cc
  runtime/gpu/runtime.cc
  runtime/program/parameters.cc
  runtime/program/program.cc
  runtime/program/run.cc
  runtime/staging.cc
  "${PROJECT_BINARY_DIR}/kernel_headers.cc")
target_include_directories(shoal_core PRIVATE "${PROJECT_BINARY_DIR}")
target_link_libraries(shoal_core PUBLIC shoal_settings ${CMAKE_DL_LIBS})

# Most of these files take less time than the standard headers that they include.
set_target_properties(shoal_core PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)

set(SHOAL_ISAS all CACHE STRING "Instruction sets to build for: all, baseline, or this CPU's best")
set_property(CACHE SHOAL_ISAS PROPERTY STRINGS all baseline best)
set(isas baseline)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64" AND NOT SHOAL_ISAS STREQUAL "baseline")
  list(APPEND isas avx2 avx512)
endif()
set(avx2_flags -mavx2 -mfma
    # GCC would copy a complex pack in half vectors, and each load of a whole one would then stall.
    "$<$<CXX_COMPILER_ID:GNU>:-mmove-max=256$<SEMICOLON>-mstore-max=256>")
set(avx512_flags -mavx512f -mavx512dq -mavx512vl -mfma)

if(SHOAL_ISAS STREQUAL "best")
  file(STRINGS /proc/cpuinfo features REGEX "^flags" LIMIT_COUNT 1)
  if(features MATCHES " avx512dq" AND features MATCHES " avx512vl")
    set(isas avx512)
  elseif(features MATCHES " avx2" AND features MATCHES " fma")
    set(isas avx2)
  else()
    set(isas baseline)
  endif()
endif()
foreach(isa IN LISTS isas)
  shoal_add_isa(${isa} ${${isa}_flags})
  string(TOUPPER ${isa} name)
  target_compile_definitions(shoal_core PRIVATE SHOAL_HAS_${name})
endforeach()
