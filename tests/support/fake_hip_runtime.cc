// A stand-in for libamdhip64 with two different devices, which prints what it is asked to do.
//
// It includes HIP's own header. So the compiler holds each function to its documented signature,
// and the constants and the layout that Shoal spells out are checked against the real ones.
#include <hip/hip_runtime_api.h>

#include <array>
#include <cstdint>
#include <cstring>
#include <iostream>
#include <string_view>
#include <utility>

namespace {

struct Card {
  std::string_view architecture;
  int wave_width;
  int compute_units;
};

std::array<Card, 2> cards = {{{"gfx90a:sramecc+:xnack-", 64, 104}, {"gfx1100", 32, 48}}};
thread_local int current = 0;
thread_local hipError_t last_error = hipSuccess;

hipError_t fail(hipError_t code) { return last_error = code; }
bool exists(int ordinal) { return ordinal == 0 || ordinal == 1; }

}  // namespace

// NOLINTBEGIN(readability-*-name, readability-identifier-naming, misc-const-correctness)
hipError_t hipGetDeviceCount(int* count) {
  *count = cards.size();
  return hipSuccess;
}

hipError_t hipRuntimeGetVersion(int* version) {
  *version = 60342134;
  return hipSuccess;
}

const char* hipGetErrorName(hipError_t code) {
  return code == hipErrorInvalidValue ? "hipErrorInvalidValue" : "hipErrorInvalidDevice";
}

const char* hipGetErrorString(hipError_t /*code*/) { return "refused"; }

hipError_t hipGetLastError() { return std::exchange(last_error, hipSuccess); }

hipError_t hipGetDevice(int* ordinal) {
  *ordinal = current;
  return hipSuccess;
}

hipError_t hipSetDevice(int ordinal) {
  if (!exists(ordinal)) return fail(hipErrorInvalidDevice);
  current = ordinal;
  return hipSuccess;
}

hipError_t hipGetDeviceProperties(hipDeviceProp_t* properties, int ordinal) {
  if (!exists(ordinal)) return fail(hipErrorInvalidDevice);
  static_assert(sizeof(*properties) == 1472, "Shoal reserves this much");
  std::memset(properties, 'x', sizeof(*properties));
  const std::string_view name = cards.at(ordinal).architecture;
  properties->gcnArchName[name.copy(properties->gcnArchName, name.size())] = '\0';
  return hipSuccess;
}

hipError_t hipDeviceGetAttribute(int* value, hipDeviceAttribute_t attribute, int ordinal) {
  *value = -1;
  if (attribute == hipDeviceAttributeMaxSharedMemoryPerBlock) *value = 65536;
  if (attribute == hipDeviceAttributeWarpSize) *value = cards.at(ordinal).wave_width;
  if (attribute == hipDeviceAttributeMultiprocessorCount) *value = cards.at(ordinal).compute_units;
  return hipSuccess;
}

// 0xd0 and 0xd1 are on those devices, and 0xa0 is pinned.
hipError_t hipPointerGetAttribute(void* value, hipPointer_attribute attribute,
                                  hipDeviceptr_t pointer) {
  const auto address = static_cast<int>(reinterpret_cast<std::uintptr_t>(pointer));
  if (address != 0xa0 && !exists(address - 0xd0)) return fail(hipErrorInvalidValue);
  int& answer = *static_cast<int*>(value) = -1;
  if (attribute == HIP_POINTER_ATTRIBUTE_DEVICE_ORDINAL) answer = address % 0x10;
  if (attribute == HIP_POINTER_ATTRIBUTE_MEMORY_TYPE) {
    answer = address == 0xa0 ? hipMemoryTypeHost : hipMemoryTypeDevice;
  }
  return hipSuccess;
}

// A module and its function are the address of their card.
hipError_t hipModuleLoadData(hipModule_t* module, const void* image) {
  // The low byte of an ELF file's flags names the processor.
  const int processor = static_cast<const unsigned char*>(image)[48];
  std::cout << "load code for " << std::hex << processor << std::dec << " on " << current << "\n";
  *module = reinterpret_cast<hipModule_t>(&cards.at(current));
  return hipSuccess;
}

hipError_t hipModuleGetFunction(hipFunction_t* function, hipModule_t module, const char* name) {
  std::cout << "find " << name << "\n";
  *function = reinterpret_cast<hipFunction_t>(module);
  return hipSuccess;
}

// No stream is ever captured. These hold Shoal's constants and signatures to HIP's.
static_assert(hipStreamCaptureStatusActive == 1 && hipStreamCaptureModeRelaxed == 2);
static_assert(hipUserObjectNoDestructorSync == 1 && hipGraphUserObjectMove == 1);

hipError_t hipStreamGetCaptureInfo_v2(hipStream_t /*stream*/, hipStreamCaptureStatus* status,
                                      unsigned long long* /*id*/, hipGraph_t* /*graph*/,
                                      const hipGraphNode_t** /*dependencies*/, size_t* /*count*/) {
  *status = hipStreamCaptureStatusNone;
  return hipSuccess;
}

hipError_t hipThreadExchangeStreamCaptureMode(hipStreamCaptureMode* /*mode*/) {
  return fail(hipErrorInvalidValue);
}

hipError_t hipUserObjectCreate(hipUserObject_t* /*object*/, void* /*data*/, hipHostFn_t /*destroy*/,
                               unsigned /*references*/, unsigned /*flags*/) {
  return fail(hipErrorInvalidValue);
}

hipError_t hipGraphRetainUserObject(hipGraph_t /*graph*/, hipUserObject_t /*object*/,
                                    unsigned /*references*/, unsigned /*flags*/) {
  return fail(hipErrorInvalidValue);
}

hipError_t hipMalloc(void** /*memory*/, size_t /*bytes*/) { return fail(hipErrorInvalidValue); }
hipError_t hipFree(void* /*memory*/) { return fail(hipErrorInvalidValue); }

hipError_t hipModuleLaunchKernel(hipFunction_t function, unsigned grid_x, unsigned grid_y,
                                 unsigned grid_z, unsigned block_x, unsigned block_y,
                                 unsigned block_z, unsigned shared_bytes, hipStream_t stream,
                                 void** parameters, void** extra) {
  if (reinterpret_cast<Card*>(function) != &cards.at(current)) return fail(hipErrorInvalidDevice);
  if (grid_y * grid_z * block_y * block_z != 1 || shared_bytes != 0 || extra != nullptr) {
    return fail(hipErrorInvalidValue);
  }
  std::cout << "launch " << grid_x << " x " << block_x << " on " << current << " in stream "
            << stream << " with " << *static_cast<const std::int64_t*>(parameters[0]) << "\n"
            << std::flush;
  return hipSuccess;
}
// NOLINTEND(readability-*-name, readability-identifier-naming, misc-const-correctness)
