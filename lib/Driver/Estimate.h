// Foresees the time of a program on a GPU, without one.

#ifndef PW_LIB_DRIVER_ESTIMATE_H
#define PW_LIB_DRIVER_ESTIMATE_H

#include "lib/Driver/Compile.h"
#include "lib/Estimate/Estimate.h"

namespace pw {

struct RecordedCall {
  estimate::Recording recording;
  kernel::Target gpu;
  int64_t scratchBytes;
  /// The location of each kernel's launch, by its name in the recording.
  llvm::StringMap<mlir::LocationAttr> locations;
};

/// Finishes a compilation for Backend::Cuda, and runs its host's code against a
/// driver that only takes notes. `sizes` are those of `listSizes`, or none if
/// the signature has them all.
llvm::Expected<RecordedCall> recordCall(Compilation &compilation,
                                        llvm::ArrayRef<int64_t> sizes);

/// What `--estimate` prints.
llvm::Expected<std::string> printEstimate(Compilation &compilation,
                                          llvm::ArrayRef<int64_t> sizes);

/// Such as "about 12.5 us, bound by main memory".
std::string describe(const estimate::Part &part, const kernel::Target &gpu);

} // namespace pw

#endif // PW_LIB_DRIVER_ESTIMATE_H
