#include "runtime/gpu/disk_cache.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <iomanip>
#include <memory>

#include "common/environment.h"

namespace shoal::gpu {
namespace {

namespace fs = std::filesystem;

constexpr int kHashDigits = 16;
constexpr off_t kLargestEntry = 1 << 28;
constexpr std::uint32_t kDefaultMegabytes = 512;
constexpr std::string_view kSuffix = ".kernel";

// 64-bit FNV-1a. It guards against accidents; the folder's permissions guard against people.
std::string hash(std::string_view bytes) {
  std::uint64_t state = 0xcbf29ce484222325;
  for (const char byte : bytes) state = (state ^ static_cast<unsigned char>(byte)) * 0x100000001b3;
  return concatenate(std::hex, std::setfill('0'), std::setw(kHashDigits), state);
}

// An entry is this, the value's hash, and the value.
std::string preamble(std::string_view key) { return concatenate(key.size(), "\n", key, "\n"); }

// A hash and the suffix, which an unfinished entry has more after.
bool is_entry_name(std::string_view name) {
  return name.find_first_not_of("0123456789abcdef") == kHashDigits &&
         name.substr(kHashDigits).starts_with(kSuffix);
}

fs::path choose_folder() {
  if (fs::path chosen = environment_variable("SHOAL_CACHE_DIR"); !chosen.empty()) return chosen;
  if (const fs::path caches = environment_variable("XDG_CACHE_HOME"); caches.is_absolute()) {
    return caches / "shoal";
  }
  const fs::path home = environment_variable("HOME");
  return home.empty() ? home : home / ".cache" / "shoal";
}

// Entries are code that will run, so nobody else may have been able to write them.
bool is_only_ours(const struct stat& status) {
  return status.st_uid == geteuid() && (status.st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

// Checks the file that it has opened, and not its name: the folder may once have been open to
// others, or be swapped by someone who can write to its parent.
std::optional<std::string> read_own_file(const fs::path& path) {
  // A pipe in an entry's place must not block.
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
  if (descriptor < 0) return std::nullopt;
  const std::unique_ptr<const int, void (*)(const int*)> closer(
      &descriptor, [](const int* open) { close(*open); });
  struct stat status{};
  if (fstat(descriptor, &status) != 0 || !S_ISREG(status.st_mode) || !is_only_ours(status) ||
      status.st_size > kLargestEntry) {
    return std::nullopt;
  }
  std::string bytes(static_cast<std::size_t>(status.st_size), '\0');
  if (::read(descriptor, bytes.data(), bytes.size()) != status.st_size) return std::nullopt;
  // Many file systems do not keep the time of access by themselves.
  const std::array<timespec, 2> times = {{{0, UTIME_NOW}, {0, UTIME_OMIT}}};
  futimens(descriptor, times.data());
  return bytes;
}

bool write_all(int descriptor, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(descriptor, bytes.data(), bytes.size());
    if (written <= 0) return false;
    bytes.remove_prefix(static_cast<std::size_t>(written));
  }
  return true;
}

}  // namespace

Result<DiskCache> DiskCache::from_environment() {
  std::uint32_t megabytes = kDefaultMegabytes;
  if (const std::string text = environment_variable("SHOAL_CACHE_MAX_MB"); !text.empty()) {
    const char* end = text.data() + text.size();
    if (std::from_chars(text.data(), end, megabytes) != std::from_chars_result{end, {}}) {
      return error("SHOAL_CACHE_MAX_MB is \"", text, "\"; it must be a whole number of megabytes");
    }
  }
  return DiskCache(choose_folder(), std::uintmax_t{megabytes} * 1'000'000);
}

std::optional<std::string> DiskCache::read(std::string_view key) const {
  if (!is_private()) return std::nullopt;
  const std::optional<std::string> entry = read_own_file(entry_path(key));
  const std::string start = preamble(key);
  if (!entry || !entry->starts_with(start) || entry->size() < start.size() + kHashDigits) {
    return std::nullopt;
  }
  std::string value = entry->substr(start.size() + kHashDigits);
  if (entry->compare(start.size(), kHashDigits, hash(value)) != 0) return std::nullopt;
  return value;
}

void DiskCache::write(std::string_view key, std::string_view value) const {
  std::error_code failure;
  fs::create_directories((folder_ / "").parent_path().parent_path(), failure);
  mkdir(folder_.c_str(), S_IRWXU);
  if (!is_private()) return;

  const std::string entry = concatenate(preamble(key), hash(value), value);
  const fs::path path = entry_path(key);
  std::string partial = path.string() + "-XXXXXX";
  const int descriptor = mkostemp(partial.data(), O_CLOEXEC);
  if (descriptor < 0) return;
  const bool is_whole = write_all(descriptor, entry);
  if (close(descriptor) != 0 || !is_whole || std::rename(partial.c_str(), path.c_str()) != 0) {
    fs::remove(partial, failure);
  }
  shrink_to(capacity_);
}

std::vector<DiskCache::Entry> DiskCache::entries() const {
  std::vector<Entry> found;
  std::error_code failure;
  for (fs::directory_iterator file(folder_, failure), end; file != end; file.increment(failure)) {
    struct stat status{};
    const fs::path& path = file->path();
    if (is_entry_name(path.filename().native()) && lstat(path.c_str(), &status) == 0) {
      const auto [seconds, nanoseconds] = status.st_atim;
      found.push_back(
          {.path = path,
           .bytes = static_cast<std::uintmax_t>(status.st_size),
           .last_use = static_cast<double>(seconds) + static_cast<double>(nanoseconds) * 1e-9});
    }
  }
  return found;
}

void DiskCache::shrink_to(std::uintmax_t bytes) const {
  std::vector<Entry> all = entries();
  std::ranges::sort(all, std::greater(), &Entry::last_use);
  std::uintmax_t total = 0;
  for (const Entry& entry : all) {
    total += entry.bytes;
    std::error_code ignored;
    if (total > bytes || bytes == 0) fs::remove(entry.path, ignored);
  }
}

bool DiskCache::is_private() const {
  struct stat status{};
  return stat(folder_.c_str(), &status) == 0 && S_ISDIR(status.st_mode) && is_only_ours(status);
}

fs::path DiskCache::entry_path(std::string_view key) const {
  return folder_ / concatenate(hash(key), kSuffix);
}

}  // namespace shoal::gpu
