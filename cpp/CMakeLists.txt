# shoal_core: all that needs neither XLA nor Python, so that tests can build it alone.

add_library(shoal_settings INTERFACE)
target_include_directories(shoal_settings INTERFACE ../include .)
target_compile_options(shoal_settings INTERFACE -Wall -Wextra -Werror=switch
  -ffunction-sections -fdata-sections)

# The CPU kernels, once for each instruction set. They say themselves which operations to fuse.
function(shoal_add_isa name)
  add_library(shoal_${name} OBJECT
    linalg/cpu/blocked.cc linalg/cpu/orthogonal.cc linalg/cpu/packed.cc)
  target_link_libraries(shoal_${name} PRIVATE shoal_settings)
  target_compile_definitions(shoal_${name} PRIVATE SHOAL_ISA=${name})
  target_compile_options(shoal_${name} PRIVATE -ffp-contract=off -fno-math-errno ${ARGN})
  target_sources(shoal_core PRIVATE $<TARGET_OBJECTS:shoal_${name}>)
endfunction()

include(../cmake/EmbedHeaders.cmake)
shoal_embed_headers("${CMAKE_CURRENT_SOURCE_DIR}/../include"
                    "${PROJECT_BINARY_DIR}/kernel_headers.cc")
include(../cmake/EmbedTuning.cmake)
shoal_embed_tuning("${CMAKE_CURRENT_SOURCE_DIR}/linalg/tuning.csv" "${PROJECT_BINARY_DIR}/tuning.inc")

add_library(shoal_core STATIC
  common/shared_library.cc
  linalg/tuning.cc
  linalg/cpu/run.cc
  linalg/gpu/block_plan.cc
  linalg/gpu/plan.cc
  linalg/gpu/run.cc
  linalg/gpu/source.cc
  linalg/gpu/team_plan.cc
  linalg/problem.cc
  runtime/cpu/isa.cc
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

shoal_add_isa(baseline)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  shoal_add_isa(avx2 -mavx2 -mfma)
  shoal_add_isa(avx512 -mavx512f -mavx512dq -mavx512vl -mfma)
  # GCC would copy a complex pack in half vectors, and each load of a whole one would then stall.
  target_compile_options(shoal_avx2 PRIVATE "$<$<CXX_COMPILER_ID:GNU>:-mmove-max=256;-mstore-max=256>")
endif()
