// The text of include/shoal, which the build embeds so that no file has to be found at run time.
#pragma once

#include <span>
#include <string_view>

#include "runtime/gpu/vendor.h"

namespace shoal::gpu {

std::span<const Header> kernel_headers();

// Changes whenever a header does.
std::string_view kernel_headers_digest();

}  // namespace shoal::gpu
