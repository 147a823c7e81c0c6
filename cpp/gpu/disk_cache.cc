#include "gpu/disk_cache.h"

#include <sys/stat.h>
#include <unistd.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <iomanip>

#include "common/environment.h"
#include "common/result.h"

namespace shoal::gpu {
namespace {

namespace fs = std::filesystem;

constexpr int kHashDigits = 16;
constexpr std::uintmax_t kLargestEntry = std::uintmax_t{1} << 28;

// 64-bit FNV-1a. It guards against accidents; the folder's permissions guard against people.
std::string hash(std::string_view bytes) {
  std::uint64_t state = 0xcbf29ce484222325;
  for (const char byte : bytes) state = (state ^ static_cast<unsigned char>(byte)) * 0x100000001b3;
  return concatenate(std::hex, std::setfill('0'), std::setw(kHashDigits), state);
}

// An entry is this, the value's hash, and the value.
std::string preamble(std::string_view key) { return concatenate(key.size(), "\n", key, "\n"); }

}  // namespace

DiskCache DiskCache::from_environment() {
  if (const fs::path chosen = environment_variable("SHOAL_CACHE_DIR"); !chosen.empty()) {
    return DiskCache(chosen);
  }
  if (const fs::path caches = environment_variable("XDG_CACHE_HOME"); caches.is_absolute()) {
    return DiskCache(caches / "shoal");
  }
  const fs::path home = environment_variable("HOME");
  return DiskCache(home.empty() ? home : home / ".cache" / "shoal");
}

std::optional<std::string> DiskCache::read(std::string_view key) const {
  if (!is_private()) return std::nullopt;
  const fs::path path = entry_path(key);
  std::error_code failure;
  const std::uintmax_t size = fs::file_size(path, failure);
  if (failure || size > kLargestEntry) return std::nullopt;
  std::string entry(size, '\0');
  std::ifstream(path, std::ios::binary).read(entry.data(), static_cast<std::streamsize>(size));

  const std::string start = preamble(key);
  if (!entry.starts_with(start) || entry.size() < start.size() + kHashDigits) return std::nullopt;
  std::string value = entry.substr(start.size() + kHashDigits);
  if (entry.compare(start.size(), kHashDigits, hash(value)) != 0) return std::nullopt;
  return value;
}

void DiskCache::write(std::string_view key, std::string_view value) const {
  std::error_code failure;
  fs::create_directories((folder_ / "").parent_path().parent_path(), failure);
  mkdir(folder_.c_str(), S_IRWXU);
  if (!is_private()) return;

  std::string partial = folder_ / "partial-XXXXXX";
  const int descriptor = mkstemp(partial.data());
  if (descriptor < 0) return;
  close(descriptor);
  std::ofstream file(partial, std::ios::binary);
  file << preamble(key) << hash(value) << value;
  file.close();
  if (!file || std::rename(partial.c_str(), entry_path(key).c_str()) != 0) {
    fs::remove(partial, failure);
  }
}

// Entries are code that will run, so nobody else may have been able to write them.
bool DiskCache::is_private() const {
  struct stat status{};
  return stat(folder_.c_str(), &status) == 0 && S_ISDIR(status.st_mode) &&
         status.st_uid == geteuid() && (status.st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

fs::path DiskCache::entry_path(std::string_view key) const {
  return folder_ / (hash(key) + ".kernel");
}

}  // namespace shoal::gpu
