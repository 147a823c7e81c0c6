// Loads a PJRT plugin and gives it Shoal's handlers, as a host without Python does before it
// compiles an exported program. docs/plugin.md shows how to build it.
#include <dlfcn.h>

#include <array>
#include <iostream>

#include "shoal/pjrt.h"

int main(int argc, char* const* argv) {
  if (argc != 3) {
    std::cerr << "usage: " << argv[0] << " PLUGIN.so cuda|rocm\n";
    return 2;
  }
  void* plugin = dlopen(argv[1], RTLD_NOW | RTLD_LOCAL);
  void* get_api = plugin == nullptr ? nullptr : dlsym(plugin, "GetPjrtApi");
  if (get_api == nullptr) {
    std::cerr << dlerror() << "\n";
    return 1;
  }
  const PJRT_Api* api = reinterpret_cast<const PJRT_Api* (*)()>(get_api)();

  std::array<char, 1024> error{};
  if (shoal_register_handlers(api, argv[2], error.data(), error.size()) != 0) {
    std::cerr << "Shoal: " << error.data() << "\n";
    return 1;
  }
  // From here on, PJRT_Client_Compile accepts programs that call Shoal.
  std::cout << "Registered Shoal's handlers.\n";
  return 0;
}
