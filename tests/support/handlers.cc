// Another project's FFI handlers, as a user of shoal.plugin has them.
#include <memory>

#include "xla/ffi/api/ffi.h"

namespace {

namespace ffi = xla::ffi;

struct State {
  static ffi::TypeId id;
};
ffi::TypeId State::id = {};

constexpr ffi::TypeInfo kStateInfo = ffi::MakeTypeInfo<State>();

// The compiler calls this stage, so its refusal shows which handler a name reaches.
ffi::ErrorOr<std::unique_ptr<State>> make_state(ffi::Dictionary attributes) {
  if (attributes.contains("refuse")) return ffi::Unexpected(ffi::Error::Internal("state refused"));
  return std::make_unique<State>();
}

ffi::Error do_nothing(ffi::RemainingRets /*results*/) { return ffi::Error::Success(); }

}  // namespace

XLA_FFI_DEFINE_HANDLER_SYMBOL(instantiate, make_state, ffi::Ffi::BindInstantiate().Attrs());
XLA_FFI_DEFINE_HANDLER_SYMBOL(execute, do_nothing, ffi::Ffi::Bind().RemainingRets());

extern "C" {

ffi::TypeId* state_id() { return &State::id; }
const ffi::TypeInfo* state_info() { return &kStateInfo; }

// As if built against a version of the FFI that XLA has dropped.
XLA_FFI_Error* outdated(XLA_FFI_CallFrame* frame) {
  XLA_FFI_Error* error = execute(frame);
  reinterpret_cast<XLA_FFI_Metadata_Extension*>(frame->extension_start)
      ->metadata->api_version.minor_version = 0;
  return error;
}
}
