// Compiled kernels, kept between processes.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace shoal::gpu {

// The cache is only a shortcut, so no failure of it is an error. An entry appears by one rename,
// and carries its whole key and a checksum; any that does not match is a miss.
class DiskCache {
 public:
  // In SHOAL_CACHE_DIR, or else in "shoal" under the user's cache folder.
  static DiskCache from_environment();

  std::optional<std::string> read(std::string_view key) const;
  void write(std::string_view key, std::string_view value) const;

 private:
  explicit DiskCache(std::filesystem::path folder) : folder_(std::move(folder)) {}

  bool is_private() const;
  std::filesystem::path entry_path(std::string_view key) const;

  std::filesystem::path folder_;
};

}  // namespace shoal::gpu
