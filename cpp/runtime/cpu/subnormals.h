// XLA's CPU code treats subnormal numbers as zero, but only some of the threads that may run a
// kernel are set up so. Setting the mode here keeps a result from depending on its thread.
#pragma once

#include <cstdint>

namespace shoal::cpu {

class FlushSubnormals {
 public:
  FlushSubnormals() : saved_(read_mode()) { write_mode(saved_ | kFlushBits); }
  ~FlushSubnormals() { write_mode(saved_); }
  FlushSubnormals(const FlushSubnormals&) = delete;
  FlushSubnormals& operator=(const FlushSubnormals&) = delete;

 private:
#ifdef __x86_64__
  using Mode = std::uint32_t;
  static constexpr Mode kFlushBits = 0x8040;  // MXCSR's FTZ and DAZ
  static Mode read_mode() { return __builtin_ia32_stmxcsr(); }
  static void write_mode(Mode mode) { __builtin_ia32_ldmxcsr(mode); }
#elif defined(__aarch64__)
  using Mode = std::uint64_t;
  static constexpr Mode kFlushBits = Mode{1} << 24;  // FPCR's FZ
  static Mode read_mode() {
    Mode mode = 0;
    asm volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
  }
  static void write_mode(Mode mode) { asm volatile("msr fpcr, %0" : : "r"(mode)); }
#else
#error "Shoal runs on x86-64 and AArch64"
#endif

  Mode saved_;
};

}  // namespace shoal::cpu
