// A table of results that are costly to make, shared between threads.
#pragma once

#include <map>
#include <mutex>
#include <optional>

#include "common/result.h"

namespace shoal {

// Each value is made once, while other keys go ahead. It then stays at its address. An error is
// not kept, so a later call tries again.
template <class Key, class Value>
class Memo {
 public:
  template <class Make>
  Result<Value*> get(const Key& key, Make make) {
    Entry& entry = find_or_add(key);
    const std::scoped_lock lock(entry.mutex);
    if (!entry.value) {
      Result<Value> made = make();
      if (!made) return made.error();
      entry.value.emplace(std::move(*made));
    }
    return &*entry.value;
  }

 private:
  struct Entry {
    std::mutex mutex;
    std::optional<Value> value;
  };

  Entry& find_or_add(const Key& key) {
    const std::scoped_lock lock(mutex_);
    return entries_[key];
  }

  std::mutex mutex_;
  std::map<Key, Entry> entries_;
};

}  // namespace shoal
