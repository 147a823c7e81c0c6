// Compiled kernels, kept between processes.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/result.h"

namespace shoal::gpu {

// The cache is only a shortcut, so no failure of it is an error. An entry appears by one rename,
// and carries its whole key and a checksum; any that does not match is a miss.
class DiskCache {
 public:
  struct Entry {
    std::filesystem::path path;
    std::uintmax_t bytes;
    double last_use;  // in seconds
  };

  // In SHOAL_CACHE_DIR, or else in "shoal" under the user's cache folder. Fails only if
  // SHOAL_CACHE_MAX_MB is not a number.
  static Result<DiskCache> from_environment();

  const std::filesystem::path& folder() const { return folder_; }
  std::uintmax_t capacity() const { return capacity_; }  // in bytes

  // Whether the folder exists, and only this user can write to it. No other is used.
  bool is_private() const;

  std::optional<std::string> read(std::string_view key) const;
  void write(std::string_view key, std::string_view value) const;

  // The cache's own files, finished or not. The folder may hold others.
  std::vector<Entry> entries() const;

  // Removes the entries that were used longest ago, until the rest fit in `bytes`.
  void shrink_to(std::uintmax_t bytes) const;

 private:
  DiskCache(std::filesystem::path folder, std::uintmax_t capacity)
      : folder_(std::move(folder)), capacity_(capacity) {}

  std::filesystem::path entry_path(std::string_view key) const;

  std::filesystem::path folder_;
  std::uintmax_t capacity_;
};

}  // namespace shoal::gpu
