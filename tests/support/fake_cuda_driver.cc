// A stand-in for libcuda.so.1 with two different devices. It prints what it is asked to do, and
// refuses what the real driver would: work without a context, or a kernel in another's context.
#include <array>
#include <iostream>
#include <vector>

namespace {

constexpr int kInvalidValue = 1;
constexpr int kInvalidDevice = 101;
constexpr int kInvalidContext = 201;

// A context is the address of its device's architecture. So are its modules and functions.
std::array<int, 2> architectures = {80, 90};
thread_local std::vector<void*> contexts;

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

int cuInit(unsigned /*flags*/) { return 0; }

int cuDriverGetVersion(int* version) {
  *version = 13000;
  return 0;
}

int cuGetErrorName(int code, const char** name) {
  *name = code == kInvalidDevice ? "CUDA_ERROR_INVALID_DEVICE" : "CUDA_ERROR_INVALID_CONTEXT";
  if (code == kInvalidValue) *name = "CUDA_ERROR_INVALID_VALUE";
  return 0;
}

int cuGetErrorString(int /*code*/, const char** text) {
  *text = "refused";
  return 0;
}

int cuDeviceGet(int* device, int ordinal) {
  *device = ordinal;
  return ordinal == 0 || ordinal == 1 ? 0 : kInvalidDevice;
}

int cuDeviceGetAttribute(int* value, int attribute, int device) {
  *value = 32;
  if (attribute == 97) *value = 100'000;
  if (attribute == 75) *value = architectures.at(device) / 10;
  if (attribute == 76) *value = architectures.at(device) % 10;
  return 0;
}

// 0xd0 and 0xd1 are on those devices, and 0xa0 is pinned.
int cuPointerGetAttribute(int* value, int attribute, unsigned long long address) {
  if (address != 0xa0 && address != 0xd0 && address != 0xd1) return kInvalidValue;
  if (attribute == 2) *value = address == 0xa0 ? 1 : 2;
  if (attribute == 9) *value = static_cast<int>(address % 0x10);
  return 0;
}

int cuDevicePrimaryCtxRetain(void** context, int device) {
  *context = &architectures.at(device);
  return 0;
}

int cuCtxPushCurrent_v2(void* context) {
  contexts.push_back(context);
  return 0;
}

int cuCtxPopCurrent_v2(void** context) {
  *context = contexts.back();
  contexts.pop_back();
  return 0;
}

int cuModuleLoadData(void** module, const void* /*image*/) {
  if (contexts.size() != 1) return kInvalidContext;
  *module = contexts.back();
  std::cout << "load on sm_" << *static_cast<int*>(*module) << "\n" << std::flush;
  return 0;
}

int cuModuleGetFunction(void** function, void* module, const char* /*name*/) {
  *function = module;
  return 0;
}

int cuFuncSetAttribute(void* /*function*/, int attribute, int value) {
  return attribute == 8 && value <= 100'000 ? 0 : kInvalidValue;
}

// No stream is ever captured.
int cuStreamGetCaptureInfo_v2(void* /*stream*/, int* status) {
  *status = 0;
  return 0;
}
int cuThreadExchangeStreamCaptureMode() { return kInvalidValue; }
int cuUserObjectCreate() { return kInvalidValue; }
int cuGraphRetainUserObject() { return kInvalidValue; }
int cuMemAlloc_v2() { return kInvalidValue; }
int cuMemFree_v2() { return kInvalidValue; }

int cuLaunchKernel(void* function, unsigned grid_x, unsigned /*grid_y*/, unsigned /*grid_z*/,
                   unsigned /*block_x*/, unsigned /*block_y*/, unsigned /*block_z*/,
                   unsigned /*shared_bytes*/, const void* stream, void** /*parameters*/,
                   void** /*extra*/) {
  if (contexts.size() != 1 || contexts.back() != function) return kInvalidContext;
  std::cout << "launch " << grid_x << " on sm_" << *static_cast<int*>(function) << " in stream "
            << stream << "\n"
            << std::flush;
  return 0;
}
}
// NOLINTEND(readability-identifier-naming)
