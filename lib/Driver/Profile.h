// Times each kernel of a program, and holds it against the machine's limits.

#ifndef PW_LIB_DRIVER_PROFILE_H
#define PW_LIB_DRIVER_PROFILE_H

#include "lib/Driver/Jit.h"
#include "lib/Driver/Parallelism.h"

namespace pw {

class Profile {
public:
  /// Calls the program `repeat` times. The inputs are on the host, and are not
  /// written.
  static llvm::Expected<Profile>
  measure(const Program &program, const CpuTarget &target, JitOptions options,
          llvm::ArrayRef<Tensor> inputs, const Place &place, int64_t repeat);

  void printTable(llvm::raw_ostream &stream) const;
  /// Every call, in the JSON format of Chrome's traces, which Perfetto opens.
  void printTrace(llvm::raw_ostream &stream) const;

  struct Kernel {
    std::string name;
    std::vector<std::string> notes;
    /// Both are 0 for a loop.
    double bytes = 0, operations = 0;
    /// The microseconds that this machine needs for each at the least.
    double moving = 0, computing = 0;
  };

private:
  /// The start of a kernel in a call. Its end is the start of the next one.
  double getStart(size_t call, size_t kernel) const {
    return marks[call * (kernels.size() + 1) + kernel];
  }
  size_t getCalls() const { return marks.size() / (kernels.size() + 1); }
  double getMedian(size_t first, size_t end) const;

  std::vector<Kernel> kernels;
  /// In microseconds.
  std::vector<double> marks;
  /// Its part 0 is what precedes the first kernel. A GPU has none.
  std::optional<Parallelism> parallelism;
};

/// What profiled code calls before each kernel, and after the last.
void markTime();
constexpr llvm::StringLiteral markSymbol = "pw.mark_time";

} // namespace pw

#endif // PW_LIB_DRIVER_PROFILE_H
