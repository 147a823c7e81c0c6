#include "runtime/gpu/driver_calls.h"

namespace shoal::gpu {

Result<void*> CommonDriver::capturing_graph(void* stream) const {
  constexpr int kCapturing = 1;
  int state = 0;
  unsigned long long id = 0;
  void* graph = nullptr;
  const Status found = check(calls_.capture_info(stream, &state, &id, &graph, nullptr, nullptr),
                             "asking whether the stream is captured");
  if (!found) return found.error();
  return state == kCapturing ? graph : nullptr;
}

Status CommonDriver::on_graph_destroyed(int ordinal, void* graph, void (*notify)(void*),
                                        void* data) const {
  constexpr unsigned kNoDestructorSync = 1;
  constexpr unsigned kMove = 1;
  return on_device(ordinal, [&] {
    void* object = nullptr;
    int code = calls_.create_user_object(&object, data, notify, 1, kNoDestructorSync);
    if (code == 0) code = calls_.retain_user_object(graph, object, 1, kMove);
    return check(code, "attaching a user object to the graph");
  });
}

Result<void*> CommonDriver::allocate(int ordinal, long long bytes) const {
  void* memory = nullptr;
  const Status status = despite_capture(ordinal, [&] {
    return check(calls_.allocate(&memory, static_cast<std::size_t>(bytes)), "allocating");
  });
  if (!status) return status.error();
  return memory;
}

Status CommonDriver::free(int ordinal, void* memory) const {
  return despite_capture(ordinal, [&] { return check(calls_.free(memory), "freeing"); });
}

// Unless its mode is relaxed, a thread that is capturing may not allocate or free.
Status CommonDriver::despite_capture(int ordinal, const std::function<Status()>& work) const {
  constexpr int kRelaxed = 2;
  int mode = kRelaxed;
  const auto exchange = [&] {
    return check(calls_.exchange_capture_mode(&mode), "changing the capture mode");
  };
  return on_device(ordinal, [&] {
    if (Status relaxed = exchange(); !relaxed) return relaxed;
    const Status status = work();
    const Status restored = exchange();
    return status ? restored : status;
  });
}

}  // namespace shoal::gpu
