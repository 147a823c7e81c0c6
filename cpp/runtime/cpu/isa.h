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

// Those that this processor runs, the best last.
std::vector<Isa> supported_isas();

// The best supported one that is not above SHOAL_CPU_ISA, which is read once.
const Result<Isa>& active_isa();

}  // namespace shoal::cpu
