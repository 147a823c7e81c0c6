cmake_minimum_required(VERSION 3.26)
project(shoal LANGUAGES CXX)

include(cmake/Compiler.cmake)

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module
             OPTIONAL_COMPONENTS Development.SABIModule)
find_package(nanobind CONFIG REQUIRED)
execute_process(
  COMMAND "${Python_EXECUTABLE}" -c
          "import importlib.util as u; print(u.find_spec('jaxlib').submodule_search_locations[0])"
  OUTPUT_VARIABLE jaxlib_root OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)

add_subdirectory(cpp)

add_library(shoal_xla STATIC
  cpp/ffi/linalg_call.cc cpp/ffi/targets.cc cpp/pjrt/plugin.cc)
target_include_directories(shoal_xla SYSTEM PUBLIC "${jaxlib_root}/include")
target_link_libraries(shoal_xla PUBLIC shoal_core)

nanobind_add_module(_native STABLE_ABI NB_SUPPRESS_WARNINGS NB_DOMAIN shoal
  cpp/python/gpu.cc cpp/python/linalg.cc cpp/python/module.cc cpp/python/op.cc cpp/python/pjrt.cc)
target_link_libraries(_native PRIVATE shoal_xla)
# Hidden visibility does not reach the standard library's templates, nor with GCC an enum's typeinfo.
target_link_options(_native PRIVATE
                    LINKER:--version-script=${PROJECT_SOURCE_DIR}/cpp/python/exports.map)

# For hosts that have no Python. They reach no CPU kernel, which the linker therefore drops.
add_library(shoal SHARED cpp/host/register.cc)
target_include_directories(shoal PRIVATE cpp/host)
target_link_libraries(shoal PRIVATE shoal_xla)
target_link_options(shoal PRIVATE LINKER:--gc-sections LINKER:-z,nodelete
                    LINKER:--version-script=${PROJECT_SOURCE_DIR}/cpp/host/exports.map)

install(TARGETS _native LIBRARY DESTINATION _shoal_jax_plugin)
install(TARGETS shoal LIBRARY DESTINATION shoal/lib)
install(DIRECTORY cpp/host/shoal include/shoal DESTINATION shoal/include)
install(FILES cmake/shoalConfig.cmake DESTINATION shoal/cmake)
