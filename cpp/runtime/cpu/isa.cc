#include "runtime/cpu/isa.h"

#include <algorithm>
#include <array>

#include "common/environment.h"

namespace shoal::cpu {
namespace {

constexpr std::array<std::string_view, 3> kNames = {"baseline", "avx2", "avx512"};

Result<Isa> choose_isa() {
  const std::string limit = environment_variable("SHOAL_CPU_ISA");
  const auto* found = limit.empty() ? &kNames.back() : std::ranges::find(kNames, limit);
  if (found == kNames.end()) {
    return error("SHOAL_CPU_ISA is \"", limit, "\"; it must be baseline, avx2 or avx512");
  }
  std::vector<Isa> isas = supported_isas();
  std::erase_if(isas, [&](Isa isa) { return isa > static_cast<Isa>(found - kNames.begin()); });
  if (!isas.empty()) return isas.back();
  return error("this build has kernels for one instruction set, which this CPU lacks or ",
               "SHOAL_CPU_ISA rules out. Install Shoal with pip to get them all");
}

Result<Isa>& chosen_isa() {
  static auto* const chosen = new Result(choose_isa());
  return *chosen;
}

}  // namespace

std::string_view name(Isa isa) { return kNames[static_cast<std::size_t>(isa)]; }

std::vector<Isa> supported_isas() {
  std::vector<Isa> isas;
#ifdef SHOAL_HAS_BASELINE
  isas.push_back(Isa::kBaseline);
#endif
  // These must cover the flags in CMakeLists.txt and in src/shoal/_codegen/host_compiler.py.
#ifdef SHOAL_HAS_AVX2
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) isas.push_back(Isa::kAvx2);
#endif
#ifdef SHOAL_HAS_AVX512
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw") &&
      __builtin_cpu_supports("fma")) {
    isas.push_back(Isa::kAvx512);
  }
#endif
  return isas;
}

Result<Isa> active_isa() { return chosen_isa(); }

Status use_isa(std::string_view wanted) {
  const std::vector<Isa> isas = supported_isas();
  const auto found = std::ranges::find(isas, wanted, name);
  if (found == isas.end()) return error("there are no kernels for ", wanted, " here");
  chosen_isa() = *found;
  return {};
}

}  // namespace shoal::cpu
