#include "runtime/gpu/rtc.h"

#include <algorithm>
#include <memory>

namespace shoal::gpu {
namespace {

std::string read(const Rtc::Output& output, void* program) {
  std::size_t length = 0;
  if (output.size(program, &length) != 0 || length == 0) return {};
  std::string bytes(length, '\0');
  return output.copy(program, bytes.data()) == 0 ? bytes : std::string();
}

}  // namespace

Result<Rtc> Rtc::bind(SharedLibrary& library, const std::string& prefix,
                      std::initializer_list<const char*> formats) {
  const auto bind_output = [&](const char* name) {
    Output output;
    library.bind(output.size, concatenate(prefix, "Get", name, "Size"));
    library.bind(output.copy, concatenate(prefix, "Get", name));
    return output;
  };
  Rtc rtc;
  library.bind(rtc.error_string_, prefix + "GetErrorString");
  library.bind(rtc.create_, prefix + "CreateProgram");
  library.bind(rtc.destroy_, prefix + "DestroyProgram");
  library.bind(rtc.compile_, prefix + "CompileProgram");
  rtc.log_ = bind_output("ProgramLog");
  std::ranges::transform(formats, std::back_inserter(rtc.binaries_), bind_output);
  if (const Status bound = library.check_bindings(); !bound) return bound.error();
  return rtc;
}

Result<Compilation> Rtc::compile(const std::string& title, const std::string& source,
                                 std::span<const Header> headers,
                                 const std::vector<std::string>& options) const {
  std::vector<const char*> names(headers.size());
  std::vector<const char*> texts(headers.size());
  std::vector<const char*> flags(options.size());
  std::ranges::transform(headers, names.begin(), &Header::name);
  std::ranges::transform(headers, texts.begin(), &Header::text);
  std::ranges::transform(options, flags.begin(), [](const auto& text) { return text.c_str(); });

  void* program = nullptr;
  int code = create_(&program, source.c_str(), "kernel.cu", static_cast<int>(headers.size()),
                     texts.data(), names.data());
  if (code != 0) return error(title, " refused the program with ", error_string_(code));
  const std::unique_ptr<void*, decltype(destroy_)> owner(&program, destroy_);

  code = compile_(program, static_cast<int>(flags.size()), flags.data());
  Compilation compilation{.binary = {}, .log = read(log_, program)};
  std::erase(compilation.log, '\0');
  if (code != 0) return error(title, " failed with ", error_string_(code), ":\n", compilation.log);
  for (const Output& format : binaries_) {
    compilation.binary = read(format, program);
    if (!compilation.binary.empty()) return compilation;
  }
  return error(title, " produced no code:\n", compilation.log);
}

}  // namespace shoal::gpu
