// Lets code that trusts its input meet input that may be damaged.

#ifndef PW_LIB_DRIVER_CHILD_H
#define PW_LIB_DRIVER_CHILD_H

#include "llvm/ADT/STLFunctionalExtras.h"
#include "llvm/Support/Error.h"

namespace pw {

/// Runs `work` in a child process, with time and memory in proportion to the
/// bytes of its input, and gives its text or its error. A crash or a hang
/// becomes the error `ifLost`, with the code `owner_dead`. The compiler must
/// not be locked.
///
/// Where a sandbox allows no child, `work` runs in this process.
llvm::Expected<std::string>
runInChild(llvm::function_ref<llvm::Expected<std::string>()> work,
           size_t inputBytes, const llvm::Twine &ifLost);

} // namespace pw

#endif // PW_LIB_DRIVER_CHILD_H
