// The instruction sets that CPU kernels are built for.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "common/result.h"

namespace shoal::cpu {

// Each is also the namespace of the code built for it, so no symbol is shared between two.
enum class Isa : std::uint8_t { kBaseline, kAvx2, kAvx512 };

std::string_view name(Isa isa);

// Those that this build has and this processor runs, the best last.
std::vector<Isa> supported_isas();

// The best supported one that is not above SHOAL_CPU_ISA, which is read once.
Result<Isa> active_isa();

// Replaces that choice with a supported one, for tests. No call may be running.
Status use_isa(std::string_view wanted);

}  // namespace shoal::cpu
