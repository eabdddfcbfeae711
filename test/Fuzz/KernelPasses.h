// Runs kernel IR through every pass of the back ends.

#ifndef PW_TEST_FUZZ_KERNELPASSES_H
#define PW_TEST_FUZZ_KERNELPASSES_H

#include "llvm/Support/Error.h"

namespace pw::fuzz {

/// Gives the text to each back end's passes in order. With `detour`, one pass
/// also runs out of its turn, at a place that this number picks. Each pass must
/// leave valid IR or report an error. Returns how many passes succeeded.
llvm::Expected<int> runKernelPasses(llvm::StringRef text, unsigned detour);

} // namespace pw::fuzz

#endif // PW_TEST_FUZZ_KERNELPASSES_H
