// The processor's modes for floats.

#ifndef PW_LIB_RUNTIME_ARITHMETIC_H
#define PW_LIB_RUNTIME_ARITHMETIC_H

#include <cstdint>

namespace pw::runtime {

/// A thread may have been told to flush subnormals or to round another way, as
/// by a library built with -ffast-math. Kernels must not.
class DefaultArithmetic {
public:
  DefaultArithmetic() {
    if ((saved & modes) != usual)
      write((saved & ~modes) | usual);
  }
  ~DefaultArithmetic() {
    if ((saved & modes) != usual)
      write(saved);
  }
  DefaultArithmetic(const DefaultArithmetic &) = delete;

private:
#if defined(__x86_64__)
  static constexpr uint64_t modes = 0xFFC0, usual = 0x1F80;
  static void write(uint64_t word) { __builtin_ia32_ldmxcsr(word); }
  uint64_t saved = __builtin_ia32_stmxcsr();
#else
  static constexpr uint64_t modes = 0x3C89F00, usual = 0;
  static void write(uint64_t word) { __builtin_arm_wsr64("fpcr", word); }
  uint64_t saved = __builtin_arm_rsr64("fpcr");
#endif
};

} // namespace pw::runtime

#endif // PW_LIB_RUNTIME_ARITHMETIC_H
