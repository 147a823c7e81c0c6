// Settings that come from environment variables.
#pragma once

#include <cstdlib>
#include <string>

namespace shoal {

// Empty if the variable is not set.
inline std::string environment_variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

}  // namespace shoal
