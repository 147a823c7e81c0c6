// Errors are values: nothing may throw or abort through the host's frames.
#pragma once

#include <sstream>
#include <string>
#include <utility>
#include <variant>

namespace shoal {

template <class... Parts>
std::string concatenate(const Parts&... parts) {
  std::ostringstream text;
  // The host's locale may group digits, which would break generated source.
  text.imbue(std::locale::classic());
  (text << ... << parts);
  return std::move(text).str();
}

struct Error {
  std::string message;
};

template <class... Parts>
Error error(const Parts&... parts) {
  return {concatenate(parts...)};
}

// A T, or the reason why there is none.
template <class T>
class [[nodiscard]] Result {
 public:
  Result() = default;
  // NOLINTBEGIN(misc-explicit-constructor): a function returns either as it is.
  Result(T value) : state_(std::move(value)) {}
  Result(Error error) : state_(std::move(error)) {}
  // NOLINTEND(misc-explicit-constructor)

  explicit operator bool() const { return state_.index() == 0; }
  T& operator*() { return std::get<T>(state_); }
  const T& operator*() const { return std::get<T>(state_); }
  T* operator->() { return &**this; }
  const T* operator->() const { return &**this; }
  const Error& error() const { return std::get<Error>(state_); }

 private:
  std::variant<T, Error> state_;
};

// `return {}` reports success.
using Status = Result<std::monostate>;

}  // namespace shoal
